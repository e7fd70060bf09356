// Package api_test holds the exported API to the listing in exported.txt.
package api_test

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
)

const module = "github.com/gangkit/gangkit/"

var (
	update = flag.Bool("update", false, "rewrite exported.txt")

	schedulerBackends = []string{"volcano", "schedulerplugins", "native", "kai", "yunikorn"}
	library           = append([]string{"podgroup", "podgroup/conformance", "decorate", "fake", "backends", "workload", "fit"}, schedulerBackends...)
)

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	output, err := exec.Command("go", append([]string{"list"}, args...)...).Output()
	if err != nil {
		t.Fatalf("go list %v: %v", args, err)
	}
	return strings.Fields(string(output))
}

func exportedNow(t *testing.T) sets.Set[string] {
	t.Helper()
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(goList(t, "-export", "-f", "{{.Export}}", path)[0])
	})
	lines := sets.New[string]()
	for _, name := range library {
		pkg, err := compiled.Import(module + name)
		if err != nil {
			t.Fatal(err)
		}
		for _, line := range describe(pkg) {
			lines.Insert(name + ": " + line)
		}
	}
	return lines
}

func TestListingIsCurrent(t *testing.T) {
	present := exportedNow(t)
	if *update {
		if err := os.WriteFile("exported.txt", []byte(strings.Join(sets.List(present), "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for _, line := range sets.List(present.SymmetricDifference(linesOf(t, "exported.txt"))) {
		t.Errorf("exported.txt is out of date, so run make generate: %s", line)
	}
}

// released.txt is the listing of the latest release, commit 4a50853.
func TestChangelogListsExactlyWhatHasChangedSinceTheRelease(t *testing.T) {
	changed := sets.New[string]()
	for line := range linesOf(t, "released.txt").Difference(linesOf(t, "exported.txt")) {
		changed.Insert(nameIn(line))
	}
	listed := namesInChangelog(t)
	for _, name := range sets.List(changed) {
		whole := name[:strings.LastIndex(name, ".")]
		if !listed.HasAny(name, whole) {
			t.Errorf("programs rely on %s; keep it, or give the upgrade step in CHANGELOG.md", name)
		}
	}
	for _, name := range sets.List(listed.Difference(changed)) {
		t.Errorf("CHANGELOG.md lists %s, which has not changed", name)
	}
}

var declaration = regexp.MustCompile(`^(\S+): (?:method \(\*?(\w+)\) (\w+)|\w+ (\w+)(?: field (\w+))?)`)

// nameIn returns a name such as podgroup.Role.Live for a line of the listing.
func nameIn(line string) string {
	parts := declaration.FindStringSubmatch(line)[1:]
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ".")
}

// namesInChangelog returns those in the first column of its tables.
func namesInChangelog(t *testing.T) sets.Set[string] {
	t.Helper()
	names := sets.New[string]()
	for line := range linesOf(t, "../CHANGELOG.md") {
		if row, isRow := strings.CutPrefix(line, "| `"); isRow {
			column, _, _ := strings.Cut(row, "` |")
			names.Insert(strings.Split(column, "`, `")...)
		}
	}
	return names
}

func linesOf(t *testing.T, path string) sets.Set[string] {
	t.Helper()
	listing, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return sets.New(strings.Split(string(listing), "\n")...).Delete("")
}

func TestExamplesCanBePastedIntoAnotherModule(t *testing.T) {
	for _, name := range library {
		paths, _ := filepath.Glob("../" + name + "/example*_test.go")
		for _, path := range paths {
			if text, err := os.ReadFile(path); err != nil || strings.Contains(string(text), module+"internal/") {
				t.Errorf("%s imports an internal package, or is unreadable: %v", path, err)
			}
		}
	}
}

// describe returns one line for each thing that a program can rely on. An interface is
// one line, since a new method would break those who implement it.
func describe(pkg *types.Package) (lines []string) {
	typeOf := func(t types.Type) string { return types.TypeString(withoutNames(t), types.RelativeTo(pkg)) }
	for _, name := range slices.DeleteFunc(pkg.Scope().Names(), func(name string) bool { return !token.IsExported(name) }) {
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			lines = append(lines, fmt.Sprintf("const %s %s = %s", name, typeOf(object.Type()), object.Val().ExactString()))
		case *types.Var:
			lines = append(lines, fmt.Sprintf("var %s %s", name, typeOf(object.Type())))
		case *types.Func:
			lines = append(lines, fmt.Sprintf("func %s %s", name, typeOf(object.Type())))
			for parameter := range object.Signature().TypeParams().TypeParams() {
				lines = append(lines, fmt.Sprintf("func %s type parameter %s %s", name, parameter, typeOf(parameter.Constraint())))
			}
		case *types.TypeName:
			lines = append(lines, describeType(object, typeOf)...)
		}
	}
	return lines
}

func describeType(object *types.TypeName, typeOf func(types.Type) string) (lines []string) {
	prefix := "type " + object.Name()
	switch underlying := object.Type().Underlying().(type) {
	case *types.Interface:
		var methods []string
		for embedded := range underlying.EmbeddedTypes() {
			methods = append(methods, typeOf(embedded))
		}
		for method := range underlying.ExplicitMethods() {
			methods = append(methods, method.Name()+" "+typeOf(method.Type()))
		}
		return []string{fmt.Sprintf("%s interface { %s }", prefix, strings.Join(methods, "; "))}
	case *types.Struct:
		lines = append(lines, prefix+" struct")
		for field := range underlying.Fields() {
			if field.Exported() {
				lines = append(lines, fmt.Sprintf("%s field %s %s", prefix, field.Name(), typeOf(field.Type())))
			}
			if field.Embedded() {
				lines = append(lines, fmt.Sprintf("%s embeds %s", prefix, typeOf(field.Type())))
			}
		}
	default:
		lines = append(lines, prefix+" "+typeOf(underlying))
	}
	for method := range object.Type().(*types.Named).Methods() {
		if signature := method.Signature(); method.Exported() {
			lines = append(lines, fmt.Sprintf("method (%s) %s %s", typeOf(signature.Recv().Type()), method.Name(), typeOf(signature)))
		}
	}
	return lines
}

// withoutNames drops a function's parameter names, which no program relies on.
func withoutNames(t types.Type) types.Type {
	signature, ok := t.(*types.Signature)
	if !ok {
		return t
	}
	unnamed := func(tuple *types.Tuple) *types.Tuple {
		var variables []*types.Var
		for variable := range tuple.Variables() {
			variables = append(variables, types.NewParam(token.NoPos, nil, "", withoutNames(variable.Type())))
		}
		return types.NewTuple(variables...)
	}
	return types.NewSignatureType(nil, nil, nil, unnamed(signature.Params()), unnamed(signature.Results()), signature.Variadic())
}

func TestLibraryCompilesNothingOfThePlugin(t *testing.T) {
	for _, name := range library {
		for _, pkg := range goList(t, "-deps", module+name) {
			if pkg == "github.com/spf13/cobra" || pkg == module+"internal/cli/plugin" || pkg == module+"internal/cli/inspect" {
				t.Errorf("%s compiles %s", name, pkg)
			}
		}
	}
}

func TestOneBackendCompilesNothingOfTheOthers(t *testing.T) {
	schedulerModules := map[string]string{"volcano": "volcano.sh/", "schedulerplugins": "sigs.k8s.io/scheduler-plugins"}
	for _, backend := range append([]string{"podgroup", "fake"}, schedulerBackends...) {
		for _, pkg := range goList(t, "-deps", module+backend) {
			unwanted := pkg == "testing" || strings.HasPrefix(pkg, "k8s.io/kubernetes")
			for _, other := range schedulerBackends {
				prefix := schedulerModules[other]
				unwanted = unwanted || (other != backend && (pkg == module+other || (prefix != "" && strings.HasPrefix(pkg, prefix))))
			}
			if unwanted {
				t.Errorf("%s compiles %s", backend, pkg)
			}
		}
	}
}

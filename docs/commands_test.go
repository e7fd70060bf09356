package docs_test

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/internal/annotation"
	"github.com/gangkit/gangkit/internal/cli/plugin"
	"github.com/gangkit/gangkit/internal/keys"
)

// runPlugin runs kubectl gang with no cluster.
func runPlugin(t *testing.T, input string, args ...string) (status int, complaints string) {
	t.Helper()
	empty := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(empty, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBERNETES_SERVICE_HOST", "") // or a test in a pod would find that pod's cluster
	var out, errs strings.Builder
	streams := plugin.Streams{In: strings.NewReader(input), Out: &out, Err: &errs}
	status = plugin.Run(t.Context(), append(slices.Clip(args), "--kubeconfig", empty), streams)
	return status, errs.String()
}

func TestManifestsAreGangs(t *testing.T) {
	strict := serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()
	for name, page := range pages(t) {
		for _, manifest := range blocksIn(page, "yaml") {
			object, _, err := strict.Decode([]byte(manifest), nil, nil)
			if err != nil || !strings.Contains(manifest, keys.Gang+`: "true"`) {
				t.Errorf("%s: this is malformed, or has not opted in: %v\n%s", name, err, manifest)
				continue
			}
			if deployment, ok := object.(*appsv1.Deployment); ok { // plan does not read pods that state their own minimum
				if settings, err := annotation.Read(deployment.Spec.Template.Annotations); err != nil || settings.MinMember == 0 {
					t.Errorf("%s: these pods state no minimum: %v\n%s", name, err, manifest)
				}
				continue
			}
			for _, backend := range backends.Names() {
				if status, complaints := runPlugin(t, manifest, "plan", "-f", "-", "--backend", backend); status != plugin.ExitOK || complaints != "" {
					t.Errorf("%s: on %s, plan exits with %d: %s\n%s", name, backend, status, complaints, manifest)
				}
			}
		}
	}
}

// commandsIn returns the lines of a page's shell blocks, and the calls of make in its prose.
func commandsIn(page string) (commands []string) {
	for _, block := range blocksIn(page, "sh") {
		for line := range strings.Lines(strings.ReplaceAll(block, "\\\n", "")) {
			command, _, _ := strings.Cut(line, " #")
			commands = append(commands, strings.TrimSpace(command))
		}
	}
	isOther := func(span string) bool { return !strings.HasPrefix(span, "make ") }
	return append(commands, slices.DeleteFunc(spansIn(page), isOther)...)
}

func TestCommandsAreUnderstood(t *testing.T) {
	for name, page := range pages(t) {
		for _, command := range commandsIn(page) {
			t.Run(name+": "+command, func(t *testing.T) {
				args := strings.Fields(command)
				checkPaths(t, args)
				switch {
				case args[0] == "make":
					checkMake(t, args[1:])
				case args[0] == "helm":
					checkHelm(t, args[1:])
				case strings.HasPrefix(command, "kubectl gang "):
					checkPlugin(t, args[2:])
				}
			})
		}
	}
}

func checkPaths(t *testing.T, args []string) {
	t.Helper()
	for _, arg := range args {
		if first, _, _ := strings.Cut(arg, "/"); slices.Contains([]string{".", "charts", "examples"}, first) {
			if _, err := fs.Stat(checkout, path.Clean(arg)); err != nil {
				t.Error(err)
			}
		}
	}
}

func checkMake(t *testing.T, args []string) {
	t.Helper()
	_, rule, found := strings.Cut(read(t, "Makefile"), "\n"+args[0]+":")
	if !found {
		t.Fatal("the Makefile has no such target")
	}
	help, _, _ := strings.Cut(rule, "\n")
	for _, arg := range args[1:] {
		if variable, _, _ := strings.Cut(arg, "="); !strings.Contains(help, variable+"=") {
			t.Errorf("the target's help has no variable %s", variable)
		}
	}
}

func checkHelm(t *testing.T, args []string) {
	t.Helper()
	var values map[string]any
	if err := yaml.Unmarshal([]byte(read(t, "charts/gangkit/values.yaml")), &values); err != nil {
		t.Fatal(err)
	}
	for i, arg := range args[1:] {
		if args[i] != "--set" {
			continue
		}
		key, value, _ := strings.Cut(arg, "=")
		if _, found := values[key]; !found || (key == "backend" && !slices.Contains(backends.Names(), value)) {
			t.Errorf("the chart does not take %s", arg)
		}
	}
}

// checkPlugin runs a command for as far as it gets with no cluster.
func checkPlugin(t *testing.T, args []string) {
	t.Helper()
	for i, arg := range args {
		if strings.HasPrefix(arg, "examples/") {
			args[i] = path.Join("..", arg)
		}
	}
	status, complaints := runPlugin(t, "", args...)
	if status != plugin.ExitOK && !strings.Contains(complaints, "no cluster is configured") {
		t.Errorf("it exits with %d: %s", status, complaints)
	}
}

// Package docs_test holds the manual to the code.
package docs_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
)

var (
	checkout = os.DirFS("..")

	fencedBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	codeSpan    = regexp.MustCompile("`([^`]+)`")
	link        = regexp.MustCompile(`\]\(([^)#]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchor = regexp.MustCompile(`[^\w -]`)
	word        = regexp.MustCompile(`\w+`)
	goName      = regexp.MustCompile(`^(?:(\w+)\.)?(?:\w+\.)?([A-Z]\w*)(?:\(.*\))?$`)
	declaration = regexp.MustCompile(`(?m)^(\S+): (?:method \(\*?(\w+)\) (\w+)|\w+ (\w+)(?: field (\w+))?)`)
	reason      = regexp.MustCompile(`(?m)^podgroup: const \w+ Reason = "(\w+)"`)
)

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := fs.ReadFile(checkout, name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// files returns the text of each file whose path matches, by that path.
func files(t *testing.T, pattern string) map[string]string {
	t.Helper()
	wanted := regexp.MustCompile(pattern)
	found := map[string]string{}
	err := fs.WalkDir(checkout, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case name == ".git" && entry.IsDir():
			return fs.SkipDir
		case !entry.IsDir() && wanted.MatchString(name):
			found[name] = read(t, name)
		}
		return nil
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("found no file like %s: %v", pattern, err)
	}
	return found
}

func pages(t *testing.T) map[string]string {
	t.Helper()
	return files(t, `^(README|CONTRIBUTING|CHANGELOG|docs/.*)\.md$`)
}

func blocksIn(page, language string) (blocks []string) {
	for _, block := range fencedBlock.FindAllStringSubmatch(page, -1) {
		if block[1] == language {
			blocks = append(blocks, block[2])
		}
	}
	return blocks
}

func prose(page string) string { return fencedBlock.ReplaceAllString(page, "") }

func spansIn(page string) (spans []string) {
	for _, span := range codeSpan.FindAllStringSubmatch(prose(page), -1) {
		spans = append(spans, span[1])
	}
	return spans
}

func TestEveryBlockIsOfALanguageThatIsChecked(t *testing.T) {
	for name, page := range pages(t) {
		for _, block := range fencedBlock.FindAllStringSubmatch(page, -1) {
			if !slices.Contains([]string{"go", "sh", "yaml"}, block[1]) {
				t.Errorf("%s: no test reads a block of %q; indent a program's output", name, block[1])
			}
		}
	}
}

func TestGoBlocksAreFromCompiledExamples(t *testing.T) {
	unindented := func(code string) string { return strings.ReplaceAll(code, "\t", "") }
	var examples strings.Builder
	for _, source := range files(t, `^examples/.*\.go$|/example\w*_test\.go$`) {
		examples.WriteString(unindented(source))
	}
	for name, page := range pages(t) {
		for _, block := range blocksIn(page, "go") {
			if !strings.Contains(examples.String(), "\n"+unindented(block)) {
				t.Errorf("%s: no example has this code:\n%s", name, block)
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	all := pages(t)
	for name, page := range all {
		for _, parts := range link.FindAllStringSubmatch(prose(page), -1) {
			if strings.HasPrefix(parts[1], "https://") {
				continue
			}
			target := name
			if parts[1] != "" {
				target = path.Join(path.Dir(name), parts[1])
			}
			if _, err := fs.Stat(checkout, target); err != nil {
				t.Errorf("%s: %v", name, err)
			} else if parts[2] != "" && !anchorsIn(all[target]).Has(parts[2]) {
				t.Errorf("%s: %s has no heading %s", name, target, parts[2])
			}
		}
	}
}

func anchorsIn(page string) sets.Set[string] {
	anchors := sets.New[string]()
	for _, title := range heading.FindAllStringSubmatch(prose(page), -1) {
		anchors.Insert(strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
	}
	return anchors
}

// exportedNames has each name behind its package or its type, as in podgroup.Gang and Gang.Roles.
func exportedNames(t *testing.T) (qualifiers, names sets.Set[string]) {
	t.Helper()
	qualifiers = sets.New[string]()
	names = sets.New[string]()
	for _, parts := range declaration.FindAllStringSubmatch(read(t, "api/exported.txt"), -1) {
		qualifier := path.Base(parts[1])
		name := parts[2] + parts[4]
		if member := parts[3] + parts[5]; member != "" {
			qualifier = name
			name = member
		}
		qualifiers.Insert(qualifier)
		names.Insert(qualifier + "." + name)
	}
	return qualifiers, names
}

func TestNamesExist(t *testing.T) {
	qualifiers, exported := exportedNames(t)
	words := sets.New[string]()
	for _, source := range files(t, `\.(go|yaml|sh)$|^Makefile$`) {
		words.Insert(word.FindAllString(source, -1)...)
	}
	all := pages(t)
	delete(all, "CHANGELOG.md") // it names what is gone
	for name, page := range all {
		isRecipe := strings.HasPrefix(name, "docs/recipes/") // it also has an operator's own names
		for _, span := range spansIn(page) {
			parts := goName.FindStringSubmatch(span)
			if parts == nil {
				continue
			}
			if strings.Count(span, ".") == 1 && qualifiers.Has(parts[1]) && !exported.Has(parts[1]+"."+parts[2]) {
				t.Errorf("%s: %s is not in api/exported.txt", name, span)
			} else if !isRecipe && !words.Has(parts[2]) {
				t.Errorf("%s: %s is nowhere in the source", name, span)
			}
		}
	}
}

func TestEveryReasonIsExplained(t *testing.T) {
	named := sets.New[string]()
	for _, page := range files(t, `^docs/[^/]*\.md$`) {
		named.Insert(spansIn(page)...)
	}
	reasons := reason.FindAllStringSubmatch(read(t, "api/exported.txt"), -1)
	if len(reasons) == 0 {
		t.Fatal("api/exported.txt lists no reason")
	}
	for _, parts := range reasons {
		if !named.Has(parts[1]) {
			t.Errorf("no page names the reason %s", parts[1])
		}
	}
}

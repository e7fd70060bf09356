package plan

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/gangkit/gangkit/internal/cli/manifest"
)

// Files are manifests, and where to say what is wrong with them.
type Files struct {
	// Names has "-" for Stdin.
	Names  []string
	Stdin  io.Reader
	Stderr io.Writer
	// Namespace is for a job that names none. It defaults to "default".
	Namespace string

	failed bool
}

// Each calls use for every good job, with a function that warns of it. It reports whether all were good.
func (f *Files) Each(use func(job *Job, warn func(message string)) error) (ok bool) {
	for _, name := range f.Names {
		f.each(name, use)
	}
	return !f.failed
}

func (f *Files) each(name string, use func(*Job, func(string)) error) {
	input := f.Stdin
	if name == "-" {
		name = "standard input"
	} else {
		file, err := os.Open(name)
		if err != nil {
			f.fail(name, err)
			return
		}
		defer file.Close()
		input = file
	}
	empty := true
	for object, err := range manifest.Objects(input, isJob) {
		if _, ok := errors.AsType[*manifest.DuplicateKeyError](err); ok {
			f.warn(name, err.Error())
			continue
		}
		if empty = false; err != nil {
			f.fail(name, err)
			continue
		}
		where, said := fmt.Sprintf("%s: %s %q", name, object.GetKind(), object.GetName()), map[string]bool{}
		manifest.CompleteName(object, cmp.Or(f.Namespace, "default"))
		job, err := Read(object)
		if err == nil {
			err = use(job, func(message string) {
				if !said[message] { // once for all replicas
					said[message] = true
					f.warn(where, message)
				}
			})
		}
		if err != nil {
			f.fail(where, err)
		}
	}
	if empty {
		f.warn(name, "holds no job of kind "+strings.Join(Kinds(), ", "))
	}
}

func (f *Files) warn(where, message string) {
	fmt.Fprintf(f.Stderr, "warning: %s: %s\n", Printable(where), Printable(message))
}

func (f *Files) fail(where string, err error) {
	f.failed = true
	fmt.Fprintf(f.Stderr, "error: %s: %s\n", Printable(where), Printable(err.Error()))
}

// Printable quotes text from a file or a cluster if it could move the cursor, or pass for a line of its own.
func Printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return text
	}
	return strconv.Quote(text)
}

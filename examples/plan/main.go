// Command plan prints what gangkit would create for Kubeflow jobs, with no cluster:
// each job's group, then one decorated Pod for each role.
//
//	go run ./examples/plan -backend NAME [-o yaml|json] FILE...
//
// A FILE of - is standard input. The exit status is 1 if a job or file is bad, after
// the good jobs are printed, and 2 for a wrong command line.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/examples/kubeflow"
	"github.com/gangkit/gangkit/podgroup"
)

func main() {
	os.Exit(run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	flags := flag.NewFlagSet("plan", flag.ContinueOnError)
	flags.SetOutput(stderr)
	backendName := flags.String("backend", "", "one of "+strings.Join(backends.Names(), ", "))
	format := flags.String("o", "yaml", "yaml or json")
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return 2
	}
	if *backendName == "" || flags.NArg() == 0 || (*format != "yaml" && *format != "json") {
		fmt.Fprintln(stderr, "usage: plan -backend NAME [-o yaml|json] FILE...")
		flags.PrintDefaults()
		return 2
	}
	p, err := newPlanner(ctx, *backendName, stdin, stderr)
	if err != nil {
		fmt.Fprintln(stderr, "plan:", err)
		return 2
	}
	for _, file := range flags.Args() {
		p.planFile(ctx, file)
	}
	if err := write(stdout, *format, p.objects); err != nil {
		p.fail("output", err)
	}
	if p.failed {
		return 1
	}
	return 0
}

type planner struct {
	gangs   *podgroup.Manager
	stdin   io.Reader
	stderr  io.Writer
	objects []client.Object
	failed  bool
}

func newPlanner(ctx context.Context, backendName string, stdin io.Reader, stderr io.Writer) (*planner, error) {
	gangs, err := backends.NewManager(ctx, nil, backendName, backends.Options{}, podgroup.Options{})
	return &planner{gangs: gangs, stdin: stdin, stderr: stderr, objects: []client.Object{}}, err
}

func (p *planner) planFile(ctx context.Context, name string) {
	input := p.stdin
	if name == "-" {
		name = "standard input"
	} else {
		file, err := os.Open(name)
		if err != nil {
			p.fail(name, err)
			return
		}
		defer file.Close()
		input = file
	}
	empty := true
	for object, err := range kubeflow.Manifests(input) {
		if _, ok := errors.AsType[*kubeflow.DuplicateKeyError](err); ok {
			p.warn(name, err.Error())
			continue
		}
		empty = false
		where := name
		if err == nil {
			where = fmt.Sprintf("%s: %s %q", name, object.GetKind(), object.GetName())
			err = p.planJob(ctx, where, object)
		}
		if err != nil {
			p.fail(where, err)
		}
	}
	if empty {
		p.warn(name, "holds no job of kind "+strings.Join(kubeflow.Kinds(), ", "))
	}
}

func (p *planner) planJob(ctx context.Context, where string, object *unstructured.Unstructured) error {
	kubeflow.CompleteName(object)
	job, err := kubeflow.Read(object)
	if err != nil {
		return err
	}
	if err := checkName(object); err != nil {
		return err
	}
	plan, err := p.gangs.Plan(ctx, object, job.Gang)
	if err != nil {
		return job.Locate(err)
	}
	for _, path := range job.UnknownFields {
		p.warn(where, path+": unknown field")
	}
	for _, doubt := range job.Doubts {
		p.warn(where, doubt)
	}
	for _, warning := range plan.Warnings {
		p.warn(where, job.Field(warning.Field)+": "+warning.Message)
	}
	switch {
	case job.Suspended:
		p.warn(where, "spec.runPolicy.suspend: nothing is created for a suspended job")
		return nil
	case job.ManagedElsewhere:
		p.warn(where, "spec.runPolicy.managedBy: nothing is created for another controller's job")
		return nil
	}
	groups, err := plan.Objects()
	if err != nil {
		return err
	}
	var objects []client.Object
	for _, group := range groups {
		objects = append(objects, group)
	}
	for _, role := range job.Gang.Roles {
		if role.Replicas == 0 {
			continue
		}
		pod, err := job.NewPod(role, 0, plan.Decorate)
		if err != nil {
			return job.Locate(err)
		}
		objects = append(objects, pod)
	}
	p.objects = append(p.objects, objects...)
	return nil
}

func checkName(object *unstructured.Unstructured) error {
	if object.GetName() == "" {
		return field.Required(field.NewPath("metadata", "name"), "")
	}
	if problems := validation.IsDNS1123Subdomain(object.GetName()); len(problems) > 0 {
		return field.Invalid(field.NewPath("metadata", "name"), object.GetName(), problems[0])
	}
	if problems := validation.IsDNS1123Label(object.GetNamespace()); len(problems) > 0 {
		return field.Invalid(field.NewPath("metadata", "namespace"), object.GetNamespace(), problems[0])
	}
	return nil
}

func (p *planner) warn(where, message string) {
	fmt.Fprintf(p.stderr, "warning: %s: %s\n", printable(where), printable(message))
}

func (p *planner) fail(where string, err error) {
	p.failed = true
	fmt.Fprintf(p.stderr, "error: %s: %s\n", printable(where), printable(err.Error()))
}

// printable quotes text from a file if it could move the cursor, or pass for a line of its own.
func printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return text
	}
	return strconv.Quote(text)
}

func write(out io.Writer, format string, objects []client.Object) error {
	if format == "json" {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(struct {
			APIVersion string          `json:"apiVersion"`
			Kind       string          `json:"kind"`
			Items      []client.Object `json:"items"`
		}{"v1", "List", objects})
	}
	for _, object := range objects {
		text, err := yaml.Marshal(object)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(out, "---\n%s", text); err != nil {
			return err
		}
	}
	return nil
}

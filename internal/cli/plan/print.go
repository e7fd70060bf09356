package plan

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"regexp"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gangkit/gangkit/podgroup"
)

// Print writes the good jobs' objects as "yaml" or "json", and reports whether all jobs were good.
func Print(ctx context.Context, gangs *podgroup.Manager, files *Files, format string, out io.Writer) (ok bool) {
	all := []client.Object{}
	files.Each(func(job *Job, warn func(string)) error {
		plans, err := job.Plan(ctx, gangs, warn)
		if err != nil || job.Idle != "" {
			return err
		}
		objects, err := job.objects(plans)
		all = append(all, objects...)
		return err
	})
	if err := write(out, format, all); err != nil {
		files.fail("output", err)
	}
	return !files.failed
}

// Plan returns a plan for each gang, and passes on all that the job's author should know.
func (j *Job) Plan(ctx context.Context, gangs *podgroup.Manager, warn func(string)) ([]podgroup.Plan, error) {
	plans, err := j.plan(ctx, gangs)
	if err != nil {
		return nil, err
	}
	for _, doubt := range j.Doubts {
		warn(doubt)
	}
	for _, plan := range plans {
		for _, warning := range plan.Warnings {
			warn(warning.String())
		}
	}
	if j.Idle != "" {
		warn(j.Idle)
	}
	return plans, nil
}

func (j *Job) objects(plans []podgroup.Plan) (objects []client.Object, _ error) {
	for i, plan := range plans {
		groups, err := plan.Objects()
		if err != nil {
			return nil, err
		}
		for _, group := range groups {
			objects = append(objects, group)
		}
		for _, role := range j.Gangs[i].Roles {
			if role.Replicas == 0 {
				continue
			}
			pod, err := j.newPod(j.Gangs[i], plan, role)
			if err != nil {
				return nil, err
			}
			objects = append(objects, pod)
		}
	}
	return objects, nil
}

func write(out io.Writer, format string, objects []client.Object) error {
	if format == "json" {
		return Encode(out, format, struct {
			APIVersion string          `json:"apiVersion"`
			Kind       string          `json:"kind"`
			Items      []client.Object `json:"items"`
		}{"v1", "List", objects})
	}
	for _, object := range objects {
		if err := Encode(out, format, object); err != nil {
			return err
		}
	}
	return nil
}

// terminalControls are those that JSON leaves as they are.
var terminalControls = regexp.MustCompile(`[\x{7f}-\x{9f}]`)

// Encode writes one "json" or "yaml" document, with every control character escaped.
func Encode[Document any](out io.Writer, format string, document Document) error {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(document); err != nil {
		return err
	}
	text := terminalControls.ReplaceAllFunc(buffer.Bytes(), func(control []byte) []byte { return fmt.Appendf(nil, `\u%04x`, bytes.Runes(control)[0]) })
	if format != "json" {
		converted, err := yaml.JSONToYAML(text)
		if err != nil {
			return err
		}
		text = append([]byte("---\n"), converted...)
	}
	_, err := out.Write(text)
	return err
}

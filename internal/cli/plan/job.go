// Package plan reads the jobs in manifest files, and prints what gangkit would create for them. The
// plan example, the demo and the kubectl plugin share it.
package plan

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gangkit/gangkit/internal/kubeflow"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/workload"
)

// A Job is a Kubeflow job or a workload.
type Job struct {
	Object *unstructured.Unstructured
	Gangs  []podgroup.Gang
	// Doubts name their fields.
	Doubts []string
	// Idle says why nothing is created for the job, or is empty.
	Idle string

	// One of these is set.
	training *kubeflow.Job
	workload *workload.Workload
}

// Kinds returns the kinds of job.
func Kinds() []string {
	kinds := kubeflow.Kinds()
	for _, kind := range workload.Kinds() {
		kinds = append(kinds, kind.Kind)
	}
	return kinds
}

// isJob also takes a workload whose version is wrong, but not Volcano's own kind Job.
func isJob(object *unstructured.Unstructured) bool {
	return kubeflow.IsJob(object) || slices.ContainsFunc(workload.Kinds(), func(kind schema.GroupVersionKind) bool {
		own := object.GroupVersionKind()
		return own.Kind == kind.Kind && (own.Group == kind.Group || own.Group == "")
	})
}

// Read takes an object of one of the [Kinds].
func Read(object *unstructured.Unstructured) (job *Job, err error) {
	job = &Job{Object: object}
	var unknown []string
	if kubeflow.IsJob(object) {
		if job.training, err = kubeflow.Read(object); err != nil {
			return nil, err
		}
		job.Gangs, job.Doubts, unknown = []podgroup.Gang{job.training.Gang}, job.training.Doubts, job.training.UnknownFields
		if job.training.Suspended {
			job.Idle = "spec.runPolicy.suspend: nothing is created for a suspended job"
		} else if job.training.ManagedElsewhere {
			job.Idle = "spec.runPolicy.managedBy: nothing is created for another controller's job"
		}
	} else {
		if job.workload, err = workload.Read(object); err != nil {
			return nil, err
		}
		if job.Gangs, err = job.workload.Gangs(); err != nil {
			return nil, err
		}
		if unknown = job.workload.UnknownFields; len(job.Gangs) > 0 && job.Gangs[0].Suspended {
			job.Idle = "spec.suspend: nothing is created for a suspended job"
		}
	}
	for i, path := range unknown {
		job.Doubts = slices.Insert(job.Doubts, i, path+": unknown field")
	}
	return job, checkName(object)
}

// IsWorkload reports whether the job is none of Kubeflow's.
func (j *Job) IsWorkload() bool { return j.workload != nil }

func (j *Job) plan(ctx context.Context, gangs *podgroup.Manager) ([]podgroup.Plan, error) {
	var plans []podgroup.Plan
	for _, gang := range j.Gangs {
		plan, err := j.planGang(ctx, gangs, gang)
		if err != nil {
			return nil, err
		}
		plans = append(plans, plan)
	}
	return plans, nil
}

// planGang makes errors and warnings name the job's own fields.
func (j *Job) planGang(ctx context.Context, gangs *podgroup.Manager, gang podgroup.Gang) (podgroup.Plan, error) {
	if j.IsWorkload() {
		return j.workload.Plan(ctx, gangs, gang)
	}
	plan, err := gangs.Plan(ctx, j.Object, gang)
	if err != nil {
		return plan, j.training.Locate(err)
	}
	for i, warning := range plan.Warnings {
		plan.Warnings[i].Field = j.training.Field(warning.Field)
	}
	return plan, nil
}

// newPod returns a role's first pod. That of a workload has a name of its own making.
func (j *Job) newPod(gang podgroup.Gang, plan podgroup.Plan, role podgroup.Role) (*corev1.Pod, error) {
	if !j.IsWorkload() {
		pod, err := j.training.NewPod(role, 0, plan.Decorate)
		if err != nil {
			return nil, j.training.Locate(err)
		}
		return pod, nil
	}
	template := role.Template.DeepCopy()
	err := plan.Decorate(template, role.Name)
	return &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: j.Object.GetNamespace(), Name: podgroup.GroupName(gang.Name + "-" + role.Name), Labels: template.Labels, Annotations: template.Annotations},
		Spec:       template.Spec,
	}, err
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

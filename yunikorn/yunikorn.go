// Package yunikorn is the backend for Apache YuniKorn. It follows the source of
// YuniKorn v1.9 and has not been tested against a running one.
//
// # Group
//
// There is no group object. YuniKorn reads the whole gang from the first pod that it
// sees, and reserves room for it with placeholder pods.
//
// # Pods
//
// Pods get the scheduler name, labels with the application id and the queue, and
// annotations with their role, all roles and the gang style. The id is the gang's
// RunID. Their creation is never delayed.
//
// # Limits
//
// A gang cannot change once it has a pod, and a job that is resumed or restarted needs
// a new RunID; Manager.Reconcile makes one when the job's generation has changed. Role names must be DNS labels. The schedule timeout is a deadline: when
// it passes, YuniKorn fails the pods.
package yunikorn

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/internal/contract"
	"github.com/gangkit/gangkit/internal/extension"
	"github.com/gangkit/gangkit/podgroup"
)

// Name is the backend's name in flags and metrics.
const Name = "yunikorn"

const (
	applicationLabel     = "yunikorn.apache.org/app-id"
	queueLabel           = "yunikorn.apache.org/queue"
	taskGroupAnnotation  = "yunikorn.apache.org/task-group-name"
	taskGroupsAnnotation = "yunikorn.apache.org/task-groups"
	parametersAnnotation = "yunikorn.apache.org/schedulingPolicyParameters"
)

// Options configure the backend. It has none yet: YuniKorn takes only pods whose
// scheduler name is "yunikorn".
type Options struct{}

type backend struct {
	podgroup.Objectless
	cluster podgroup.Cluster
}

var _ interface {
	podgroup.Preparer
	podgroup.MemberReader
	podgroup.ClusterProvider
} = (*backend)(nil)

// New returns the backend. It uses the cluster, which may be nil, only for the
// Manager's scheme and events.
func New(cluster podgroup.Cluster, _ Options) (podgroup.Backend, error) {
	return &backend{cluster: cluster}, nil
}

// Customize returns an extension that edits what the pods tell YuniKorn, after gangkit
// has filled it in. edit must give the same result each time.
func Customize(edit func(*Application)) podgroup.Extension { return extension.New(Name, edit) }

// Object returns what the pods of a Result's or Plan's Group tell YuniKorn.
func Object(group *podgroup.PodGroup) (*Application, error) {
	if group == nil {
		return nil, errors.New("there is no group")
	}
	return new(applicationOf(&group.Spec)), nil
}

func (b *backend) Cluster() podgroup.Cluster { return b.cluster }

func (*backend) Describe() podgroup.Description {
	return podgroup.Description{
		Name:          Name,
		SchedulerName: "yunikorn",
		Features:      []podgroup.Feature{podgroup.FeatureRoleMinimums, podgroup.FeatureQueue, podgroup.FeatureScheduleTimeout},
	}
}

func (*backend) ReadMember(pod *corev1.Pod) (group, role string) {
	return pod.Labels[applicationLabel], pod.Annotations[taskGroupAnnotation]
}

func (*backend) Prepare(group *podgroup.PodGroup) ([]podgroup.Warning, error) {
	for i, role := range group.Spec.Roles {
		if role.MinMember > 0 && role.Template == nil && role.PodResources == nil {
			return nil, contract.Invalid(field.Required(field.NewPath("roles").Index(i).Child("podResources"), "YuniKorn sizes placeholders by the pod"))
		}
	}
	group.Spec.Extensions = append(slices.Clip(group.Spec.Extensions), &lastEncoding{})
	return nil, cmp.Or(contract.RolesAreDNSLabels(group.Spec.Roles), contract.Name("queue", group.Spec.Queue, validation.IsValidLabelValue))
}

func (b *backend) Decorate(template *corev1.PodTemplateSpec, member podgroup.Member) error {
	if member.Spec == nil {
		return fmt.Errorf("%w: YuniKorn reads the whole gang from each pod, so decorate through a Result or a Plan", errors.ErrUnsupported)
	}
	description := b.Describe()
	if err := description.Supports(member.Spec); err != nil {
		return err
	}
	application, err := encode(member.Spec)
	if err != nil {
		return err
	}
	edits := []decorate.Edit{decorate.SchedulerName(description.SchedulerName, member.SchedulerPolicy)}
	if application.ID != "" {
		edits = append(edits, decorate.Label(applicationLabel, application.ID))
	}
	if application.Queue != "" {
		edits = append(edits, decorate.Label(queueLabel, application.Queue))
	}
	if len(application.TaskGroups) > 0 {
		edits = append(edits,
			decorate.ReplaceAnnotation(taskGroupsAnnotation, application.taskGroups),
			decorate.ReplaceAnnotation(parametersAnnotation, application.parameters()))
	}
	if role := strings.ToLower(member.Role); application.has(role) {
		edits = append(edits, decorate.ReplaceAnnotation(taskGroupAnnotation, role))
	}
	if template == nil {
		return decorate.Apply(nil)
	}
	draft := *template
	if err := decorate.Apply(&draft, edits...); err != nil {
		return err
	}
	if apivalidation.ValidateAnnotationsSize(draft.Annotations) != nil {
		return contract.Invalid(field.Invalid(field.NewPath("roles"), field.OmitValueType{},
			fmt.Sprintf("take %d bytes as task groups; all of a pod's annotations are limited to %d", len(application.taskGroups), apivalidation.TotalAnnotationSizeLimitB)))
	}
	*template = draft
	return nil
}

// Package yunikorn is the backend for Apache YuniKorn. It is unverified: it follows the
// source of YuniKorn v1.9, and has not been tested against a running one.
//
// # Group
//
// There is no group object. YuniKorn reads the whole gang from the first pod that it
// sees, and reserves nodes for it with placeholder pods.
//
// # Pods
//
// Pods get the scheduler name, labels with the application id and the queue, and
// annotations with their role, all roles and the gang style. The id is the gang's
// RunID. Their creation is delayed only for 10 seconds after YuniKorn has failed a run. Decorating a pod
// needs a Result or a Plan, and there is no group to observe.
//
// A task group has its role's minimum, per-pod resources, node selector, tolerations, affinity and spread
// constraints. A role with a minimum of zero has none. Placeholders get none of the pods' labels, or they would
// keep their own pods off their nodes. Affinities within the gang go by stand-in labels,
// gangkit.github.io/selected-*, and anti-affinity needs Kubernetes 1.31.
//
// # YuniKorn's own labels and annotations
//
// These have the prefix yunikorn.apache.org/. The queue comes from the label or annotation queue, or from a
// template's label queue without the prefix. The id comes from the job's label or annotation app-id, or from
// a template's annotation app-id or label applicationId. The gangs of a set do not use that id.
//
// The annotations task-groups and schedulingPolicyParameters outrank what the gang says. A template's
// allow-preemption also goes to its placeholders. In [podgroup.ModeSchedulerOnly], pods carry the queue and the id.
//
// # Runs
//
// A gang cannot change once it has a pod, so a job that is resumed, or whose gang has failed, needs a new id.
// Given the pods, Manager.Reconcile keeps the id of the live ones and otherwise makes a new one. It cannot renew
// an id that the job or the operator chose, nor that of a gang in a set or of a decorated workload. A workload's
// templates do not follow its scaling either. With no stored group to go by, an invalid edit delays replacements too.
//
// The gang style is Hard, so the schedule timeout is a deadline: when it passes, by default 15 minutes after the
// first placeholder, YuniKorn fails the pods. A late role's room is reserved only until then. A late pod that comes
// over 30 seconds after the others have ended starts a new application, which reserves the whole gang again.
//
// # Limits
//
// Before v1.6 it needs [Options.LegacyLabels], or YuniKorn puts all of a namespace's pods into one application.
// The default configuration places an application by its namespace, and ignores its queue.
//
// The queue and the id must be label values. Role names and the id become parts of pod names, so they
// can have no underscore, and the id no capital. A pod's annotations, with the task groups, may take 256 KiB.
//
// YuniKorn gives the room up if a pod is larger than its placeholder, so state injected sidecars in
// Role.ExtraResources. A RuntimeClass without the Manager's Options.Lookups gets a warning, as do resource claims, which
// are not reserved. If a placeholder cannot be created, pods are placed singly. That happens under a ResourceQuota
// below twice the gang, or a LimitRange whose maximum for a container is below a pod's sum.
package yunikorn

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/internal/backend/extension"
	"github.com/gangkit/gangkit/podgroup"
)

// Name is the backend's name in flags and metrics.
const Name = "yunikorn"

const (
	schedulerName = "yunikorn"

	// These two are labels or annotations.
	applicationKey = "yunikorn.apache.org/app-id"
	queueKey       = "yunikorn.apache.org/queue"

	legacyApplicationLabel = "applicationId"
	legacyQueueLabel       = "queue"

	allowPreemptionAnnotation = "yunikorn.apache.org/allow-preemption"
	taskGroupAnnotation       = "yunikorn.apache.org/task-group-name"
	taskGroupsAnnotation      = "yunikorn.apache.org/task-groups"
	parametersAnnotation      = "yunikorn.apache.org/schedulingPolicyParameters"
)

// Options configure the backend. The scheduler name is not one: YuniKorn takes only pods that name "yunikorn".
type Options struct {
	// LegacyLabels also writes the labels applicationId and queue, which YuniKorn needs before v1.6.
	LegacyLabels bool
}

type backend struct {
	podgroup.Objectless
	cluster podgroup.Cluster
	options Options
}

var _ interface {
	podgroup.Preparer
	podgroup.MemberReader
	podgroup.SettingsDecorator
	podgroup.ClusterProvider
} = (*backend)(nil)

// New returns the backend. It uses the cluster, which may be nil, only for the
// Manager's scheme and events.
func New(cluster podgroup.Cluster, options Options) (podgroup.Backend, error) {
	return &backend{cluster: cluster, options: options}, nil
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
		SchedulerName: schedulerName,
		Features:      []podgroup.Feature{podgroup.FeatureRoleMinimums, podgroup.FeatureQueue, podgroup.FeatureScheduleTimeout},

		UsesPlaceholders: true,
		FailureReasons:   []string{"ResourceReservationTimeout", "ApplicationRejected"},
	}
}

func (*backend) ReadMember(pod *corev1.Pod) (group, role string) {
	return cmp.Or(pod.Labels[applicationKey], pod.Annotations[applicationKey], pod.Labels[legacyApplicationLabel]), pod.Annotations[taskGroupAnnotation]
}

func (b *backend) Decorate(template *corev1.PodTemplateSpec, member podgroup.Member) error {
	if member.Spec == nil {
		return fmt.Errorf("%w: YuniKorn reads the whole gang from each pod, so decorate through a Result or a Plan", errors.ErrUnsupported)
	}
	if err := b.Describe().Supports(member.Spec); err != nil {
		return err
	}
	application, err := encode(member.Spec)
	if err != nil {
		return err
	}
	if template == nil {
		return decorate.Apply(nil)
	}
	draft := *template
	draft.Labels = maps.Clone(draft.Labels)
	maps.DeleteFunc(draft.Labels, func(key, id string) bool {
		return id == member.PreviousRunID && (key == applicationKey || key == legacyApplicationLabel)
	})
	if err := decorate.Apply(&draft, b.edits(application, member, authoredAnnotations(template))...); err != nil {
		return err
	}
	if apivalidation.ValidateAnnotationsSize(draft.Annotations) != nil {
		return contract.Invalid(field.Invalid(field.NewPath("roles"), field.OmitValueType{},
			fmt.Sprintf("take %d bytes as task groups; all of a pod's annotations are limited to %d", len(application.taskGroups), apivalidation.TotalAnnotationSizeLimitB)))
	}
	*template = draft
	return nil
}

func (b *backend) edits(application *encoding, member podgroup.Member, authored []string) []decorate.Edit {
	edits := []decorate.Edit{decorate.SchedulerName(schedulerName, member.SchedulerPolicy)}
	if id := application.ID; id != "" {
		edits = append(edits, decorate.Label(applicationKey, id))
		if b.options.LegacyLabels {
			edits = append(edits, decorate.DefaultLabel(legacyApplicationLabel, id))
		}
	}
	if queue := application.Queue; queue != "" {
		edits = append(edits, decorate.DefaultLabel(queueKey, queue))
		if b.options.LegacyLabels {
			edits = append(edits, decorate.DefaultLabel(legacyQueueLabel, queue))
		}
	}
	if len(application.TaskGroups) > 0 {
		edits = append(edits,
			decorate.ReplaceAnnotation(taskGroupsAnnotation, application.taskGroups),
			decorate.ReplaceAnnotation(parametersAnnotation, application.parameters))
	}
	if len(authored) > 0 || !ownParameters.MatchString(application.parameters) {
		edits = append(edits, decorate.ReplaceAnnotation(keptAnnotation, strings.Join(authored, ",")))
	}
	// The job's own task groups may have other names than its roles.
	for _, role := range []string{strings.ToLower(member.Role), member.Role} {
		if application.has(role) {
			return append(edits, decorate.ReplaceAnnotation(taskGroupAnnotation, role))
		}
	}
	return edits
}

// Package schedulerplugins is the backend for the coscheduling plugin of
// kubernetes-sigs/scheduler-plugins (scheduling.x-k8s.io/v1alpha1).
//
// # Group
//
// A PodGroup has minMember, minResources and scheduleTimeoutSeconds.
//
// # Pods
//
// Pods get the scheduler name and a label with the group's name. Their creation is
// never delayed: the plugin looks at a group only through its pods.
//
// # Limits
//
// There are no queues, group priorities, per-role minimums or topologies. The plugin
// does not notice new nodes or freed capacity for up to five minutes, so
// Manager.Reconcile nudges it every ten seconds with a write to a waiting group.
//
// Each nudge makes it try every waiting pod. So beyond 133 of those the timer slows down, by 75 ms for each up to 10 minutes, and
// the backend nudges when a node changes or a bound pod ends. That needs a watch on groups, a cluster with a GetConfig
// method, and the optional permissions to watch nodes and to list and watch pods in all namespaces. It caches neither.
//
// The schedule timeout is how long one attempt reserves nodes. It is no deadline, and the scheduler cuts it to 15 minutes.
package schedulerplugins

import (
	"cmp"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/internal/backend/extension"
	"github.com/gangkit/gangkit/internal/backend/store"
	"github.com/gangkit/gangkit/internal/names"
	"github.com/gangkit/gangkit/podgroup"
)

// Name is the backend's name in flags and metrics.
const Name = "scheduler-plugins"

// maxPermitWait is the scheduling framework's limit for any plugin.
const maxPermitWait = 15 * time.Minute

// Options configure the backend. The zero value suits the Helm chart, which installs
// a second scheduler.
type Options struct {
	// SchedulerName defaults to "scheduler-plugins-scheduler". Where the plugin
	// runs in the only scheduler, it is "default-scheduler".
	SchedulerName string
}

type backend struct {
	*store.Store[v1alpha1.PodGroupSpec, v1alpha1.PodGroupStatus]
	schedulerName string
	pacer         *pacer
	// watching is held by the one call of Watch that looks out for capacity.
	watching sync.Mutex
}

var _ interface {
	podgroup.Preparer
	podgroup.Nudger
	podgroup.Interpreter
	podgroup.MemberReader
} = (*backend)(nil)

// New returns the backend, and makes no request. With a nil cluster it can only
// plan, validate and decorate.
func New(cluster podgroup.Cluster, options Options) (podgroup.Backend, error) {
	schedulerName := cmp.Or(options.SchedulerName, "scheduler-plugins-scheduler")
	if err := names.Option("SchedulerName", schedulerName); err != nil {
		return nil, err
	}
	pacer := newPacer()
	return &backend{schedulerName: schedulerName, pacer: pacer, Store: store.New(cluster, store.Kind[v1alpha1.PodGroupSpec, v1alpha1.PodGroupStatus]{
		Description: podgroup.Description{
			Name:          Name,
			SchedulerName: schedulerName,
			Features: []podgroup.Feature{
				podgroup.FeatureStorage, podgroup.FeatureUpdate, podgroup.FeatureMinResources, podgroup.FeatureScheduleTimeout,
			},
			CountsTerminatingPods: true,
			SiblingPhrases:        []string{"rejection in", "enough sibling pods"},
		},
		Version: v1alpha1.SchemeGroupVersion,
		Fields: map[string]podgroup.Feature{
			"minResources":           podgroup.FeatureMinResources,
			"scheduleTimeoutSeconds": podgroup.FeatureScheduleTimeout,
		},
		Encode:       encode,
		Decode:       decode,
		DecodeStatus: decodeStatus,
		Deleted:      pacer.forget,
	})}, nil
}

// Customize returns an extension that edits the native spec after gangkit has filled
// it in. edit must give the same result each time.
func Customize(edit func(*v1alpha1.PodGroupSpec)) podgroup.Extension {
	return extension.New(Name, edit)
}

// Object returns the native object of a group from Manager.Observe, Get or List.
func Object(group *podgroup.PodGroup) (*v1alpha1.PodGroup, error) {
	return store.Object[v1alpha1.PodGroup](group, v1alpha1.SchemeGroupVersion)
}

func encode(spec *podgroup.Spec) v1alpha1.PodGroupSpec {
	native := v1alpha1.PodGroupSpec{MinMember: spec.MinMember, MinResources: spec.MinResources.DeepCopy()}
	if spec.ScheduleTimeout > 0 {
		native.ScheduleTimeoutSeconds = new(int32(spec.ScheduleTimeout / time.Second))
	}
	return native
}

func decode(native *v1alpha1.PodGroupSpec) podgroup.Spec {
	return podgroup.Spec{
		MinMember:       native.MinMember,
		MinResources:    native.MinResources,
		ScheduleTimeout: time.Duration(ptr.Deref(native.ScheduleTimeoutSeconds, 0)) * time.Second,
	}
}

// decodeStatus trusts no phase. The controller that writes it is optional, mixes up
// groups of one name in different namespaces, and freezes at Failed.
func decodeStatus(*v1alpha1.PodGroupStatus) podgroup.Status {
	return podgroup.AdmittedStatus()
}

func (b *backend) Decorate(template *corev1.PodTemplateSpec, member podgroup.Member) error {
	if err := contract.Name("name", member.Group.Name, validation.IsValidLabelValue); err != nil {
		return err
	}
	return decorate.Apply(template,
		decorate.SchedulerName(b.schedulerName, member.SchedulerPolicy),
		decorate.Label(v1alpha1.PodGroupLabel, member.Group.Name))
}

func (*backend) ReadMember(pod *corev1.Pod) (group, role string) {
	return pod.Labels[v1alpha1.PodGroupLabel], ""
}

func (b *backend) Prepare(group *podgroup.PodGroup) ([]podgroup.Warning, error) {
	warnings := contract.WarnOfSharedClaims(group.Spec.Roles)
	if group.Spec.ScheduleTimeout > maxPermitWait {
		warnings = append(warnings, podgroup.Warning{
			Reason: podgroup.WarningSchedulerLimit, Field: "scheduleTimeout", Message: "the scheduler reserves nodes for 15 minutes at most",
		})
	}
	return warnings, contract.Name("name", group.Name, validation.IsValidLabelValue)
}

// Package volcano is the backend for Volcano (scheduling.volcano.sh/v1beta1).
//
// # Group
//
// A PodGroup has minMember, each role's minTaskMember, minResources, the
// queue, the priority class, the topology and the subgroups. Whether the gang may be
// preempted is a label, on the group and on its pods.
//
// # Pods
//
// Pods get the scheduler name, and annotations with the group's and the role's names.
// Those of a role with subgroups or a topology also get the role's name as a label. Their creation
// is delayed until Volcano has admitted the group to its queue.
//
// # Volcano's own labels and annotations
//
// The queue comes from the annotation scheduling.volcano.sh/queue-name or the label volcano.sh/queue-name. A topology comes from
// volcano.sh/network-topology-mode, with the annotation volcano.sh/network-topology-highest-tier or the label
// volcano.sh/network-topology-highest-tier-allowed. The job's volcano.sh/preemptable holds for the gang, and a template's for its pods.
//
// The job's other annotations under volcano.sh/, and sla-waiting-time, are passed on to the group. So are a template's for
// preemption, revocable zones and disruption budgets. The annotations group-min-member and group-min-resources have no effect, and
// are reported. In [podgroup.ModeSchedulerOnly], pods carry the queue, the preemptibility, and a topology whose level is a number.
//
// # Limits
//
// Volcano has no schedule timeout. It does not gang-schedule pods without requests.
// Topology needs its network-topology-aware plugin, quota keys its resourcequota
// plugin, and subgroups or a tier's name v1.14 or later.
//
// With hierarchical queues, one group in a parent queue stops Volcano for all. The backend deletes
// a group that has waited there for ten seconds with no cause given, and refuses further ones for an hour.
//
// The mode hard can name no tier in a job's own labels. v1.13 reads that as tier 1, and v1.15 as no topology, so it gets a warning.
// A preferred topology has no use for a level. A role with subgroups cannot have a topology of its own.
//
// A field that an older CRD prunes is reported, and is next written when the job changes or gets a new group. If it holds a required
// topology, the gang is refused, and its group reserves room until the job is corrected or released.
package volcano

import (
	"cmp"
	"strings"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/internal/backend/extension"
	"github.com/gangkit/gangkit/internal/backend/store"
	"github.com/gangkit/gangkit/internal/names"
	"github.com/gangkit/gangkit/podgroup"
)

// Name is the backend's name in flags and metrics.
const Name = "volcano"

// taskKey names a pod's role. Its constant is in Volcano's batch API, which would
// be a large import for one string.
const taskKey = "volcano.sh/task-spec"

// Options configure the backend. The zero value suits a stock install.
type Options struct {
	// SchedulerName defaults to "volcano".
	SchedulerName string
	// OmitRoles writes neither roles on pods nor per-role minimums and subgroups
	// on the group. Use it where adding an annotation to a template would restart pods.
	OmitRoles bool
	// QuotaKeys repeats minResources under the keys of a ResourceQuota: pods,
	// count/pods and requests.<resource>. The resourcequota plugin matches only those.
	// No limits.* are derived. The plugin counts only pods that exist, so it can admit two gangs that then split the quota.
	QuotaKeys bool
}

type backend struct {
	*store.Store[v1beta1.PodGroupSpec, v1beta1.PodGroupStatus]
	options Options
	lookups lookups
	bans    bans
}

var _ interface {
	podgroup.Preparer
	podgroup.Explainer
	podgroup.Interpreter
	podgroup.Acknowledger
	podgroup.MemberReader
	podgroup.SettingsDecorator
} = (*backend)(nil)

// New returns the backend, and makes no request. With a nil cluster it can only
// plan, validate and decorate.
func New(cluster podgroup.Cluster, options Options) (podgroup.Backend, error) {
	options.SchedulerName = cmp.Or(options.SchedulerName, "volcano")
	if err := names.Option("SchedulerName", options.SchedulerName); err != nil {
		return nil, err
	}
	features := []podgroup.Feature{
		podgroup.FeatureStorage, podgroup.FeatureUpdate, podgroup.FeatureAdmission,
		podgroup.FeatureMinResources, podgroup.FeatureQuotaKeys, podgroup.FeatureQueue, podgroup.FeaturePriority,
		podgroup.FeatureRequiredTopology, podgroup.FeaturePreferredTopology, podgroup.FeaturePreemptibility,
	}
	if !options.OmitRoles {
		features = append(features, podgroup.FeatureRoleMinimums, podgroup.FeatureSubgroups, podgroup.FeatureSubgroupIndexes, podgroup.FeatureRoleTopology)
	}
	b := &backend{options: options}
	b.Store = store.New(cluster, store.Kind[v1beta1.PodGroupSpec, v1beta1.PodGroupStatus]{
		Description: podgroup.Description{
			Name:                  Name,
			SchedulerName:         options.SchedulerName,
			Features:              features,
			CountsSucceededPods:   true,
			ReservesOnlyAtMinimum: true,
			PreemptionNeeds:       "the actions in Volcano's configuration must include gangpreempt or preempt, which the default lacks",
			Rules: []rbacv1.PolicyRule{
				{APIGroups: []string{v1beta1.GroupName}, Resources: []string{"queues"}, Verbs: []string{"get", "list"}},
				{APIGroups: []string{corev1.GroupName}, Resources: []string{"events"}, Verbs: []string{"list"}},
			},
		},
		Version: v1beta1.SchemeGroupVersion,
		Fields: map[string]podgroup.Feature{
			"minResources":      podgroup.FeatureMinResources,
			"minTaskMember":     podgroup.FeatureRoleMinimums,
			"queue":             podgroup.FeatureQueue,
			"priorityClassName": podgroup.FeaturePriority,
			"networkTopology":   podgroup.FeatureRequiredTopology,
			"subGroupPolicy":    podgroup.FeatureSubgroups,
		},
		SubgroupsField:   "subGroupPolicy",
		AutomaticPrefix:  "podgroup-",
		ExampleFollows:   exampleFollows,
		PreemptibleLabel: v1beta1.PodPreemptable,
		PlaceholderQueue: v1beta1.DefaultQueue,
		Encode:           options.encode,
		Decode:           decode,
		DecodeStatus:     decodeStatus,
		Inspect:          inspect,
		Refusal:          webhookRefusal,
		Deleted:          b.lookups.forget,
	})
	b.lookups = lookups{read: b.read, wake: b.Wake, budget: rate.NewLimiter(readsPerSecond, 4)}
	return b, nil
}

// Customize returns an extension that edits the native spec after gangkit has filled
// it in. edit must give the same result each time.
func Customize(edit func(*v1beta1.PodGroupSpec)) podgroup.Extension { return extension.New(Name, edit) }

// Object returns the native object of a group from Manager.Observe, Get or List.
func Object(group *podgroup.PodGroup) (*v1beta1.PodGroup, error) {
	return store.Object[v1beta1.PodGroup](group, v1beta1.SchemeGroupVersion)
}

func (b *backend) Decorate(template *corev1.PodTemplateSpec, member podgroup.Member) error {
	edits := []decorate.Edit{
		decorate.SchedulerName(b.options.SchedulerName, member.SchedulerPolicy),
		decorate.Annotation(v1beta1.KubeGroupNameAnnotationKey, member.Group.Name),
	}
	var role *podgroup.RoleSpec
	if member.Spec != nil {
		role = member.Spec.Role(member.Role)
	}
	if task := strings.ToLower(member.Role); !b.options.OmitRoles && task != "" && namesTask(role) {
		// Whatever the template says, the task must be the one that minTaskMember names.
		edits = append(edits, decorate.ReplaceAnnotation(taskKey, task))
		if hasPolicy(role) {
			// A subgroup policy selects by labels alone.
			edits = append(edits, decorate.Label(taskKey, task))
		}
	}
	// The actions preempt and reclaim go by the pod alone.
	if spec := member.Spec; spec != nil && spec.Preemptible != nil {
		edits = append(edits, preemptable(*spec.Preemptible))
	}
	return decorate.Apply(template, edits...)
}

func (*backend) ReadMember(pod *corev1.Pod) (group, role string) {
	return pod.Annotations[v1beta1.KubeGroupNameAnnotationKey], cmp.Or(pod.Annotations[taskKey], pod.Labels[taskKey])
}

func hasPolicy(role *podgroup.RoleSpec) bool {
	return role != nil && (role.Subgroup != nil || role.Topology != nil)
}

// namesTask is false for pods that differ. Volcano does not try a node for a pod if it has refused another of the same task.
func namesTask(role *podgroup.RoleSpec) bool { return role == nil || !role.Varied || hasPolicy(role) }

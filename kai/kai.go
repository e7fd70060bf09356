// Package kai is the backend for the KAI Scheduler (scheduling.run.ai/v2alpha2).
//
// # Group
//
// A PodGroup holds the minimum, the queue, the priority class, the preemptibility, the topology, and one
// of KAI's subgroups for each role, with the role's minimum. Listed replicas get one each,
// under a parent that says how many are needed.
//
// It also has a negative stalenessGracePeriod. Without that, KAI evicts a whole gang
// that has been short of a pod for a minute, as when it grows or a replacement has to wait.
// Before v0.17 KAI lacks the field, and a running gang's minimum then never rises above
// its bound pods. The same holds if the job or [Customize] sets a period of its own, and spare replicas
// are then placed pod by pod. Such a gang is still evicted if a replacement waits too long.
//
// # Pods
//
// Pods get the scheduler name, an annotation with the group's name, a label with the
// role's or the replica's, and an annotation that keeps KAI's pod-grouper away. Their creation is never
// delayed: the scheduler looks at a group only through its pods.
//
// KAI v0.17 ties a new pod to a required domain only through bound pods of its own role or replica. So in
// a gang of several roles, a Pod also gets the label gangkit.github.io/group and a pod affinity to it, if its
// siblings have them. A template gets them only for listed replicas, whose level must then be a node label
// and no alias. A level from KAI's own annotations gives a Pod an affinity only if it has a slash, since it may
// be an alias. Replicas whose role has a required topology have an affinity only to each other, so if they lose
// every pod, their replacements can leave the gang's domain.
//
// # KAI's own labels and annotations
//
// These are read from the job and its templates, as the pod-grouper would read them. All but the label
// priorityClassName have the prefix kai.scheduler/.
//
//	Labels       queue, priorityClassName, preemptibility, node-pool
//	Annotations  topology, topology-required-placement, topology-preferred-placement,
//	             preemption-delay, staleness-grace-period
//
// The value semi-preemptible needs v0.18. The label project, and the annotations batch-min-member,
// segment-size and segment-topology-required-placement, have no effect and are reported. In
// [podgroup.ModeSchedulerOnly], pods carry all of the settings but the topology.
//
// # Limits
//
// It needs KAI v0.15 or later, for the annotation that keeps the pod-grouper away. Role names must be DNS labels, and so
// must a subgroup's name with a hyphen and a replica's index. Decorating a pod of a role that the group lacks is an
// error, since KAI would never schedule it. There is no minResources and no schedule timeout, and a Gang's own
// topology needs [Options.Topology].
//
// Before v0.17, KAI never clears a group's refusal, so Manager.Observe without the pods keeps giving the old cause.
//
// Before v0.18, KAI tells groups apart by name alone, and binds parts of both gangs if two
// namespaces have a group of one name. There the backend refuses the second with
// [podgroup.ErrNotOwned], as far as its cache shows the first. Where jobs in different
// namespaces can share a name, put the namespace into the gang's:
//
//	Name: podgroup.GroupName(job.Namespace + "/" + job.Name)
//
// When names meet, one dry-run create in ten minutes tells whether the CRD is from v0.18 or later.
// That version's source has been read, but it has not been run.
package kai

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/internal/backend/extension"
	"github.com/gangkit/gangkit/internal/backend/store"
	"github.com/gangkit/gangkit/internal/names"
	"github.com/gangkit/gangkit/internal/podsize"
	"github.com/gangkit/gangkit/podgroup"
)

// Name is the backend's name in flags and metrics.
const Name = "kai"

const (
	groupAnnotation       = "pod-group-name"
	skipGrouperAnnotation = "kai.scheduler/skip-podgrouper"
	subgroupLabel         = "kai.scheduler/subgroup-name"
	lastStartAnnotation   = "kai.scheduler/last-start-timestamp"
	stalenessField        = "stalenessGracePeriod"
)

var version = schema.GroupVersion{Group: "scheduling.run.ai", Version: "v2alpha2"}

// Options configure the backend. The zero value suits a stock install.
type Options struct {
	// SchedulerName defaults to "kai-scheduler".
	SchedulerName string
	// OmitRoles writes neither roles on pods nor subgroups on the group. Use it where pods
	// that join a group which other code created are decorated without a Result.
	OmitRoles bool
	// DefaultQueue is for a new group whose gang names no queue, since KAI has no
	// fallback. It defaults to "default-queue", which the install creates.
	DefaultQueue string
	// Topology is the name of the KAI Topology object whose levels gangs name. Without it, a job
	// can ask for a topology only in KAI's own annotations, which name that object too. With it, they may name no other.
	Topology string
}

type backend struct {
	*store.Store[PodGroupSpec, PodGroupStatus]
	options Options
}

var _ interface {
	podgroup.Preparer
	podgroup.Interpreter
	podgroup.Acknowledger
	podgroup.MemberReader
	podgroup.SettingsDecorator
} = (*backend)(nil)

// New returns the backend, and makes no request. With a nil cluster it can only
// plan, validate and decorate.
func New(cluster podgroup.Cluster, options Options) (podgroup.Backend, error) {
	options.SchedulerName = cmp.Or(options.SchedulerName, "kai-scheduler")
	err := cmp.Or(names.Option("SchedulerName", options.SchedulerName), names.Option("DefaultQueue", options.DefaultQueue), names.Option("Topology", options.Topology))
	if err != nil {
		return nil, err
	}
	features := []podgroup.Feature{podgroup.FeatureStorage, podgroup.FeatureUpdate, podgroup.FeatureQueue, podgroup.FeaturePriority, podgroup.FeaturePreemptibility}
	if !options.OmitRoles {
		features = append(features, podgroup.FeatureRoleMinimums, podgroup.FeatureSubgroupIndexes)
	}
	if options.Topology != "" {
		features = append(features, podgroup.FeatureRequiredTopology, podgroup.FeaturePreferredTopology)
	}
	if options.Topology != "" && !options.OmitRoles {
		features = append(features, podgroup.FeatureRoleTopology)
	}
	return &backend{options: options, Store: store.New(cluster, store.Kind[PodGroupSpec, PodGroupStatus]{
		Description: podgroup.Description{
			Name: Name, SchedulerName: options.SchedulerName, Features: features,
			PreemptionNeeds: "those must be preemptible, and a gang that is not preemptible itself must be within its queue's quota",
			Rules:           []rbacv1.PolicyRule{{APIGroups: []string{corev1.GroupName}, Resources: []string{"events"}, Verbs: []string{"list"}}},
		},
		Version: version,
		Fields: map[string]podgroup.Feature{
			"subGroups":          podgroup.FeatureRoleMinimums,
			"queue":              podgroup.FeatureQueue,
			"priorityClassName":  podgroup.FeaturePriority,
			"preemptibility":     podgroup.FeaturePreemptibility,
			"topologyConstraint": podgroup.FeatureRequiredTopology,
		},
		DefaultQueue:    cmp.Or(options.DefaultQueue, "default-queue"),
		SubgroupsField:  "subGroups",
		AutomaticPrefix: "pg-",
		NamespacedSince: &PodGroupSpec{MinMember: 1, Preemptibility: semiPreemptible}, // both came in v0.18
		Encode:          options.encode,
		EncodeMetadata:  applyMetadata,
		Decode:          decode,
		DecodeStatus:    decodeStatus,
		Inspect:         inspect,
		Optional:        stalenessField,
	})}, nil
}

// Customize returns an extension that edits the native spec after gangkit has filled
// it in. edit must give the same result each time.
func Customize(edit func(*PodGroupSpec)) podgroup.Extension { return extension.New(Name, edit) }

// Object returns the native object of a group from Manager.Observe, Get or List.
func Object(group *podgroup.PodGroup) (*PodGroup, error) {
	return store.Object[PodGroup](group, version)
}

func (b *backend) Decorate(template *corev1.PodTemplateSpec, member podgroup.Member) error {
	edits := []decorate.Edit{
		decorate.SchedulerName(b.options.SchedulerName, member.SchedulerPolicy),
		decorate.Annotation(groupAnnotation, member.Group.Name),
		decorate.Annotation(skipGrouperAnnotation, "true"),
	}
	// KAI never schedules a pod that names a subgroup which its group lacks.
	if spec := member.Spec; !b.options.OmitRoles && member.Role != "" && (spec == nil || !spec.Adopted) {
		name, err := subgroupOf(template, member)
		if err != nil {
			return err
		}
		edits = append(edits, decorate.Label(subgroupLabel, name))
	}
	err := decorate.Apply(template, edits...)
	if err == nil {
		keepInDomain(template, member)
	}
	return err
}

// subgroupOf returns the name of a pod's role or, if that lists its replicas, of its replica.
func subgroupOf(template *corev1.PodTemplateSpec, member podgroup.Member) (string, error) {
	if member.Spec == nil || len(member.Spec.Roles) == 0 || template == nil {
		return strings.ToLower(member.Role), nil
	}
	lacks := func(at *field.Path, value, what string) (string, error) {
		return "", contract.Invalid(field.Invalid(at, value, "pod group "+member.Group.Name+" has no such "+what+", so KAI would never schedule the pod"))
	}
	switch role := member.Spec.Role(member.Role); {
	case role == nil:
		return lacks(field.NewPath("role"), member.Role, "role")
	case !listsReplicas(*role):
		return strings.ToLower(member.Role), nil
	case !slices.Contains(role.SubgroupIndexes, template.Labels[role.Subgroup.IndexLabel]):
		return lacks(field.NewPath("metadata", "labels").Key(role.Subgroup.IndexLabel), template.Labels[role.Subgroup.IndexLabel], "replica")
	default:
		return replicaName(cmp.Or(role.Subgroup.Name, role.Name), template.Labels[role.Subgroup.IndexLabel]), nil
	}
}

func (*backend) ReadMember(pod *corev1.Pod) (group, role string) {
	return pod.Annotations[groupAnnotation], pod.Labels[subgroupLabel]
}

func (b *backend) Prepare(group *podgroup.PodGroup) ([]podgroup.Warning, error) {
	spec := &group.Spec
	if spec.Topology != nil && spec.Topology.Level == "" {
		return nil, contract.Invalid(field.Required(field.NewPath("topology", "level"), "KAI needs a level to prefer"))
	}
	for i, role := range spec.Roles {
		if (role.Topology != nil && role.Topology.Level == "") || (role.Subgroup != nil && role.Subgroup.Topology != nil && role.Subgroup.Topology.Level == "") {
			return nil, contract.Invalid(field.Required(field.NewPath("roles").Index(i).Child("topology", "level"), "KAI needs a level to prefer"))
		}
	}
	return warnOfPodLevelRequests(spec.Roles), cmp.Or(contract.RolesAreDNSLabels(spec.Roles), b.checkReplicaNames(spec), contract.Name("queue", spec.Queue, validation.IsDNS1123Subdomain))
}

func warnOfPodLevelRequests(roles []podgroup.RoleSpec) (warnings []podgroup.Warning) {
	for i, role := range roles {
		if role.Replicas > 0 && role.Template != nil && podsize.ExceedsContainers(&role.Template.Spec) {
			warnings = append(warnings, podgroup.Warning{
				Reason: podgroup.WarningSchedulerLimit, Field: fmt.Sprintf("roles[%d].template.spec.resources", i),
				Message: "before v0.19 KAI counts only what the containers request, and can bind these pods to nodes that then reject them",
			})
		}
	}
	return warnings
}

func (b *backend) checkReplicaNames(spec *podgroup.Spec) error {
	if !slices.ContainsFunc(spec.Roles, listsReplicas) {
		return nil
	}
	seen := map[string]bool{}
	for _, subgroup := range b.options.encode(spec).SubGroups {
		if seen[subgroup.Name] || len(names.Problems(subgroup.Name, validation.IsDNS1123Label)) > 0 {
			return contract.Invalid(field.Invalid(field.NewPath("roles[*]", "subgroupIndexes"), subgroup.Name,
				"on KAI, a subgroup's name with a hyphen and an index must be a DNS label that no other replica or role has"))
		}
		seen[subgroup.Name] = true
	}
	return nil
}

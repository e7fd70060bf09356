package podgroup

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A Gang is what a job wants. Only Roles is required. The Manager never changes
// a Gang or anything that it points to.
//
// The scheduler's own labels and annotations can give a queue, priority class, preemptibility,
// topology or run id that the Gang leaves out. They are read from the owner, and then from the templates.
// A stored PodGroup keeps what it got from them until its run ends, even if they change or go.
type Gang struct {
	// Mode opts one job out of gang scheduling.
	Mode Mode
	// Suspended and Finished delay pod creation. The PodGroup is deleted once all of its pods
	// have finished or are gone. The operator must delete the pods itself. A finished job reserves nothing
	// more meanwhile, and a suspended one keeps its reservation until its pods have had their grace period or, with [CountsOf], are gone.
	Suspended, Finished bool
	// Name is the group's name, used as given. The default is [GroupName] of the
	// owner's name. An owner with several groups gives each its own name.
	Name string
	// Run tells one life of the job's pods from the next, and can be any text, such as a count of
	// submissions. Each run gets a group of its own, whose name starts like Name, and is admitted
	// anew. The pods of an earlier run no longer count, and its group is deleted once they are gone. A group
	// that is stored from before Run was set keeps its name until Run changes. So the first run needs a text too, or the
	// second would take its group over. The text that is passed is taken for the newest run, so never pass an earlier one again.
	// [Manager.Follow] ignores Run.
	Run string
	// Roles lists the job's kinds of pod, the most important first. The limit is 1,000.
	Roles []Role

	// MinMember is how many pods must start together. The default is the sum of
	// the roles' minimums. When set, it takes the roles' explicit minimums first,
	// then pods in the order of Roles. A gang with any pod needs at least one, so
	// zero counts as one.
	MinMember *int32
	// OmitRoleMinimums lets any pods make up the minimum of a new group, whatever their roles. Use
	// it where another object resizes the roles. It has no effect on a backend that stores no group.
	// No role may then have a Subgroup or a Topology.
	OmitRoleMinimums bool
	// MinResources is the capacity that must be free before the scheduler places any
	// pod. When nil, it is the sum of the requests of the pods that make up the minimum.
	// A given value is for the whole gang, so it is dropped once fewer pods are needed. An empty list leaves the field out.
	// Quota keys, such as requests.cpu, need [FeatureQuotaKeys]: on coscheduling they would block the gang for ever.
	MinResources corev1.ResourceList
	// OmitResources leaves minResources out of the PodGroup. A gang that does not fit then
	// still gets pending pods, which a node autoscaler can react to. It can also preempt.
	OmitResources bool

	// Queue is the scheduler's queue. When empty, a stored group keeps its queue.
	// If a webhook replaces the queue or the priority class, its value is kept until the job names another. Except for
	// Volcano's queue "default", that is learnt from the reply to the create, so if the reply is lost, the job's own is written again.
	Queue string
	// PriorityClassName is the priority of the group as a whole. Coscheduling and YuniKorn have
	// none, so there set it on the templates.
	// A template's class may differ from it, except on the native backend, and still ranks that role's pods. Only a role with
	// pods in the minimum gives its class to a gang that names none, since a quota on a class limits only pods.
	PriorityClassName string
	// Preemptible says whether the scheduler may evict the gang for another. Nil means the
	// scheduler's default.
	Preemptible *bool
	// DisruptionMode says whether a preemption takes single pods or the whole gang.
	DisruptionMode DisruptionMode
	// ScheduleTimeout is how long the scheduler reserves nodes for a partly placed
	// gang, rounded up to seconds. Zero means the scheduler's default. Coscheduling
	// then tries again, but YuniKorn fails the pods.
	ScheduleTimeout time.Duration
	// Recovery says when a stalled gang gives way. By default it never does.
	Recovery Recovery
	// Topology keeps all of the pods close together.
	Topology *Topology
	// RunID is YuniKorn's application id. Backends that store a PodGroup ignore it.
	// It must be a label value that no other gang in the cluster has. The default is the owner's
	// UID, joined with Name if that is set. Given [PodsOf], Reconcile keeps the id of the
	// live pods, and adds the owner's generation for a new run.
	RunID string

	// Labels and Annotations are put on the group, not on its pods. With inherited
	// ones they may take 128 KiB. The prefix gangkit.github.io/ is reserved.
	Labels, Annotations map[string]string
	// InheritAnnotations also copies the owner's annotations to the group, except
	// for those of kubectl and gangkit.
	InheritAnnotations bool
	// Extensions set native fields that this model lacks. Each backend's package
	// makes them with Customize, and each backend ignores those of the others.
	Extensions []Extension
}

// A Role is a set of identical pods.
type Role struct {
	// Name must be a label value. Case is ignored: schedulers get it in lower case.
	Name string
	// Replicas is the number of pods that run at once.
	Replicas int32
	// MinMember is how many of them the gang cannot start without. Nil means all, unless
	// [Gang.MinMember] is set.
	MinMember *int32
	// Remaining is for a role that starts a new pod when one succeeds, like a Job with more
	// completions than parallelism. It is the completions still to run, the live pods
	// included. Each wave of pods is then a gang, and the last may be smaller.
	// Without it, a second wave is known only from its pods, and some may bind before the minimum has risen again.
	Remaining *int32

	// Template is what one pod is sized from. The size is what the scheduler will count once a 1.37 API server has
	// defaulted the pod:
	//
	//  1. A container's limit stands in for a missing request.
	//  2. With [Options.Lookups], LimitRange defaults fill what is still missing. If two disagree, the larger is taken.
	//  3. Containers, sidecars and init containers add up as in k8s.io/component-helpers/resource.
	//  4. Pod-level requests replace that sum. A pod-level limit stands in for a missing one, but for CPU and
	//     memory only if no container asks for the resource.
	//  5. The template's overhead is added or, with Options.Lookups, that of its RuntimeClass.
	//
	// Before 1.37 the server applied pod-level limits ahead of the LimitRange, so a pod with such a limit and a bare
	// container can be larger than is counted. Memory must be below 8Ei, where schedulers overflow, and any other
	// resource below 9.2e15.
	Template *corev1.PodTemplateSpec
	// PodResources are the requests of one pod. Resource by resource, they win
	// over the template's. A role with no template needs them, if only as an empty list.
	PodResources corev1.ResourceList
	// ExtraResources are added to each pod's requests, as for a sidecar that a webhook injects.
	ExtraResources corev1.ResourceList

	// Varied is for pods that can need different nodes although they share a template, as when each has
	// a volume of its own. Volcano then is not told their role, since it would take them to be alike.
	Varied bool

	// The next three are for pods that cannot be created at the start. The group keeps room for them
	// meanwhile, and a backend that cannot do so warns of that.

	// After has what must happen before the role's pods are created. From then on they are in the
	// minimum. No room is kept for them while they wait for a completion.
	After []Dependency
	// Deferred is how many of the role's pods cannot be created yet, where After cannot say so: they may
	// wait for a pod of their own role. The others are in the minimum. Pass zero, and not nil, once all can be.
	Deferred *int32
	// Late is for pods that are created at some time after the others run, and may come and go. They never
	// join the minimum. The gang is not scheduled while some wait for a node, and fewer than MinMember have one.
	// If every pod is late, the minimum is one.
	// One that has succeeded keeps its room. A gang that lists its replicas can have late roles, and no other stages.
	Late bool

	// Topology keeps all of the role's pods close together.
	Topology *Topology
	// Subgroup splits the role into replicas: sets of pods that are only useful whole.
	Subgroup *Subgroup
	// SubgroupIndexes lists the replicas by their value of Subgroup.IndexLabel, the most
	// important first. The limit is 1,000 over all roles. A backend with
	// [FeatureSubgroupIndexes] keeps them in one PodGroup. On coscheduling and kube-scheduler
	// the gang is split into several. Without the list, subgroups need [FeatureSubgroups].
	// A pod needs its index label before it is decorated, which [Result.NewSubgroupPod] sees to.
	//
	// The gang is scheduled while enough whole replicas are bound. It cannot have [Gang.MinMember], and a listed role cannot
	// be late. Adding the list to a role of a stored group only gives a warning, and removing it is refused.
	//
	// In a split gang, the first replicas share the gang's own group with the other roles, and each spare has a group that
	// is stored once the minimum is bound. Spares need [PodsOf], and are refused in [Manager.Follow]. At the start, a spare does
	// not stand in for a replica of the minimum. A replica stays in the group that its live pods name, so after the minimum
	// is lowered, those left over are placed pod by pod, and after it is raised, a former spare starts on its own. Both get a
	// warning. A new run is delayed until the last one's spare groups are gone. With a spare, no topology can be required.
	SubgroupIndexes []string
}

// A Dependency is met once all the pods of a role have reached a milestone, or have succeeded.
type Dependency struct {
	Role  string
	Until Milestone
}

// A Milestone is a point in a pod's life.
type Milestone string

// The values of [Dependency.Until].
const (
	UntilReady    Milestone = "Ready"
	UntilComplete Milestone = "Complete"
)

// A Subgroup describes a replica that spans several pods.
type Subgroup struct {
	// Name joins roles, such as a leader and its workers. Roles with one Name form each replica
	// together, and each adds its Size. They must agree in all else, and need SubgroupIndexes.
	Name string
	// Size is the number of the role's pods in one subgroup. The role's Replicas and
	// MinMember must be multiples of it.
	Size int32
	// IndexLabel is the key of a pod label, set by the operator, whose value is
	// the same within a subgroup and differs between subgroups.
	IndexLabel string
	// Topology keeps the pods of each subgroup close together.
	Topology *Topology
}

// A Topology asks for pods to be placed within one network domain.
type Topology struct {
	// Level is the scheduler's name for the widest domain allowed: a tier's name
	// or number on Volcano, a node label's key elsewhere. See also [Options.TopologyLevels].
	Level string
	// Required makes the gang wait rather than spread further. It needs a Level,
	// and is never dropped.
	Required bool
}

// A DisruptionMode says how a gang is preempted. The zero value is the scheduler's default.
type DisruptionMode string

const (
	// DisruptSingle lets the scheduler evict some pods and leave the others.
	DisruptSingle DisruptionMode = "Single"
	// DisruptAll makes the scheduler evict all of the pods or none.
	DisruptAll DisruptionMode = "All"
)

// A Mode turns gang scheduling on or off for one job.
type Mode string

const (
	// ModeGang keeps a group and ties the pods to it.
	ModeGang Mode = ""
	// ModeSchedulerOnly gives pods the backend's scheduler name and the settings that a pod can
	// carry, such as a queue, and no group. Other settings are reported, as in ModeOff.
	ModeSchedulerOnly Mode = "SchedulerOnly"
	// ModeOff leaves pods as they are.
	ModeOff Mode = "Off"
)

// An Extension carries settings for one backend.
type Extension interface {
	// BackendName is the [Description.Name] of the backend that it is meant for.
	BackendName() string
}

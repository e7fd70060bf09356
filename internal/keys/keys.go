// Package keys names what gangkit itself writes on a group or a pod. Clusters store these,
// so they can never change.
package keys

const (
	// Prefix starts every key, and is refused in a gang's own labels and annotations.
	Prefix = "gangkit.github.io/"
	// Owned is the annotation that records which fields of a group are gangkit's.
	Owned = Prefix + "owned"
	// OwnedPath is the path of that annotation, in a warning that it is not kept.
	OwnedPath = "metadata.annotations[" + Owned + "]"
	// NudgedAt is the annotation that is rewritten to make a scheduler look again.
	NudgedAt = Prefix + "nudged-at"
	// Group is the label of a pod that its siblings have an affinity to.
	Group = Prefix + "group"
	// Gang is the label that opts a workload or a pod in, with the value "true". It also names the
	// scheduling gate that holds a pod until its group is right.
	Gang = Prefix + "gang"
	// Workload is the annotation of a pod or a template that has the kind and name of its workload.
	Workload = Prefix + "workload"
	// Run is the annotation of a group that says which run of which owner it is for.
	Run = Prefix + "run"
	// Recovery is the annotation of a group that says whether its gang was whole, is stalled or has given way.
	Recovery = Prefix + "recovery"
	// HeldBack is the annotation of a pod that was created while its gang gave way or backed off.
	HeldBack = Prefix + "held-back"
	// GivingWay is the annotation of a Job or a JobSet that the controller has suspended in order to end its pods.
	GivingWay = Prefix + "giving-way"
	// RetriedAt is the annotation that is rewritten to make a Job or a StatefulSet try again to create its pods.
	RetriedAt = Prefix + "retried-at"
	// Settings is the annotation of a pod that has the inherited settings of its group.
	Settings = Prefix + "settings"
)

package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// A Verdict is one of three answers.
type Verdict string

const (
	// Never means that the gang would not fit if every other pod ended. The gang, the nodes or a limit must change.
	Never Verdict = "Never"
	// NotNow means that the gang does not fit beside the pods that run now, or on the nodes that take pods now.
	NotNow Verdict = "NotNow"
	// MayFit means that nothing was found against the gang.
	MayFit Verdict = "MayFit"
)

// A Report is the answer of [Cluster.Check], with the numbers behind it.
type Report struct {
	Verdict Verdict `json:"verdict"`
	// Cause is the main obstacle, and Advice what to do about it. Each is one sentence, and empty with MayFit.
	Cause  string `json:"cause,omitempty"`
	Advice string `json:"advice,omitempty"`

	Roles  []Role  `json:"roles,omitempty"`
	Limits []Limit `json:"limits,omitempty"`
	// NotConsidered names what could make a scheduler decide otherwise.
	NotConsidered []string `json:"notConsidered"`
}

// A Role is what one kind of pod needs, against what is free.
type Role struct {
	Name string `json:"name"`
	// Needed is how many more of its pods must be bound, whatever the other roles get.
	Needed int64 `json:"needed"`
	// Fit is how many of them the nodes have room for now, if no other role took any. It is at most the role's unbound pods.
	Fit       int64      `json:"fit"`
	Resources []Resource `json:"resources,omitempty"`
	// RuledOut counts each node that can take none of its pods once, under the first cause.
	RuledOut []RuledOut `json:"ruledOut,omitempty"`
}

// A Resource is one of a role's requests. Its free amounts are on the nodes that the role's pods may use.
type Resource struct {
	Name        corev1.ResourceName `json:"name"`
	PerPod      resource.Quantity   `json:"perPod"`
	Needed      resource.Quantity   `json:"needed"`
	Free        resource.Quantity   `json:"free"`
	LargestFree resource.Quantity   `json:"largestFree"`
}

// RuledOut is the nodes that a role cannot use for one reason.
type RuledOut struct {
	// Reason follows "3 nodes", as in "with the taint dedicated=inference:NoSchedule".
	Reason string `json:"reason"`
	Nodes  int    `json:"nodes"`
	// Examples are the first three names.
	Examples []string `json:"examples"`
}

// A Limit is one resource of a queue or a quota that the gang asks for.
type Limit struct {
	// Kind is "Queue" or "ResourceQuota".
	Kind     string              `json:"kind"`
	Name     string              `json:"name"`
	Resource corev1.ResourceName `json:"resource"`
	// Needed is what the gang has yet to take.
	Needed resource.Quantity `json:"needed"`
	Used   resource.Quantity `json:"used"`
	Hard   resource.Quantity `json:"hard"`
}

// conclude keeps the first of the gravest findings.
func (r *Report) conclude(verdict Verdict, cause, advice string) {
	if r.Verdict == MayFit || (r.Verdict == NotNow && verdict == Never) {
		r.Verdict, r.Cause, r.Advice = verdict, cause, advice
	}
}

func (r *Report) skip(what string) {
	if !slices.Contains(r.NotConsidered, what) {
		r.NotConsidered = append(r.NotConsidered, what)
	}
}

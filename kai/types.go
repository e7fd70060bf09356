package kai

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PodGroup is the part of scheduling.run.ai/v2alpha2 PodGroup that an operator can
// use. KAI's own type is in a module that requires all of Kubernetes.
type PodGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              PodGroupSpec   `json:"spec"`
	Status            PodGroupStatus `json:"status"`
}

// PodGroupSpec is mutable throughout.
type PodGroupSpec struct {
	// MinMember is ignored by the scheduler when there are SubGroups.
	MinMember          int32               `json:"minMember,omitempty"`
	Queue              string              `json:"queue,omitempty"`
	PriorityClassName  string              `json:"priorityClassName,omitempty"`
	SubGroups          []SubGroup          `json:"subGroups,omitempty"`
	TopologyConstraint *TopologyConstraint `json:"topologyConstraint,omitempty"`
	// Preemptibility is "preemptible", "non-preemptible" or, from v0.18, "semi-preemptible". By default it follows the priority.
	Preemptibility       string           `json:"preemptibility,omitempty"`
	MarkUnschedulable    *bool            `json:"markUnschedulable,omitempty"`
	SchedulingBackoff    *int32           `json:"schedulingBackoff,omitempty"`
	PreemptionDelay      *metav1.Duration `json:"preemptionDelay,omitempty"`
	StalenessGracePeriod *metav1.Duration `json:"stalenessGracePeriod,omitempty"`
}

// A SubGroup is the pods of one role or of one replica, or else the parent of a kind of replica.
type SubGroup struct {
	Name   string `json:"name"`
	Parent string `json:"parent,omitempty"`
	// MinSubGroup is for a parent, and MinMember for the others.
	MinSubGroup        *int32              `json:"minSubGroup,omitempty"`
	MinMember          *int32              `json:"minMember,omitempty"`
	TopologyConstraint *TopologyConstraint `json:"topologyConstraint,omitempty"`
}

// A TopologyConstraint names levels of a KAI Topology object by their node labels.
type TopologyConstraint struct {
	Topology               string `json:"topology,omitempty"`
	RequiredTopologyLevel  string `json:"requiredTopologyLevel,omitempty"`
	PreferredTopologyLevel string `json:"preferredTopologyLevel,omitempty"`
}

// PodGroupStatus is written by the scheduler, which reports only failure.
type PodGroupStatus struct {
	SchedulingConditions []SchedulingCondition `json:"schedulingConditions,omitempty"`
}

// A SchedulingCondition is the outcome of the last attempt on one node pool.
type SchedulingCondition struct {
	Type     string                 `json:"type,omitempty"`
	Status   corev1.ConditionStatus `json:"status,omitempty"`
	NodePool string                 `json:"nodePool,omitempty"`
	Message  string                 `json:"message,omitempty"`
	Reasons  []UnschedulableReason  `json:"reasons,omitempty"`
}

// An UnschedulableReason is one cause of a failed attempt.
type UnschedulableReason struct {
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

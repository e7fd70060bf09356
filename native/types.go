package native

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// PodGroup is the part of scheduling.k8s.io/v1beta1 PodGroup that an operator can
// use. The upstream type is in k8s.io/api v0.37, above this library's floor.
type PodGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              PodGroupSpec   `json:"spec"`
	Status            PodGroupStatus `json:"status"`
}

// PodGroupSpec is immutable, but for the minimum.
type PodGroupSpec struct {
	SchedulingPolicy      SchedulingPolicy       `json:"schedulingPolicy"`
	SchedulingConstraints *SchedulingConstraints `json:"schedulingConstraints,omitempty"`
	PriorityClassName     string                 `json:"priorityClassName,omitempty"`
	DisruptionMode        *DisruptionMode        `json:"disruptionMode,omitempty"`
	ResourceClaims        []ResourceClaim        `json:"resourceClaims,omitempty"`
	WorkloadRef           *WorkloadReference     `json:"workloadRef,omitempty"`
}

// SchedulingPolicy makes the group a gang.
type SchedulingPolicy struct {
	// Gang is nil on a group that other code gave another policy.
	Gang *GangPolicy `json:"gang,omitempty"`
}

// GangPolicy holds the minimum.
type GangPolicy struct {
	MinCount int32 `json:"minCount"`
}

// SchedulingConstraints needs the TopologyAwareWorkloadScheduling gate.
type SchedulingConstraints struct {
	Topology []TopologyConstraint `json:"topology,omitempty"`
}

// A TopologyConstraint keeps the pods on nodes that share one value of a label.
type TopologyConstraint struct {
	Key string `json:"key"`
}

// DisruptionMode says whether pods are preempted singly or all together. Set one field.
type DisruptionMode struct {
	Single *struct{} `json:"single,omitempty"`
	All    *struct{} `json:"all,omitempty"`
}

// A ResourceClaim is shared by the group's pods. It needs the
// DRAWorkloadResourceClaims gate.
type ResourceClaim struct {
	Name                      string `json:"name"`
	ResourceClaimName         string `json:"resourceClaimName,omitempty"`
	ResourceClaimTemplateName string `json:"resourceClaimTemplateName,omitempty"`
}

// A WorkloadReference names the Workload template that the group was made from.
type WorkloadReference struct {
	WorkloadName string `json:"workloadName"`
	TemplateName string `json:"templateName"`
}

// PodGroupStatus is written by kube-scheduler.
type PodGroupStatus struct {
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

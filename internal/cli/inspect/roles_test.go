package inspect

import (
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/fit"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

// A scheduler would bind each of these on a node of 8 CPUs.
func TestGangThatFitsIsNotRefusedOnAGuess(t *testing.T) {
	type pod struct{ role, cpu, node string }
	workers := func(minimum int32) []podgroup.RoleSpec {
		return []podgroup.RoleSpec{{Name: "worker", Replicas: minimum, MinMember: minimum}}
	}
	for name, c := range map[string]struct {
		stored  podgroup.Spec
		planned []podgroup.RoleSpec
		pods    []pod
	}{
		"a role's minimum is above the gang's": {
			stored: podgroup.Spec{MinMember: 1, Roles: workers(2)}, pods: []pod{{"worker", "8", ""}, {"worker", "8", ""}},
		},
		"the bound pods have been resized": {
			stored: podgroup.Spec{MinMember: 3, Roles: workers(3)}, planned: workers(3), pods: []pod{{"worker", "4", ""}, {"worker", "2", "node"}, {"worker", "2", "node"}},
		},
		"a role has a capital letter":     {stored: podgroup.Spec{MinMember: 2}, pods: []pod{{"Worker", "4", "node"}, {"Worker", "4", ""}}},
		"only a large head exists so far": {stored: podgroup.Spec{MinMember: 3}, pods: []pod{{"head", "6", ""}}},
	} {
		backend, known := fake.New(fake.Options{}), shapes{}
		var cluster fit.Cluster
		node := &corev1.Node{Status: corev1.NodeStatus{Allocatable: testjob.Amounts("cpu", "8", "pods", "110")}}
		node.Name = "node"
		cluster.AddNode(node)
		var pods []*corev1.Pod
		for _, each := range c.pods {
			pod := &corev1.Pod{Spec: testjob.Template("cpu", each.cpu).Spec}
			pod.Annotations, pod.Spec.NodeName = map[string]string{fake.RoleAnnotation: each.role}, each.node
			cluster.AddPod(pod)
			pods = append(pods, known.slim(pod))
		}
		q := questionOf(&scheduler{Backend: backend, MemberReader: backend}, &podgroup.PodGroup{Spec: c.stored}, &podgroup.Spec{Roles: c.planned}, pods)
		if report := cluster.Check(q.Request); report.Verdict != fit.MayFit {
			t.Errorf("%s: got %s: %s", name, report.Verdict, report.Cause)
		}
	}
}

func TestVolcanoQueueHasNoLimitOnPods(t *testing.T) {
	object := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"capability": map[string]any{"pods": "4", "cpu": "8"}}}}
	if limit := decodeVolcanoQueue(object).Hard; len(limit) != 1 || limit.Cpu().Value() != 8 {
		t.Errorf("got %v", limit)
	}
}

func TestGuessedRoleIsNamedAfterAllOfItsPods(t *testing.T) {
	backend, known := fake.New(fake.Options{}), shapes{}
	var pods []*corev1.Pod
	for name, cpu := range map[string]string{"sim-coordinator-0": "1", "sim-worker-0": "1", "sim-worker-1": "1", "sim-store-0": "2", "sim-store-1": "2"} {
		pod := &corev1.Pod{Spec: testjob.Template("cpu", cpu).Spec}
		pod.Name = name
		pods = append(pods, known.slim(pod))
	}
	q := questionOf(&scheduler{Backend: backend, MemberReader: backend}, &podgroup.PodGroup{Spec: podgroup.Spec{MinMember: 5}}, nil, pods)
	got := map[string]int32{}
	for _, role := range q.Group.Spec.Roles {
		got[role.Name] = q.Pods[role.Name].Live
	}
	if want := map[string]int32{"sim-*": 3, "sim-store": 2}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

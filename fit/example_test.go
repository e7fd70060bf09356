package fit_test

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/fit"
	"github.com/gangkit/gangkit/podgroup"
)

func Example() {
	gpus := func(count string) corev1.ResourceList {
		return corev1.ResourceList{"nvidia.com/gpu": resource.MustParse(count), corev1.ResourcePods: resource.MustParse("110")}
	}
	var cluster fit.Cluster
	for name, count := range map[string]string{"a": "8", "b": "6", "c": "6"} {
		cluster.AddNode(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{Allocatable: gpus(count)}})
	}
	// An operator takes the group from Manager.Plan.
	group := &podgroup.PodGroup{Spec: podgroup.Spec{MinMember: 2, Roles: []podgroup.RoleSpec{{Name: "worker", Replicas: 2, PodResources: gpus("8")}}}}

	report := cluster.Check(fit.Request{Group: group})
	fmt.Println(report.Verdict)
	fmt.Println(report.Cause)
	// Output:
	// Never
	// Only 1 of 2 worker pods fits, even on empty nodes: each needs 8 nvidia.com/gpu on one node, and although the nodes have 20 in all, only 1 of them can take a pod.
}

package fit

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// A Cluster is the nodes, and what the pods on them have taken. It keeps only sums of the pods, so
// its size depends on the nodes alone. The zero value is empty. Nodes and pods may be added in any
// order, each once, and not concurrently.
type Cluster struct {
	nodes  []*node
	byName map[string]*node
	// requests is reused from pod to pod.
	requests corev1.ResourceList
}

type node struct {
	// object has what selectors and tolerations are matched against.
	object            *corev1.Node
	allocatable, used amounts
}

// AddNode adds a node. It shares the node's labels and taints, which must not change afterwards.
func (c *Cluster) AddNode(object *corev1.Node) {
	n := c.named(object.Name)
	if n.object == nil {
		c.nodes = append(c.nodes, n)
	}
	n.allocatable = amountsOf(object.Status.Allocatable)
	n.object = &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: object.Name, Labels: object.Labels},
		Spec:       corev1.NodeSpec{Taints: object.Spec.Taints, Unschedulable: object.Spec.Unschedulable},
	}
}

// AddPod counts a pod of any namespace against its node, unless it is unbound or has finished.
func (c *Cluster) AddPod(pod *corev1.Pod) {
	if pod.Spec.NodeName == "" || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return
	}
	used := c.named(pod.Spec.NodeName).used
	used[corev1.ResourcePods]++
	// Only a pod that is being resized holds something else than its spec says, and asking costs time.
	resizing := false
	for i := range pod.Status.Conditions {
		kind := pod.Status.Conditions[i].Type
		resizing = resizing || kind == corev1.PodResizePending || kind == corev1.PodResizeInProgress
	}
	c.requests = resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{Reuse: c.requests, UseStatusResources: resizing})
	for name, quantity := range c.requests {
		used[name] = plus(used[name], amountOf(name, quantity))
	}
}

func (c *Cluster) named(name string) *node {
	if c.byName == nil {
		c.byName = map[string]*node{}
	}
	if c.byName[name] == nil {
		c.byName[name] = &node{used: amounts{}}
	}
	return c.byName[name]
}

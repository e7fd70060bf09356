package localcluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/testing/kubelet"
)

// AddNode adds a ready node that is roomy, except for what capacity sets.
func (c *Cluster) AddNode(ctx context.Context, name string, labels map[string]string, capacity corev1.ResourceList) error {
	offered := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("1000"),
		corev1.ResourceMemory: resource.MustParse("10Ti"),
		corev1.ResourcePods:   resource.MustParse("1000"),
	}
	maps.Copy(offered, capacity)
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status: corev1.NodeStatus{
			Capacity:    offered,
			Allocatable: offered,
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
	if c.options.Kubelet {
		node.Status.NodeInfo.KubeletVersion = "stand-in"
	}
	maps.Copy(node.Labels, labels)
	return c.Client.Create(ctx, node)
}

// KillNode does what Kubernetes does at once when a node stops answering. The node's pods then keep
// their phase, and a deleted one stays Terminating until it is deleted by force.
func (c *Cluster) KillNode(ctx context.Context, name string) error {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	taint := fmt.Appendf(nil, `{"spec":{"taints":[{"key":%q,"effect":"NoSchedule"}]}}`, corev1.TaintNodeUnreachable)
	if err := c.Client.Patch(ctx, node, client.RawPatch(types.MergePatchType, taint)); err != nil {
		return err
	}
	if err := c.Client.Status().Patch(ctx, node, readyPatch(corev1.ConditionUnknown)); err != nil {
		return err
	}
	// A round of the stand-in that has begun must not undo what follows.
	c.kubeletRound.Lock()
	defer c.kubeletRound.Unlock()
	c.deadNodes = append(c.deadNodes, name)
	var pods corev1.PodList
	if err := c.Client.List(ctx, &pods, client.MatchingFields{"spec.nodeName": name}); err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if err := c.Client.Status().Patch(ctx, &pod, readyPatch(corev1.ConditionFalse)); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func readyPatch(status corev1.ConditionStatus) client.Patch {
	return client.RawPatch(types.StrategicMergePatchType, fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","status":%q}]}}`, status))
}

// startKubelet serves every live node until Stop.
func (c *Cluster) startKubelet(ctx context.Context) error {
	pods, err := cache.New(c.Config, cache.Options{})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running wait.Group
	c.stopKubelet = func() { cancel(); running.Wait() }
	report := func(err error) {
		if err != nil && ctx.Err() == nil {
			fmt.Fprintln(c.options.Log, "kubelet:", err)
		}
	}
	running.Start(func() { report(pods.Start(ctx)) })
	pods.WaitForCacheSync(ctx)
	running.Start(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			c.kubeletRound.Lock()
			defer c.kubeletRound.Unlock()
			var list corev1.PodList
			report(pods.List(ctx, &list, client.UnsafeDisableDeepCopy))
			served := slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return slices.Contains(c.deadNodes, pod.Spec.NodeName) })
			report(kubelet.Sync(ctx, c.Client, served))
		}, 200*time.Millisecond)
	})
	return nil
}

// SetPodPhase does a kubelet's part. A running pod is also ready.
func (c *Cluster) SetPodPhase(ctx context.Context, pod *corev1.Pod, phase corev1.PodPhase) error {
	ready := corev1.ConditionFalse
	if phase == corev1.PodRunning {
		ready = corev1.ConditionTrue
	}
	patch := fmt.Appendf(nil, `{"status":{"phase":%q,"conditions":[{"type":"Ready","status":%q}]}}`, phase, ready)
	return c.Client.Status().Patch(ctx, pod, client.RawPatch(types.StrategicMergePatchType, patch))
}

// FinishTerminatingPods does a kubelet's part for the pods that are being deleted.
func (c *Cluster) FinishTerminatingPods(ctx context.Context, namespace string) error {
	var pods corev1.PodList
	if err := c.Client.List(ctx, &pods, client.InNamespace(namespace)); err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil {
			continue
		}
		if err := c.Client.Delete(ctx, &pod, client.GracePeriodSeconds(0)); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

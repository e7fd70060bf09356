package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/examples/operator/controller"
	"github.com/gangkit/gangkit/podgroup"
)

// A scene is the cluster at one moment.
type scene struct {
	nodes      []corev1.Node
	pods       []corev1.Pod
	groups     []*podgroup.PodGroup
	conditions []metav1.Condition
}

// watch prints each new scene until done says that it is the one awaited.
func (d *demo) watch(ctx context.Context, awaited string, done func(scene) (bool, error)) error {
	err := wait.PollUntilContextTimeout(ctx, 400*time.Millisecond, 90*time.Second, false, func(ctx context.Context) (bool, error) {
		s, err := d.look(ctx)
		if err = errors.Join(err, d.cluster.Err()); err != nil {
			return false, err
		}
		if text := s.String(); text != d.shown {
			d.shown = text
			fmt.Printf("\n%s", text)
		}
		return done(s)
	})
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", awaited, err)
	}
	return nil
}

func (d *demo) look(ctx context.Context) (scene, error) {
	var nodes corev1.NodeList
	var pods corev1.PodList
	job := d.job.Object.DeepCopy()
	groups, err := d.backend.List(ctx, podgroup.ListRequest{Namespace: job.GetNamespace()})
	err = errors.Join(err,
		d.cluster.Client.Get(ctx, client.ObjectKeyFromObject(job), job),
		d.cluster.Client.List(ctx, &nodes),
		d.cluster.Client.List(ctx, &pods, client.InNamespace(job.GetNamespace())))
	return scene{nodes: nodes.Items, pods: pods.Items, groups: groups, conditions: controller.Conditions(job)}, err
}

func (s scene) bound() (count int) {
	for _, pod := range s.pods {
		if pod.Spec.NodeName != "" {
			count++
		}
	}
	return count
}

func (s scene) running() (count int) {
	for _, pod := range s.pods {
		if pod.Status.Phase == corev1.PodRunning {
			count++
		}
	}
	return count
}

func (s scene) isReleased() bool {
	return !slices.ContainsFunc(s.groups, func(group *podgroup.PodGroup) bool { return group.DeletionTimestamp == nil })
}

func (s scene) reason() podgroup.Reason {
	if condition := meta.FindStatusCondition(s.conditions, podgroup.ConditionType); condition != nil {
		return podgroup.Reason(condition.Reason)
	}
	return ""
}

func (s scene) String() string {
	var nodes []string
	for _, node := range s.nodes {
		nodes = append(nodes, node.Name)
	}
	var out strings.Builder
	fmt.Fprintf(&out, "    nodes  %s\n", cmp.Or(strings.Join(nodes, ", "), "none"))
	for _, group := range s.groups {
		fmt.Fprintf(&out, "    group  %s\n", describe(group))
	}
	if len(s.groups) == 0 {
		out.WriteString("    group  none\n")
	}
	for _, pod := range s.pods {
		fmt.Fprintf(&out, "    pod    %s  %s  %s\n", pod.Name, cmp.Or(pod.Spec.NodeName, "unbound"), pod.Status.Phase)
	}
	for _, condition := range s.conditions {
		fmt.Fprintf(&out, "    job    %s=%s  %s: %s\n", condition.Type, condition.Status, condition.Reason, condition.Message)
	}
	return out.String()
}

func describe(group *podgroup.PodGroup) string {
	text := fmt.Sprintf("%s  minimum %d", group.Name, group.Spec.MinMember)
	for _, name := range slices.Sorted(maps.Keys(group.Spec.MinResources)) {
		amount := group.Spec.MinResources[name]
		text += fmt.Sprintf(", %s %s", name, &amount)
	}
	if group.DeletionTimestamp != nil {
		text += "  (deleted; only its finalizer is left)"
	}
	return text
}

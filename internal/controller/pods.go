package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/gangkit/gangkit/internal/annotation"
	"github.com/gangkit/gangkit/internal/census"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
)

// keepPods keeps the group of pods that share a controller and state their own minimum. Pods that have
// lost their controller are in no gang, and are let go.
func (c *Controller) keepPods(ctx context.Context, o owner, n *note) (pass, error) {
	children, err := c.caches.children(ctx, o)
	if err != nil || o.uid == "" {
		return pass{pods: children.Pods}, err
	}
	gang, missing := c.gangOfPods(o, children.Pods)
	hasPods := len(gang.Roles) > 0
	// Until they can start, the pods reserve nothing. If they can give way, they need a group for their clock.
	areTooFew := missing > 0 && !slices.ContainsFunc(children.Pods, func(pod corev1.Pod) bool { return census.IsLive(&pod) && !isGated(&pod) })
	gang.Suspended = !hasPods || (areTooFew && gang.Recovery == podgroup.Recovery{})

	state, err := c.gangs.Reconcile(ctx, o.object(), gang, podsByShape(children.Pods), podgroup.WithoutDelay(), podgroup.ClaimOrphan())
	p := pass{pods: children.Pods, requeueAfter: state.RequeueAfter}
	if state.HoldGates() {
		p.holdsGate = func(*corev1.Pod) bool { return true }
	}
	condition := state.Condition()
	if gang.Suspended && hasPods {
		condition.Reason = "TooFewPods"
		condition.Message = fmt.Sprintf("The pods stay gated until there are as many as %s says.", annotation.MinMember)
	}
	if hasPods {
		p.report = func(context.Context) error { c.announce(o.object(), condition, n); return nil }
	}
	var toEnd []*corev1.Pod
	for i := range children.Pods {
		if state.MustEnd(&children.Pods[i]) {
			toEnd = append(toEnd, &children.Pods[i])
		}
	}
	return p, errors.Join(err, c.giveWay(ctx, o.object(), toEnd))
}

// gangOfPods has no roles if no pod is live. It also returns how many pods its minimum lacks. Any pods make up that minimum. The newest
// has the settings, and the oldest come first in minResources.
func (c *Controller) gangOfPods(o owner, pods []corev1.Pod) (_ podgroup.Gang, missing int32) {
	gang := podgroup.Gang{Name: o.groupName(), RunID: o.groupName(), OmitRoleMinimums: true}
	var counted []*corev1.Pod
	for i := range pods {
		if census.IsLive(&pods[i]) || pods[i].Status.Phase == corev1.PodSucceeded {
			counted = append(counted, &pods[i])
		}
	}
	if !slices.ContainsFunc(counted, census.IsLive) {
		return gang, 0
	}
	slices.SortFunc(counted, func(a, b *corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
	for _, pod := range counted {
		shape := roleOf(pod)
		i := slices.IndexFunc(gang.Roles, func(role podgroup.Role) bool { return role.Name == shape })
		if i < 0 {
			i = len(gang.Roles)
			gang.Roles = append(gang.Roles, podgroup.Role{Name: shape, Varied: true, Template: &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}})
		}
		gang.Roles[i].Replicas++
	}

	newest := counted[len(counted)-1]
	annotations := newest.Annotations
	if c.isUninstalling {
		annotations = labels.Merge(annotations, relaxed)
	}
	settings, _ := annotation.Read(annotations) // the webhook has refused a pod with a wrong one
	// A Job would count the ended pods as failures.
	if o.kind.GroupKind() != batchv1.SchemeGroupVersion.WithKind("Job").GroupKind() {
		gang.Recovery = settings.Recovery(c.gangs.Describe(), podgroup.Recovery{}, newest)
	}
	missing = max(settings.MinMember-int32(len(counted)), 0)
	// It may have been scaled down, and must then neither reserve for more nor be ended.
	mayHaveShrunk := missing > 0 && !slices.ContainsFunc(counted, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" })
	if mayHaveShrunk && gang.Recovery == (podgroup.Recovery{}) {
		missing = 0
	} else if mayHaveShrunk { // it keeps its size, or a replacement would be taken for growth
		gang.Recovery = podgroup.Recovery{}
		settings.OmitResources = true
	}
	gang.Roles[0].Replicas += missing
	settings.Apply(&gang)
	return gang, missing
}

func podsByShape(pods []corev1.Pod) podgroup.Pods {
	return podgroup.PodsOf(pods, "").WithRoles(roleOf)
}

// shapeAnnotation spares each pass the sums of every pod's requests.
const shapeAnnotation = keys.Prefix + "shape"

func roleOf(pod *corev1.Pod) string { return cmp.Or(pod.Annotations[shapeAnnotation], "pods") }

// shapeOf names a pod's role, which it shares with the pods that have the same requests.
func shapeOf(pod *corev1.Pod) string {
	requests, _ := json.Marshal(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})) // quantities always encode
	return fmt.Sprintf("pods-%08x", crc32.ChecksumIEEE(requests))
}

package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gangkit/gangkit/internal/decode"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/workload"
)

// A stored is one version of a workload. It has no object if the workload does not exist.
type stored struct {
	*workload.Workload
	object *unstructured.Unstructured
}

func (c *Controller) read(ctx context.Context, from client.Reader, o owner) (stored, error) {
	typed := c.caches.newObject(o.kind)
	if err := from.Get(ctx, o.NamespacedName, typed); apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return stored{}, nil
	} else if err != nil {
		return stored{}, err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return stored{}, err
	}
	object := &unstructured.Unstructured{Object: content}
	object.SetGroupVersionKind(o.kind)
	if c.isUninstalling {
		object.SetAnnotations(labels.Merge(object.GetAnnotations(), relaxed))
	}
	w, err := workload.Read(object)
	if err != nil {
		return stored{}, reconcile.TerminalError(err)
	}
	return stored{w, object}, nil
}

// A version is that of a workload's spec.
type version struct {
	uid        types.UID
	generation int64
}

func (s stored) version() version {
	if s.object == nil {
		return version{}
	}
	return version{s.object.GetUID(), s.object.GetGeneration()}
}

func (v version) outdates(s stored) bool {
	other := s.version()
	return v.uid != "" && (v.uid != other.uid || v.generation > other.generation)
}

// isOurs is false for a workload whose groups an operator keeps for itself. One that has
// opted out is still ours, since its pods may be in a group.
func (s stored) isOurs() bool {
	return s.object != nil && (s.OptedIn() || (s.Enrolled() && !s.Decorated()) || Condition(s.object) != nil)
}

// keepWorkload creates, updates and deletes the groups of a workload.
func (c *Controller) keepWorkload(ctx context.Context, o owner, n *note) (pass, error) {
	s, children, err := c.look(ctx, o, n)
	if err != nil {
		return pass{}, err
	}
	if !s.isOurs() {
		return pass{pods: children.Pods}, nil
	}
	// Pods wait as Unschedulable, where an autoscaler sees them, and not for the group's admission.
	state, err := s.Reconcile(ctx, c.gangs, children, podgroup.WithoutDelay())
	p := pass{pods: children.Pods, holdsGate: state.HoldGate, requeueAfter: state.RequeueAfter}
	if (s.OptedIn() || Condition(s.object) != nil) && !s.ManagedElsewhere() {
		p.report = func(ctx context.Context) error { return c.report(ctx, s.object, state.Condition(), n) }
	}
	nextRetry, retryErr := c.retry(ctx, state.ToRetry, n)
	if nextRetry > 0 {
		p.requeueAfter = min(nextRetry, cmp.Or(p.requeueAfter, nextRetry))
	}
	return p, errors.Join(err, retryErr, c.resume(ctx, s, state), c.giveWay(ctx, s.object, state.ToEnd))
}

// look returns a workload that is at least as new as its gated pods, and as the last one. Otherwise the pods of a
// gang that grows could be let go under its old minimum.
func (c *Controller) look(ctx context.Context, o owner, n *note) (stored, workload.Children, error) {
	if err := c.caches.watchKind(o.kind); err != nil && !meta.IsNoMatchError(err) {
		return stored{}, workload.Children{}, err
	}
	s, err := c.read(ctx, c.caches.labelled, o)
	isCached := s.object != nil
	if err == nil && !isCached { // it may have opted out
		s, err = c.read(ctx, c.live, o)
	}
	if err == nil && s.isOurs() {
		err = c.seeAllPods(ctx, s, n)
	}
	if err != nil {
		return stored{}, workload.Children{}, err
	}
	children, err := c.caches.children(ctx, o)
	if err == nil && (n.holdsAny(children.Pods) || (isCached && n.newest.outdates(s))) {
		s, err = c.read(ctx, c.live, o)
		n.newest = s.version()
	}
	return s, children, err
}

// seeAllPods is for a workload whose pods lack the label: its templates are decorated, or it has
// opted in while it ran. A gang that did not count those pods would wait for them.
func (c *Controller) seeAllPods(ctx context.Context, s stored, n *note) error {
	if s.Decorated() {
		return c.caches.widen(ctx, s.object.GetNamespace())
	}
	if n.searched == s.object.GetUID() {
		return nil
	}
	found, err := c.hasUnlabelledPods(ctx, s.object)
	if err == nil && found {
		err = c.caches.widen(ctx, s.object.GetNamespace())
	}
	if err == nil {
		n.searched = s.object.GetUID()
	}
	return err
}

// hasUnlabelledPods makes no request for the kinds whose templates never change.
func (c *Controller) hasUnlabelledPods(ctx context.Context, object *unstructured.Unstructured) (bool, error) {
	if !rollsPods(object) {
		return false, nil
	}
	own := &metav1.LabelSelector{MatchLabels: labels.Set{"leaderworkerset.sigs.k8s.io/name": object.GetName()}}
	if object.GroupVersionKind().Group == appsv1.GroupName {
		own, _, _ = decode.Field[*metav1.LabelSelector](object, "spec", "selector") // the API server has checked it
	}
	selector, err := metav1.LabelSelectorAsSelector(own)
	if err != nil {
		return false, err
	}
	unlabelled, err := labels.NewRequirement(keys.Gang, selection.NotEquals, []string{"true"})
	if err != nil {
		return false, err
	}
	pods := &metav1.PartialObjectMetadataList{}
	pods.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("PodList"))
	err = c.live.List(ctx, pods, client.InNamespace(object.GetNamespace()), client.MatchingLabelsSelector{Selector: selector.Add(*unlabelled)})
	return len(pods.Items) > 0, err
}

// rollsPods reports whether a workload's templates can be edited, which replaces its pods.
func rollsPods(object *unstructured.Unstructured) bool {
	return slices.Contains([]string{"StatefulSet", "LeaderWorkerSet"}, object.GetKind())
}

// resume is for a Job that was suspended to wait for its gang when its templates were decorated.
func (c *Controller) resume(ctx context.Context, s stored, state workload.Result) error {
	if !s.Decorated() {
		return nil
	}
	before := s.object.DeepCopy()
	resumed, err := s.SetDelayed(state.DelayPodCreation() && !c.isUninstalling)
	if err != nil || !resumed {
		return err
	}
	return client.IgnoreNotFound(c.client.Patch(ctx, s.object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}

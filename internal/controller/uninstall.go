package controller

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/annotation"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/workload"
)

// webhookTimeout is the chart's. So long after the webhooks have gone, a pod can still be stored with a gate.
const webhookTimeout = 10 * time.Second

// relaxed are the settings of a group that no later pod will join, and that must wait for none.
var relaxed = labels.Set{annotation.MinMember: "1", annotation.OmitResources: "true", annotation.RecoveryTimeout: "0s"}

// Uninstall leaves the workloads to their schedulers: each group gets a minimum of one and no reservation, and
// no pod keeps its gate. Call it in place of Setup, once the caches run and the webhooks are gone.
func (c *Controller) Uninstall(ctx context.Context) error {
	c.isUninstalling = true
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(webhookTimeout):
	}
	owners, err := c.allOwners(ctx)
	errs := []error{err}
	for o := range owners {
		_, err := c.Reconcile(ctx, o)
		errs = append(errs, err, c.relaxTemplates(ctx, o))
	}
	return errors.Join(errs...)
}

// relaxTemplates stores the groups that a decorated workload's later pods will name.
func (c *Controller) relaxTemplates(ctx context.Context, o owner) error {
	if !o.isWorkload() {
		return nil
	}
	s, err := c.read(ctx, c.live, o)
	if err != nil || !s.isOurs() || !s.Decorated() {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, time.Second, time.Minute, true, func(ctx context.Context) (bool, error) { return s.Relax(ctx, c.gangs) })
}

func (c *Controller) allOwners(ctx context.Context) (sets.Set[owner], error) {
	owners := sets.New[owner]()
	var pods corev1.PodList
	errs := []error{c.caches.labelled.List(ctx, &pods, client.UnsafeDisableDeepCopy)}
	for i := range pods.Items {
		owners.Insert(ownerOfChild(&pods.Items[i]))
	}
	// A workload that has opted out has no label, and may still have a group.
	groups, err := c.backend.List(ctx, podgroup.ListRequest{Brief: true})
	if !errors.Is(err, podgroup.ErrNotInstalled) {
		errs = append(errs, err)
	}
	for _, group := range groups {
		owners.Insert(ownersOfGroup(group.Key(), group.OwnerReferences)...)
	}
	for _, kind := range workload.Kinds() {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		if err := c.caches.labelled.List(ctx, list); !meta.IsNoMatchError(err) {
			errs = append(errs, err)
		}
		for i := range list.Items {
			owners.Insert(ownerOfWorkload(kind, &list.Items[i]))
		}
	}
	return owners, errors.Join(errs...)
}

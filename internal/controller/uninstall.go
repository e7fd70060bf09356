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
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/annotation"
	"github.com/gangkit/gangkit/workload"
)

// webhookTimeout is the chart's. So long after the webhooks have gone, a pod can still be stored with a gate.
const webhookTimeout = 10 * time.Second

// relaxed are the settings of a group that no later pod will join, and that must wait for none.
var relaxed = labels.Set{annotation.MinMember: "1", annotation.OmitResources: "true"}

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
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (c *Controller) allOwners(ctx context.Context) (sets.Set[owner], error) {
	owners := sets.New[owner]()
	var pods corev1.PodList
	errs := []error{c.caches.labelled.List(ctx, &pods, client.UnsafeDisableDeepCopy)}
	for i := range pods.Items {
		owners.Insert(ownerOfChild(&pods.Items[i]))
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

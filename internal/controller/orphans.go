package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/internal/paged"
	"github.com/gangkit/gangkit/podgroup"
)

const (
	// orphanGrace is for a restore from a backup, which brings a group back before its workload and its pods.
	orphanGrace    = 90 * time.Second
	orphanInterval = 10 * time.Second
	// searchInterval spaces the lists of all of a namespace's pods.
	searchInterval = 10 * time.Minute
)

// orphans deletes gangkit's groups that have no owner, once no unfinished pod names them. An orphaning
// delete leaves them, and that is the API's default for a Job. A request has only a namespace.
type orphans struct {
	*Controller
	// due has, by namespace, when each may go. There is one worker.
	due map[string]map[types.UID]time.Time
}

func (c *Controller) setUpOrphans(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).Named("orphans").WatchesRawSource(source.Func(c.watchOrphans)).
		Complete(&orphans{Controller: c, due: map[string]map[types.UID]time.Time{}})
}

// watchOrphans goes to the backend, since a second watch of the Manager's would free each reservation twice.
func (c *Controller) watchOrphans(ctx context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
	return c.backend.Watch(ctx, func(event podgroup.Event) {
		if event.Orphaned {
			queue.Add(ctrl.Request{NamespacedName: types.NamespacedName{Namespace: event.Key.Namespace}})
		}
	})
}

func (o *orphans) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	groups, err := o.list(ctx, request.Namespace)
	if err != nil {
		return ctrl.Result{}, err
	}
	now := time.Now()
	due := map[types.UID]time.Time{}
	for _, group := range groups {
		due[group.UID] = now.Add(orphanGrace)
		if earlier, isKnown := o.due[request.Namespace][group.UID]; isKnown {
			due[group.UID] = earlier
		}
	}
	if len(due) == 0 {
		delete(o.due, request.Namespace)
		return ctrl.Result{}, nil
	}
	o.due[request.Namespace] = due
	groups = slices.DeleteFunc(groups, func(group *podgroup.PodGroup) bool { return now.Before(due[group.UID]) })
	if err := o.deleteUnused(ctx, request.Namespace, groups); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: orphanInterval}, nil
}

func (o *orphans) list(ctx context.Context, namespace string) (ownerless []*podgroup.PodGroup, _ error) {
	groups, err := o.backend.List(ctx, podgroup.ListRequest{Namespace: namespace, Brief: true})
	errs := []error{err}
	for _, brief := range groups {
		if len(brief.OwnerReferences) > 0 || brief.DeletionTimestamp != nil {
			continue
		}
		group, err := o.backend.Get(ctx, podgroup.GetRequest{Key: brief.Key()})
		if err == nil && group.Annotations[keys.Owned] != "" {
			ownerless = append(ownerless, group)
		}
		errs = append(errs, client.IgnoreNotFound(err))
	}
	return ownerless, errors.Join(errs...)
}

// deleteUnused asks the API server too, since the cache has only the pods with the label.
func (o *orphans) deleteUnused(ctx context.Context, namespace string, groups []*podgroup.PodGroup) error {
	if len(groups) == 0 {
		return nil
	}
	inUse := sets.New[string]()
	isInUse := func(group *podgroup.PodGroup) bool { return inUse.Has(group.Name) }
	var cached corev1.PodList
	err := o.caches.labelled.List(ctx, &cached, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	for i := range cached.Items {
		o.addGroupOf(&cached.Items[i], inUse)
	}
	groups = slices.DeleteFunc(groups, isInUse)
	if err != nil || len(groups) == 0 {
		return err
	}

	err = paged.Each(ctx, o.live, &corev1.PodList{}, func(pod *corev1.Pod) { o.addGroupOf(pod, inUse) }, client.InNamespace(namespace))
	if err != nil {
		return err
	}
	var errs []error
	for _, group := range groups {
		o.due[namespace][group.UID] = time.Now().Add(searchInterval)
		if !isInUse(group) {
			errs = append(errs, o.deleteUnlessClaimed(ctx, group))
		}
	}
	return errors.Join(errs...)
}

func (o *orphans) deleteUnlessClaimed(ctx context.Context, group *podgroup.PodGroup) error {
	now, err := o.backend.Get(ctx, podgroup.GetRequest{Key: group.Key(), Brief: true})
	if err == nil && len(now.OwnerReferences) == 0 {
		err = o.backend.Delete(ctx, podgroup.DeleteRequest{Key: group.Key(), UID: group.UID})
	}
	if ignoreGone(err) != nil {
		delete(o.due[group.Namespace], group.UID)
	}
	return ignoreGone(err)
}

func (o *orphans) addGroupOf(pod *corev1.Pod, groups sets.Set[string]) {
	if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
		group, _ := o.gangs.GroupOf(pod)
		groups.Insert(group)
	}
}

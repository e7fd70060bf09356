package inspect

import (
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/gangkit/gangkit/podgroup"
)

// ReasonDeleted is that of a gang's last row in a watch.
const ReasonDeleted podgroup.Reason = "Deleted"

// Watch shows all gangs, and then those that have changed, until ctx ends.
func (in *Inspector) Watch(ctx context.Context, show func([]Gang) error) error {
	schedulers, err := in.schedulers(ctx)
	if err != nil {
		return err
	}
	var changed atomic.Bool
	for _, s := range schedulers {
		if err := s.Watch(ctx, func(podgroup.Event) { changed.Store(true) }); err != nil {
			return err
		}
	}
	currentPods, err := in.watchMembers(ctx, schedulers, func() { changed.Store(true) })
	if err != nil {
		return err
	}
	var shown []Gang
	var lookedAt time.Time
	err = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		// A reason also changes with time alone, as when a scheduler stays silent.
		if !changed.Swap(false) && time.Since(lookedAt) < 10*time.Second {
			return false, nil
		}
		gangs, err := in.summarizeAll(ctx, schedulers, currentPods())
		if news := changesBetween(shown, gangs); err == nil && (len(news) > 0 || lookedAt.IsZero()) {
			err = show(news)
		}
		shown, lookedAt = gangs, time.Now()
		return false, err
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (in *Inspector) watchMembers(ctx context.Context, schedulers []*scheduler, changed func()) (current func() members, _ error) {
	clientset, err := kubernetes.NewForConfig(in.config)
	if err != nil {
		return nil, err
	}
	// An informer keeps its errors to itself.
	if _, err := clientset.CoreV1().Pods(in.namespace).List(ctx, metav1.ListOptions{Limit: 1}); in.isForbidden(err, "the gangs' pods") {
		return func() members { return nil }, nil
	} else if err != nil {
		return nil, err
	}
	informer := coreinformers.NewPodInformer(clientset, in.namespace, 0, nil)
	if err := informer.SetTransform(withoutContainers); err != nil {
		return nil, err
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { changed() }, UpdateFunc: func(_, _ any) { changed() }, DeleteFunc: func(any) { changed() },
	})
	if err != nil {
		return nil, err
	}
	go informer.RunWithContext(ctx)
	toolscache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	return func() members {
		pods := members{}
		for _, pod := range informer.GetStore().List() {
			pods.add(schedulers, pod.(*corev1.Pod), forCensus)
		}
		return pods
	}, nil
}

func withoutContainers(object any) (any, error) {
	if pod, ok := object.(*corev1.Pod); ok {
		pod.ManagedFields, pod.Spec.Containers, pod.Spec.InitContainers, pod.Spec.Volumes = nil, nil, nil, nil
		pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses = nil, nil
	}
	return object, nil
}

// changesBetween goes by the columns of the table.
func changesBetween(before, after []Gang) (changes []Gang) {
	type key struct{ backend, namespace, name string }
	gone := map[key]Gang{}
	for _, gang := range before {
		gone[key{gang.Backend, gang.Namespace, gang.Name}] = gang
	}
	for _, gang := range after {
		own := key{gang.Backend, gang.Namespace, gang.Name}
		if last, known := gone[own]; !known || last.cells() != gang.cells() {
			changes = append(changes, gang)
		}
		delete(gone, own)
	}
	for _, gang := range before {
		if _, deleted := gone[key{gang.Backend, gang.Namespace, gang.Name}]; deleted {
			gang.Reason, gang.Message, gang.SchedulerMessage = ReasonDeleted, "The pod group has been deleted.", ""
			changes = append(changes, gang)
		}
	}
	return changes
}

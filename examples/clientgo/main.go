// Command clientgo is examples/minimal for an operator that has only client-go: informers, a
// work queue and no controller-runtime manager. It serves the same CRD.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/podgroup"
)

var version = schema.GroupVersion{Group: "minimal.example.com", Version: "v1"}

func main() {
	backend := flag.String("backend", backends.Auto, "the gang scheduler, auto or off")
	namespace := flag.String("namespace", "", "the only namespace to serve; by default, all")
	flag.Parse()
	ctrllog.SetLogger(klog.Background()) // for the informer on the PodGroups
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *backend, *namespace)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, backend, namespace string) error {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil).ClientConfig()
	if err != nil {
		return err
	}
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[cache.ObjectName]())
	context.AfterFunc(ctx, queue.ShutDown)

	// This is all of gangkit's set-up.
	gangs, err := backends.Start(ctx, config, backend, backends.StartOptions{
		Namespace: namespace,
		Enqueue:   queue.Add,
		Manager:   podgroup.Options{OwnerKind: version.WithKind("Job")},
	})
	if err != nil {
		return err
	}

	typed, untyped, resource := kubernetes.NewForConfigOrDie(config), dynamic.NewForConfigOrDie(config), version.WithResource("jobs")
	jobs := dynamicinformer.NewFilteredDynamicSharedInformerFactory(untyped, 0, namespace, nil).ForResource(resource)
	pods := informers.NewSharedInformerFactoryWithOptions(typed, 0, informers.WithNamespace(namespace)).Core().V1().Pods()
	err = errors.Join(
		watch(ctx, jobs.Informer(), func(job metav1.Object) { queue.Add(cache.MetaObjectToName(job)) }),
		watch(ctx, pods.Informer(), func(pod metav1.Object) {
			if job := metav1.GetControllerOf(pod); job != nil && job.APIVersion == version.String() {
				queue.Add(cache.NewObjectName(pod.GetNamespace(), job.Name))
			}
		}))
	if err != nil {
		return err
	}

	c := &controller{gangs: gangs, jobs: jobs.Lister(), pods: pods.Lister(), jobClient: untyped.Resource(resource), podClient: typed.CoreV1()}
	for key, done := queue.Get(); !done; key, done = queue.Get() {
		if after, err := c.sync(ctx, key); err != nil {
			klog.ErrorS(err, "Will retry", "job", key)
			queue.AddRateLimited(key)
		} else if queue.Forget(key); after > 0 {
			queue.AddAfter(key, after)
		}
		queue.Done(key)
	}
	return nil
}

// watch starts an informer, and returns once it has synced.
func watch(ctx context.Context, informer cache.SharedIndexInformer, changed func(metav1.Object)) error {
	handle := func(object any) {
		if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = tombstone.Obj
		}
		if object, ok := object.(metav1.Object); ok {
			changed(object)
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: handle, UpdateFunc: func(_, object any) { handle(object) }, DeleteFunc: handle})
	go informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	return errors.Join(err, ctx.Err())
}

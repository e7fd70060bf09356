// Command released is an operator written against gangkit's first release, commit 7263901. The
// scheduler tier runs it on today's library. Never edit it to make it compile or pass.
//
// It runs the jobs of examples/minimal/crd.yaml.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/podgroup"
)

func main() {
	backend, namespace := flag.String("backend", "", "the backend's name"), flag.String("namespace", "", "the namespace to serve")
	flag.Parse()
	ctrl.SetLogger(klog.Background())
	if err := run(ctrl.SetupSignalHandler(), *backend, *namespace); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, backend, namespace string) error {
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Metrics: metricsserver.Options{BindAddress: "0"}, Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
	})
	if err != nil {
		return err
	}
	gangs, err := backends.NewManager(ctx, mgr, backend, backends.Options{}, podgroup.Options{})
	if err != nil {
		return err
	}
	err = ctrl.NewControllerManagedBy(mgr).For(newJob()).Owns(&corev1.Pod{}).WatchesRawSource(gangs.Source(newJob())).Complete(reconciler{mgr.GetClient(), gangs})
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newJob() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(schema.GroupVersionKind{Group: "minimal.example.com", Version: "v1", Kind: "Job"})
	return object
}

type job struct {
	Spec struct {
		Workers  int32                  `json:"workers"`
		Template corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

type reconciler struct {
	client.Client
	gangs *podgroup.Manager
}

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	object, j, pods := newJob(), job{}, corev1.PodList{}
	if err := r.Get(ctx, request.NamespacedName, object); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	err := errors.Join(runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &j),
		r.List(ctx, &pods, client.InNamespace(request.Namespace), client.MatchingLabels{"job-uid": string(object.GetUID())}))
	if err != nil {
		return ctrl.Result{}, err
	}
	roles := []podgroup.Role{{Name: "worker", Replicas: j.Spec.Workers, Template: &j.Spec.Template}}
	census := podgroup.CountPods(roles, pods.Items, "role")
	if roles[0].Succeeded == j.Spec.Workers {
		_, err := r.gangs.Release(ctx, object)
		return ctrl.Result{}, errors.Join(err, r.report(ctx, object, j, metav1.Condition{Type: podgroup.ConditionType, Status: metav1.ConditionFalse, Reason: "Finished"}))
	}

	gang, err := r.gangs.Ensure(ctx, object, podgroup.Gang{Roles: roles})
	why := r.gangs.Explain(ctx, gang, census)
	if !gang.DelayPodCreation() {
		err = errors.Join(err, r.createPods(ctx, object, j, pods.Items, gang))
	}
	after, nudgeErr := r.gangs.Nudge(ctx, why)
	if err := errors.Join(err, nudgeErr, r.report(ctx, object, j, why.Condition())); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: after}, nil
}

func (r reconciler) createPods(ctx context.Context, object *unstructured.Unstructured, j job, existing []corev1.Pod, gang podgroup.Result) error {
	template := j.Spec.Template.DeepCopy()
	metav1.SetMetaDataLabel(&template.ObjectMeta, "job-uid", string(object.GetUID()))
	metav1.SetMetaDataLabel(&template.ObjectMeta, "role", "worker")
	if err := gang.Decorate(template, "worker"); err != nil {
		return err
	}
	for i := range j.Spec.Workers {
		pod := (&corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}).DeepCopy()
		pod.Namespace, pod.Name = object.GetNamespace(), fmt.Sprintf("%s-%d", object.GetName(), i)
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(object, object.GroupVersionKind())}
		if slices.ContainsFunc(existing, func(other corev1.Pod) bool { return other.Name == pod.Name }) {
			continue
		}
		if err := r.Create(ctx, pod); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return nil
}

func (r reconciler) report(ctx context.Context, object *unstructured.Unstructured, j job, condition metav1.Condition) (err error) {
	if !meta.SetStatusCondition(&j.Status.Conditions, condition) {
		return nil
	}
	if object.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&j.Status); err != nil {
		return err
	}
	return r.Status().Update(ctx, object)
}

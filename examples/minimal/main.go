// Command minimal is the smallest operator that embeds gangkit. gang.go is the code in
// the README; this file is what any operator has. examples/operator is a fuller one.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/gangkit/gangkit/podgroup"
)

func main() {
	ctrl.SetLogger(klog.Background())
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		log.Fatal(err)
	}
	version := schema.GroupVersion{Group: "minimal.example.com", Version: "v1"}
	mgr.GetScheme().AddKnownTypes(version, &Job{}, &JobList{})
	metav1.AddToGroupVersion(mgr.GetScheme(), version)
	if err := (&Reconciler{Client: mgr.GetClient()}).Setup(mgr); err != nil {
		log.Fatal(err)
	}
	if err := mgr.Start(ctrl.SetupSignalHandler()); err != nil {
		log.Fatal(err)
	}
}

// A Reconciler runs Jobs.
type Reconciler struct {
	client.Client
	gangs *podgroup.Manager
}

// Reconcile runs or stops one Job.
func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var job Job
	if err := r.Get(ctx, request.NamespacedName, &job); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if job.Spec.Suspend {
		err := r.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(job.Namespace), client.MatchingLabels{"job-uid": string(job.UID)}, client.GracePeriodSeconds(0))
		if err != nil {
			return ctrl.Result{}, err
		}
		return ctrl.Result{}, r.release(ctx, &job)
	}
	before := slices.Clone(job.Status.Conditions)
	err := r.run(ctx, &job)
	if !equality.Semantic.DeepEqual(before, job.Status.Conditions) {
		err = errors.Join(err, r.Status().Update(ctx, &job))
	}
	return ctrl.Result{}, err
}

func (r *Reconciler) createPods(ctx context.Context, job *Job, template *corev1.PodTemplateSpec) error {
	for i := range job.Spec.Workers {
		pod := &corev1.Pod{ObjectMeta: *template.ObjectMeta.DeepCopy(), Spec: *template.Spec.DeepCopy()}
		pod.Namespace, pod.Name = job.Namespace, fmt.Sprintf("%s-%d", job.Name, i)
		metav1.SetMetaDataLabel(&pod.ObjectMeta, "job-uid", string(job.UID))
		if err := ctrl.SetControllerReference(job, pod, r.Scheme()); err != nil {
			return err
		}
		if err := r.Create(ctx, pod); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return nil
}

// A Job is some identical workers. Its CRD is in crd.yaml.
type Job struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Workers  int32                  `json:"workers"`
		Template corev1.PodTemplateSpec `json:"template"`
		Suspend  bool                   `json:"suspend,omitempty"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions,omitempty"`
	} `json:"status"`
}

// DeepCopyObject implements runtime.Object.
func (j *Job) DeepCopyObject() runtime.Object {
	out := *j
	j.DeepCopyInto(&out.ObjectMeta)
	j.Spec.Template.DeepCopyInto(&out.Spec.Template)
	out.Status.Conditions = slices.Clone(j.Status.Conditions)
	return &out
}

// A JobList is a list of Jobs.
type JobList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Job `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (l *JobList) DeepCopyObject() runtime.Object {
	out := &JobList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		out.Items = append(out.Items, *l.Items[i].DeepCopyObject().(*Job))
	}
	return out
}

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/gangkit/gangkit/podgroup"
)

const jobLabel = "job-uid"

type controller struct {
	gangs     *podgroup.Manager
	jobs      cache.GenericLister
	pods      corev1listers.PodLister
	jobClient dynamic.NamespaceableResourceInterface
	podClient corev1client.PodsGetter
}

type jobFields struct {
	Spec   jobSpec   `json:"spec,omitzero"`
	Status jobStatus `json:"status"`
}

type jobSpec struct {
	Workers  int32                  `json:"workers"`
	Template corev1.PodTemplateSpec `json:"template"`
	Suspend  bool                   `json:"suspend"`
}

type jobStatus struct {
	Conditions []metav1.Condition `json:"conditions"`
}

// sync returns when to look at the job again, or zero.
func (c *controller) sync(ctx context.Context, key cache.ObjectName) (time.Duration, error) {
	object, err := c.jobs.ByNamespace(key.Namespace).Get(key.Name)
	if err != nil {
		return 0, utilerrors.FilterOut(err, apierrors.IsNotFound) // its group and pods are garbage-collected
	}
	job := object.(*unstructured.Unstructured)
	var fields jobFields
	pods, err := c.pods.Pods(key.Namespace).List(labels.SelectorFromSet(labels.Set{jobLabel: string(job.GetUID())}))
	if err := errors.Join(err, runtime.DefaultUnstructuredConverter.FromUnstructured(job.Object, &fields)); err != nil {
		return 0, err
	}
	spec := &fields.Spec

	state, err := c.gangs.Reconcile(ctx, job, podgroup.Gang{
		Roles:     []podgroup.Role{{Name: "worker", Replicas: spec.Workers, Template: &spec.Template}},
		Suspended: spec.Suspend,
		Finished:  fields.isFinished(pods),
	}, podgroup.PodsOf(pods, ""))
	err = errors.Join(err, c.syncPods(ctx, job, spec, pods, state))
	if meta.SetStatusCondition(&fields.Status.Conditions, state.Condition()) {
		err = errors.Join(err, c.writeStatus(ctx, key, fields.Status))
	}
	return state.RequeueAfter, err
}

// isFinished stays true when the pods are deleted, so the job does not run again.
func (f *jobFields) isFinished(pods []*corev1.Pod) bool {
	var succeeded int32
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodSucceeded {
			succeeded++
		}
	}
	condition := meta.FindStatusCondition(f.Status.Conditions, podgroup.ConditionType)
	return (succeeded > 0 && succeeded == f.Spec.Workers) || (condition != nil && condition.Reason == string(podgroup.ReasonFinished))
}

func (c *controller) syncPods(ctx context.Context, job metav1.Object, spec *jobSpec, pods []*corev1.Pod, state podgroup.Result) error {
	if spec.Workers < 0 {
		return nil // a mistake, which the condition reports and which must not cost the job its pods
	}
	client := c.podClient.Pods(job.GetNamespace())
	unwanted := map[string]*corev1.Pod{}
	for _, pod := range pods {
		unwanted[pod.Name] = pod
	}
	for i := int32(0); i < spec.Workers && !spec.Suspend; i++ {
		name := fmt.Sprintf("%s-%d", job.GetName(), i)
		switch existing := unwanted[name]; {
		case existing != nil && existing.Status.Phase != corev1.PodFailed:
			delete(unwanted, name)
		case existing == nil && !state.DelayPodCreation():
			pod, err := state.NewPod("worker")
			if err != nil {
				return err
			}
			pod.Name, pod.Labels = name, labels.Merge(pod.Labels, labels.Set{jobLabel: string(job.GetUID())})
			if _, err := client.Create(ctx, pod, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
				return err
			}
		}
	}
	for _, pod := range unwanted {
		err := client.Delete(ctx, pod.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

func (c *controller) writeStatus(ctx context.Context, job cache.ObjectName, status jobStatus) error {
	patch, err := json.Marshal(jobFields{Status: status})
	if err == nil {
		_, err = c.jobClient.Namespace(job.Namespace).Patch(ctx, job.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	}
	return err
}

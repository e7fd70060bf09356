package workload

import (
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gangkit/gangkit/internal/census"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
)

var errHeldBack = errors.New("the pod's gang was stalled and has given way, so it gets no pod until its back-off has passed")

// isGivingWay tells a Job or JobSet that the controller has suspended from one that its owner has.
func (w *Workload) isGivingWay() bool { return w.object.GetAnnotations()[keys.GivingWay] != "" }

// isLeader finds the pods whose StatefulSet makes those of other gangs too. It would stop at one that is refused.
func (w *Workload) isLeader(pod *corev1.Pod) bool {
	return w.object.GetKind() == leaderWorkerSetKind && controllerName(pod, appsv1.GroupName, statefulSetKind) == w.object.GetName()
}

// recovery is off for decorated templates, whose pods no webhook sees and could hold back, and during a rollout.
func (w *Workload) recovery(backend podgroup.Description) podgroup.Recovery {
	set, isStatefulSet := w.kind.(*statefulSet)
	if w.Decorated() || (isStatefulSet && set.status.CurrentRevision != set.status.UpdateRevision) {
		return podgroup.Recovery{}
	}
	objects := []metav1.Object{w.object}
	for _, t := range w.templates {
		objects = append(objects, t.stored)
	}
	if isStatefulSet { // it may serve or hold data while it is short of a pod
		return w.settings.Recovery(backend, podgroup.Recovery{}, objects...)
	}
	return w.settings.Recovery(backend, podgroup.DefaultRecovery(), objects...)
}

// setRecovery leaves it off for a gang of a JobSet while another has pods, since a JobSet is suspended as a whole.
func (w *Workload) setRecovery(backend podgroup.Description, gangs []podgroup.Gang, members []*corev1.Pod) {
	parts := sets.New[string]()
	for _, pod := range members {
		if w.object.GetKind() == jobSetKind && len(gangs) > 1 && census.IsLive(pod) {
			parts.Insert(w.kind.partOf(pod))
		}
	}
	recovery := w.recovery(backend)
	for i := range gangs {
		isOther := func(part string) bool { return w.groupName(part) != gangs[i].Name }
		if !slices.ContainsFunc(parts.UnsortedList(), isOther) {
			gangs[i].Recovery = recovery
		}
	}
}

// resultsWhere returns some of the results, by their gangs' names.
func resultsWhere(gangs []podgroup.Gang, results []podgroup.Result, holds func(podgroup.Result) bool) map[string]*podgroup.Result {
	found := map[string]*podgroup.Result{}
	for i := range results {
		if holds(results[i]) {
			found[gangs[i].Name] = &results[i]
		}
	}
	return found
}

func (w *Workload) gangOf(pod *corev1.Pod) string { return w.groupName(w.kind.partOf(pod)) }

func (w *Workload) podsToEnd(gangs []podgroup.Gang, results []podgroup.Result, members []*corev1.Pod) []*corev1.Pod {
	ending := resultsWhere(gangs, results, podgroup.Result.GiveWay)
	if len(ending) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(members), func(pod *corev1.Pod) bool {
		isFollower := w.object.GetKind() == leaderWorkerSetKind && !w.isLeader(pod)
		result := ending[w.gangOf(pod)]
		return isFollower || result == nil || !result.MustEnd(pod)
	})
}

func (w *Workload) creatorsToRetry(gangs []podgroup.Gang, results []podgroup.Result, members []*corev1.Pod, jobs []batchv1.Job) (creators []corev1.ObjectReference) {
	short := resultsWhere(gangs, results, podgroup.Result.RetryPodCreation)
	add := func(apiVersion, kind, name string) {
		creators = append(creators, corev1.ObjectReference{APIVersion: apiVersion, Kind: kind, Namespace: w.object.GetNamespace(), Name: name})
	}
	switch kind := w.object.GetKind(); {
	case len(short) == 0:
		return nil
	case kind == jobSetKind:
		for i := range jobs {
			if job := &jobs[i]; isControlledBy(job, w.object.GetUID()) && job.Status.Active < podsToRun(&job.Spec, &job.Status, nil) {
				add(batchv1.SchemeGroupVersion.String(), jobKind, job.Name)
			}
		}
	case kind == leaderWorkerSetKind:
		for _, pod := range members {
			if w.isLeader(pod) && short[w.gangOf(pod)] != nil {
				add(appsv1.SchemeGroupVersion.String(), statefulSetKind, pod.Name)
			}
		}
	default:
		add(w.object.GetAPIVersion(), kind, w.object.GetName())
	}
	return creators
}

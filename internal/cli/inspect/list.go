package inspect

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/podgroup"
)

// A Gang is one pod group and its pods.
type Gang struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Owner is KIND/NAME, or empty.
	Owner   string `json:"owner,omitempty"`
	Backend string `json:"backend,omitempty"`
	Queue   string `json:"queue,omitempty"`
	// Bound is nil if the pods could not be read.
	Bound            *int            `json:"bound,omitempty"`
	MinMember        int32           `json:"minMember"`
	Reason           podgroup.Reason `json:"reason"`
	Message          string          `json:"message"`
	SchedulerMessage string          `json:"schedulerMessage,omitempty"`
	Created          metav1.Time     `json:"creationTimestamp"`
}

// A groupKey is unique across schedulers.
type groupKey struct {
	scheduler *scheduler
	types.NamespacedName
}

// members are the pods that name each group. It is nil if they could not be read.
type members map[groupKey][]*corev1.Pod

// add keeps what keep makes of the pod, unless that is nil.
func (m members) add(schedulers []*scheduler, pod *corev1.Pod, keep func(*corev1.Pod) *corev1.Pod) {
	for _, key := range groupsNamedBy(pod, schedulers) {
		if kept := keep(pod); kept != nil {
			m[key] = append(m[key], kept)
		}
	}
}

func groupsNamedBy(pod *corev1.Pod, schedulers []*scheduler) (keys []groupKey) {
	for _, s := range schedulers {
		if group, _ := s.ReadMember(pod); group != "" {
			keys = append(keys, groupKey{s, types.NamespacedName{Namespace: pod.Namespace, Name: group}})
		}
	}
	return keys
}

// List returns the gangs of every scheduler, by namespace and name.
func (in *Inspector) List(ctx context.Context) ([]Gang, error) {
	schedulers, err := in.schedulers(ctx)
	if err != nil {
		return nil, err
	}
	pods, err := in.readMembers(ctx, schedulers, forCensus)
	if err != nil {
		return nil, err
	}
	return in.summarizeAll(ctx, schedulers, pods)
}

func (in *Inspector) readMembers(ctx context.Context, schedulers []*scheduler, keep func(*corev1.Pod) *corev1.Pod) (members, error) {
	pods := members{}
	allowed, err := each(ctx, in, "the gangs' pods", &corev1.PodList{}, func(pod *corev1.Pod) { pods.add(schedulers, pod, keep) }, client.InNamespace(in.namespace))
	if !allowed {
		return nil, err
	}
	return pods, nil
}

// anyBoundPod stands for every pod that runs. A census cannot tell them apart, and a cluster may have 150,000.
var anyBoundPod = &corev1.Pod{Spec: corev1.PodSpec{NodeName: "any"}}

// forCensus keeps what the Manager reads of a pod.
func forCensus(pod *corev1.Pod) *corev1.Pod {
	if isLive(pod) && pod.Spec.NodeName != "" {
		return anyBoundPod
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, CreationTimestamp: pod.CreationTimestamp, DeletionTimestamp: pod.DeletionTimestamp},
		Spec:       corev1.PodSpec{NodeName: pod.Spec.NodeName, SchedulingGates: pod.Spec.SchedulingGates},
		Status:     corev1.PodStatus{Phase: pod.Status.Phase, Conditions: pod.Status.Conditions},
	}
}

func isLive(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && !hasFinished(pod) }

func hasFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func (in *Inspector) summarizeAll(ctx context.Context, schedulers []*scheduler, pods members) ([]Gang, error) {
	gangs := []Gang{}
	for _, s := range schedulers {
		groups, err := s.List(ctx, podgroup.ListRequest{Namespace: in.namespace, Brief: true})
		if err != nil {
			return nil, err
		}
		for _, group := range groups {
			gang, _ := summarize(ctx, groupKey{s, group.Key()}, pods)
			gangs = append(gangs, gang)
		}
	}
	slices.SortStableFunc(gangs, func(a, b Gang) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	return gangs, nil
}

// summarize gives the reason that an operator would. The group is nil if it is missing, terminating or unreadable.
func summarize(ctx context.Context, key groupKey, pods members) (Gang, *podgroup.PodGroup) {
	gang := Gang{Namespace: key.Namespace, Name: key.Name, Backend: key.scheduler.name}
	var options []podgroup.EnsureOption
	if pods != nil {
		options = append(options, podgroup.WithPods(podgroup.PodsOf(pods[key], "")))
		gang.Bound = new(0)
		for _, pod := range pods[key] {
			if isLive(pod) && pod.Spec.NodeName != "" {
				*gang.Bound++
			}
		}
	}
	result, _ := key.scheduler.manager.Observe(ctx, key.NamespacedName, options...) // an error is in the status too
	status := result.Status
	// A group with no minMember, such as KAI's with minSubGroup, says nothing of how many pods it needs.
	if result.Group != nil && result.Group.Spec.MinMember == 0 && gang.Bound != nil && *gang.Bound == 0 {
		withoutPods, _ := key.scheduler.manager.Observe(ctx, key.NamespacedName)
		status = withoutPods.Status
	}
	gang.Reason, gang.Message, gang.SchedulerMessage = status.Reason, status.Message, status.SchedulerMessage

	group := result.Group
	if group == nil {
		group, _ = key.scheduler.Get(ctx, podgroup.GetRequest{Key: key.NamespacedName})
	}
	if group != nil {
		gang.Queue, gang.MinMember, gang.Created = group.Spec.Queue, group.Spec.MinMember, group.CreationTimestamp
		gang.Owner = nameOf(principalOwner(group.OwnerReferences), "")
	}
	return gang, result.Group
}

func principalOwner(owners []metav1.OwnerReference) *metav1.OwnerReference {
	if controller := metav1.GetControllerOfNoCopy(&metav1.ObjectMeta{OwnerReferences: owners}); controller != nil || len(owners) == 0 {
		return controller
	}
	return &owners[0]
}

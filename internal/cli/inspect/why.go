package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/fit"
	"github.com/gangkit/gangkit/podgroup"
)

// A Diagnosis says why one gang waits.
type Diagnosis struct {
	Gang
	// Cause and Advice are the arithmetic's if that proves something, and else go with the reason.
	Cause  string `json:"cause"`
	Advice string `json:"advice,omitempty"`
	// Fit is nil if the gang does not wait for room.
	Fit *fit.Report `json:"fit,omitempty"`
}

// Why diagnoses the gangs of a group, a pod, or any object above them.
func (in *Inspector) Why(ctx context.Context, kind, name string) ([]Diagnosis, error) {
	var object *unstructured.Unstructured
	if !slices.Contains(groupNames, strings.ToLower(kind)) {
		var err error
		if object, err = in.get(ctx, kind, name); err != nil {
			return nil, err
		}
	}
	schedulers, err := in.schedulers(ctx)
	if err != nil {
		return nil, err
	}
	keys, err := in.groupsOf(ctx, object, name, schedulers)
	switch {
	case err != nil:
		return nil, err
	case len(schedulers) == 0 && conditionOf(object) == nil:
		return nil, fmt.Errorf("cannot tell why %s/%s waits without the RBAC permission to list pod groups", kind, name)
	case len(keys) == 0 && object == nil:
		return nil, fmt.Errorf("pod group %q not found in namespace %q", name, in.namespace)
	case len(keys) == 0:
		return diagnoseByCondition(object)
	}

	// Only these groups' pods are kept: a namespace can have 150,000.
	shapes, wanted := shapes{}, sets.New(keys...)
	pods, err := in.readMembers(ctx, schedulers, func(pod *corev1.Pod) *corev1.Pod {
		if !wanted.HasAny(groupsNamedBy(pod, schedulers)...) {
			return nil
		}
		return shapes.slim(pod)
	})
	if err != nil {
		return nil, err
	}
	all, waiting := make([]Diagnosis, len(keys)), []*question{}
	planned, mayListEvents := plans{}, sync.OnceValue(func() bool { return in.mayListEvents(ctx) })
	for i, key := range keys {
		gang, group := summarize(ctx, key, pods)
		all[i] = Diagnosis{Gang: gang, Cause: gang.Message, Advice: adviceFor[gang.Reason]}
		// Without its pods, a gang would be charged again for what they have taken.
		if group == nil || pods == nil || !slices.Contains(waitsForRoom, gang.Reason) {
			continue
		}
		roles, err := planned.rolesOf(ctx, in, key.scheduler, group)
		if err != nil {
			return nil, err
		}
		q := questionOf(key.scheduler, group, roles, pods[key])
		// Volcano says nothing of a gang in a parent queue, and refuses it only if it is set up for hierarchy.
		q.unexplained, q.report = gang.Reason == podgroup.ReasonAwaitingAdmission && mayListEvents(), new(fit.Report)
		all[i].Fit, waiting = q.report, append(waiting, q)
	}
	if err := in.answer(ctx, waiting); err != nil {
		return nil, err
	}
	for i, d := range all {
		if d.Fit != nil {
			all[i].Cause, all[i].Advice = cmp.Or(d.Fit.Cause, d.Cause), cmp.Or(d.Fit.Advice, d.Advice)
		}
	}
	if condition := conditionOf(object); condition != nil && slices.Contains(notInTheGroup, podgroup.Reason(condition.Reason)) {
		own, err := diagnoseByCondition(object)
		return append(own, all...), err
	}
	return all, nil
}

// notInTheGroup are reasons that only the job's own condition gives.
var notInTheGroup = []podgroup.Reason{
	podgroup.ReasonSuspended, podgroup.ReasonFinished, podgroup.ReasonInvalid, podgroup.ReasonUnsupported, podgroup.ReasonImmutable,
	podgroup.ReasonNotOwned, podgroup.ReasonForbidden, podgroup.ReasonRequestFailed,
}

// mayListEvents is needed because a Manager gives the general reason, and no error, if it may not.
func (in *Inspector) mayListEvents(ctx context.Context) bool {
	err := in.connection.GetAPIReader().List(ctx, &corev1.EventList{}, client.InNamespace(in.namespace), client.Limit(1))
	return !in.isForbidden(err, "events") && err == nil
}

func conditionOf(object *unstructured.Unstructured) *metav1.Condition {
	if object == nil {
		return nil
	}
	var job struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &job) // a status of another shape has no such condition
	return meta.FindStatusCondition(job.Status.Conditions, podgroup.ConditionType)
}

// diagnoseByCondition is for a job whose group was refused or released.
func diagnoseByCondition(object *unstructured.Unstructured) ([]Diagnosis, error) {
	condition := conditionOf(object)
	if condition == nil {
		return nil, fmt.Errorf("%s %q has no gang: no pod group belongs to it, and no unfinished pod of its own names one", object.GetKind(), object.GetName())
	}
	gang := Gang{
		Namespace: object.GetNamespace(), Owner: object.GetKind() + "/" + object.GetName(), Created: object.GetCreationTimestamp(),
		Reason: podgroup.Reason(condition.Reason), Message: condition.Message,
	}
	return []Diagnosis{{Gang: gang, Cause: gang.Message, Advice: adviceFor[gang.Reason]}}, nil
}

var waitsForRoom = []podgroup.Reason{
	podgroup.ReasonAdmitted, podgroup.ReasonAwaitingAdmission, podgroup.ReasonAwaitingPods, podgroup.ReasonOverCapacity, podgroup.ReasonUnschedulable,
}

var adviceFor = map[podgroup.Reason]string{
	podgroup.ReasonAdmitted:               "Wait a few seconds for the scheduler.",
	podgroup.ReasonAwaitingScheduler:      "Wait a few seconds for the scheduler.",
	podgroup.ReasonSchedulerNotResponding: "Check that the scheduler runs, and that the pods' schedulerName is its name.",
	podgroup.ReasonAwaitingAdmission:      "Read the events of the pod group, and look at its queue.",
	podgroup.ReasonOverCapacity:           "Wait for other gangs to end, or make this one smaller.",
	podgroup.ReasonQueueNotFound:          "Create the queue, or name another.",
	podgroup.ReasonQueueClosed:            "Open the queue, or name another.",
	podgroup.ReasonAwaitingPods:           "Read the job's events and its operator's log, for why its pods are not created.",
	podgroup.ReasonSchedulingGated:        "Look at the controller that set the pods' gates, such as Kueue.",
	podgroup.ReasonUnschedulable:          "Read the scheduler's own message, and what was not considered.",
	podgroup.ReasonSchedulerError:         "Read the scheduler's log.",
	podgroup.ReasonGroupNotFound:          "Look at the job that should create the pod group.",
	podgroup.ReasonGroupTerminating:       "Wait. If it lasts, look for old pods or a finalizer.",
}

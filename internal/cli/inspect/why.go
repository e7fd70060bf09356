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
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/fit"
	"github.com/gangkit/gangkit/internal/report"
	"github.com/gangkit/gangkit/podgroup"
)

// A Diagnosis says why one gang waits.
type Diagnosis struct {
	Gang
	// Alike are the owner's other groups that have the same answer.
	Alike []string `json:"alike,omitempty"`
	// Cause and Advice are the arithmetic's if that proves something, and else go with the reason.
	Cause  string `json:"cause"`
	Advice string `json:"advice,omitempty"`
	// Fit is nil if the gang does not wait for room.
	Fit *fit.Report `json:"fit,omitempty"`
	// Holders are the five that matter most.
	Holders []Holder `json:"holders,omitempty"`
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
	all, err := in.diagnose(ctx, keys, pods)
	if err != nil {
		return nil, err
	}
	if condition := conditionOf(object); condition != nil && saysMore(condition, all) {
		own, err := diagnoseByCondition(object)
		return append(own, all...), err
	}
	return all, nil
}

// diagnose gives one answer for the gangs of an owner that are alike, and puts those that wait first.
func (in *Inspector) diagnose(ctx context.Context, keys []groupKey, pods members) ([]Diagnosis, error) {
	var all []Diagnosis
	var waiting []*question
	askers := map[*question]int{}
	positions := map[string]int{}
	planned := plans{}
	mayListEvents := sync.OnceValue(func() bool { return in.mayListEvents(ctx) })
	for _, key := range keys {
		gang, group := summarize(ctx, key, pods)
		likeness := fmt.Sprint(gang.Owner, gang.Backend, gang.Queue, gang.Reason, gang.MinMember, ptr.Deref(gang.Bound, 0))
		q, err := planned.questionFor(ctx, in, key, gang, group, pods)
		if err != nil {
			return nil, err
		}
		if q != nil {
			likeness += fmt.Sprint(keyOf(&q.Group.Spec), q.Pods)
		}
		if i, isKnown := positions[likeness]; isKnown {
			all[i].Alike = append(all[i].Alike, gang.Name)
			continue
		}
		d := Diagnosis{Gang: gang, Cause: gang.Message, Advice: adviceFor[gang.Reason]}
		if q != nil {
			// Volcano says nothing of a gang in a parent queue, and refuses it only if it is set up for hierarchy.
			q.unexplained = gang.Reason == podgroup.ReasonAwaitingAdmission && mayListEvents()
			q.report = new(fit.Report)
			d.Fit = q.report
			waiting = append(waiting, q)
			askers[q] = len(all)
		}
		positions[likeness] = len(all)
		all = append(all, d)
	}
	if err := in.answerWithHolders(ctx, keys[0].scheduler, waiting); err != nil {
		return nil, err
	}
	for q, i := range askers {
		all[i].take(q)
	}
	isScheduled := func(d Diagnosis) bool { return d.Reason == podgroup.ReasonScheduled && d.Fit == nil }
	scheduled := slices.DeleteFunc(slices.Clone(all), func(d Diagnosis) bool { return !isScheduled(d) })
	return append(slices.DeleteFunc(all, isScheduled), scheduled...), nil
}

// take keeps a stall in the cause, since the arithmetic knows nothing of it.
func (d *Diagnosis) take(q *question) {
	d.Holders = q.holders
	d.Advice = cmp.Or(q.report.Advice, d.Advice)
	if d.Reason == podgroup.ReasonStalled && q.report.Cause != "" {
		stall, _, _ := strings.Cut(d.Cause, ". ")
		d.Cause = report.WithNote(q.report.Cause, strings.TrimSuffix(stall, "."))
		return
	}
	d.Cause = cmp.Or(q.report.Cause, d.Cause)
}

// questionFor returns nil for a gang that does not wait for room.
func (p plans) questionFor(ctx context.Context, in *Inspector, key groupKey, gang Gang, group *podgroup.PodGroup, pods members) (*question, error) {
	// Without its pods, a gang would be charged again for what they have taken.
	if group == nil || pods == nil || !slices.Contains(waitsForRoom, gang.Reason) {
		return nil, nil
	}
	planned, err := p.specOf(ctx, in, key.scheduler, group)
	if err != nil {
		return nil, err
	}
	return questionOf(key.scheduler, group, planned, pods[key]), nil
}

// saysMore reports whether a job's own condition has a cause that its groups lack. A stored minimum leaves out
// late pods, and a group that was refused is not stored at all.
func saysMore(condition *metav1.Condition, groups []Diagnosis) bool {
	hasCause := func(d Diagnosis) bool {
		return d.Reason != podgroup.ReasonScheduled && d.Reason != podgroup.ReasonGroupNotFound
	}
	return slices.Contains(notInTheGroup, podgroup.Reason(condition.Reason)) || (condition.Status == metav1.ConditionFalse && !slices.ContainsFunc(groups, hasCause))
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
	podgroup.ReasonStalled,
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
	podgroup.ReasonStalled:                "Make room for its other pods, or end the job so that others can have its room.",
	podgroup.ReasonGivingWay:              "Wait. If it lasts, look for a pod that does not terminate.",
	podgroup.ReasonBackingOff:             "Wait for its next attempt.",
	podgroup.ReasonGroupNotFound:          "Look at the job that should create the pod group.",
	podgroup.ReasonGroupTerminating:       "Wait. If it lasts, look for old pods or a finalizer.",
}

package workload

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/gangkit/gangkit/internal/census"
)

func podsAtFirst(spec *batchv1.JobSpec) int32 { return podsToRun(spec, &batchv1.JobStatus{}, nil) }

// podsToRun returns how many live pods the Job controller wants. It takes the Job's pods too, since its status lags behind them.
func podsToRun(spec *batchv1.JobSpec, status *batchv1.JobStatus, pods []*corev1.Pod) int32 {
	parallelism := ptr.Deref(spec.Parallelism, 1)
	switch {
	case hasEnded(status):
		return 0
	case spec.Completions == nil && successes(status, pods) > 0: // it lets its pods finish, and starts no other
		return count(pods, census.IsLive)
	case spec.Completions == nil:
		return parallelism
	case ptr.Deref(spec.CompletionMode, "") == batchv1.IndexedCompletion:
		return min(parallelism, *spec.Completions-indexesDone(*spec.Completions, status, pods))
	default:
		return min(parallelism, max(*spec.Completions-successes(status, pods), 0))
	}
}

// hasEnded is true from when the Job's fate is sealed, although its pods may still terminate.
func hasEnded(status *batchv1.JobStatus) bool {
	return hasFailed(status) || hasCondition(status, batchv1.JobComplete, batchv1.JobSuccessCriteriaMet)
}

func hasFailed(status *batchv1.JobStatus) bool {
	return hasCondition(status, batchv1.JobFailed, batchv1.JobFailureTarget)
}

func hasCondition(status *batchv1.JobStatus, anyOf ...batchv1.JobConditionType) bool {
	return slices.ContainsFunc(status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Status == corev1.ConditionTrue && slices.Contains(anyOf, c.Type)
	})
}

func count(pods []*corev1.Pod, counts func(*corev1.Pod) bool) (n int32) {
	for _, pod := range pods {
		if counts(pod) {
			n++
		}
	}
	return n
}

// hasSucceeded is false for a pod that was deleted first, which the Job controller counts as failed.
func hasSucceeded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded && pod.DeletionTimestamp == nil
}

func successes(status *batchv1.JobStatus, pods []*corev1.Pod) int32 {
	uncounted := ptr.Deref(status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{}).Succeeded
	return max(status.Succeeded+int32(len(uncounted)), count(pods, hasSucceeded))
}

// indexesDone leaves out those beyond the completions, which a Job that is scaled down forgets.
func indexesDone(completions int32, status *batchv1.JobStatus, pods []*corev1.Pod) (done int32) {
	recorded := slices.Concat(intervalsIn(status.CompletedIndexes), intervalsIn(ptr.Deref(status.FailedIndexes, "")))
	for _, in := range recorded {
		done += max(min(in.last, completions-1)-in.first+1, 0)
	}
	unrecorded := sets.New[int32]()
	for _, pod := range pods {
		// A pod loses this finalizer once the status has it. If that has forgotten it since, its index is run again.
		isNews := status.StartTime == nil || slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer)
		if !hasSucceeded(pod) || !isNews {
			continue
		}
		index, found := indexOf(pod)
		if found && index < completions && !slices.ContainsFunc(recorded, func(in interval) bool { return in.first <= index && index <= in.last }) {
			unrecorded.Insert(index)
		}
	}
	return min(done+int32(unrecorded.Len()), completions)
}

func indexOf(pod *corev1.Pod) (_ int32, found bool) {
	index, err := strconv.ParseUint(pod.Annotations[batchv1.JobCompletionIndexAnnotation], 10, 31)
	return int32(index), err == nil
}

type interval struct{ first, last int32 }

// intervalsIn takes a list such as "1,3-5".
func intervalsIn(list string) (intervals []interval) {
	for text := range strings.SplitSeq(list, ",") {
		from, to, _ := strings.Cut(text, "-")
		first, firstErr := strconv.ParseUint(from, 10, 31)
		last, lastErr := strconv.ParseUint(cmp.Or(to, from), 10, 31)
		if firstErr == nil && lastErr == nil {
			intervals = append(intervals, interval{int32(first), int32(last)})
		}
	}
	return intervals
}

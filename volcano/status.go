package volcano

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/gangkit/gangkit/podgroup"
)

// decodeStatus goes by the phase. Volcano never clears a condition, so
// Unschedulable stays True on a group that has long been running.
func decodeStatus(native *v1beta1.PodGroupStatus) podgroup.Status {
	switch native.Phase {
	case "":
		return podgroup.Status{
			State: podgroup.StatePending, Reason: podgroup.ReasonAwaitingScheduler,
			Message: "Waiting for Volcano to look at the group: if this lasts, its scheduler is down or the queue does not exist.",
		}
	case v1beta1.PodGroupPending:
		return podgroup.Status{
			State: podgroup.StatePending, Reason: podgroup.ReasonAwaitingAdmission,
			Message: "Waiting for Volcano to admit the group to its queue.",
		}
	case v1beta1.PodGroupRunning, v1beta1.PodGroupCompleted:
		// Both phases count failed pods as scheduled.
		if native.Failed > 0 && native.Running == 0 {
			return podgroup.Status{State: podgroup.StateAdmitted, Reason: podgroup.ReasonAdmitted, Message: "pods of the gang have failed, and none runs"}
		}
		return podgroup.ScheduledStatus()
	}
	// Inqueue, or Unknown: some pods run, and only replacements can mend the gang.
	for _, condition := range native.Conditions {
		// Up to v1.11, Volcano also says this of a group that has no pods yet.
		if condition.Type == v1beta1.PodGroupUnschedulableType && condition.Status == corev1.ConditionTrue && !strings.Contains(condition.Message, "/0 tasks") {
			message := skippedPod.ReplaceAllString(examplePod.ReplaceAllString(condition.Message, exampleFollows+": "), "A task$1")
			return podgroup.Status{State: podgroup.StateAdmitted, Reason: podgroup.ReasonUnschedulable, Message: message, SchedulerMessage: condition.Message}
		}
	}
	return podgroup.Status{State: podgroup.StateAdmitted, Reason: podgroup.ReasonAdmitted, Message: "Volcano has admitted the group to its queue"}
}

// inspect can tell that a group which has fallen back to Pending once started, since its
// Scheduled condition stays.
func inspect(_ *unstructured.Unstructured, native *v1beta1.PodGroupStatus) (started, evictsPartial bool) {
	return slices.ContainsFunc(native.Conditions, func(condition v1beta1.PodGroupCondition) bool {
		return condition.Type == v1beta1.PodGroupScheduled && condition.Status == corev1.ConditionTrue
	}), false
}

// exampleFollows comes before the error of a pod that Volcano picks at random in every cycle.
const exampleFollows = "Origin reason is"

// These find that pod's name. Left in, it would keep changing the job's status.
var (
	examplePod = regexp.MustCompile(exampleFollows + ` \S+: `)
	skippedPod = regexp.MustCompile(`Task \S+( with role spec )`)
)

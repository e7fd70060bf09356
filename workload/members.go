package workload

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gangkit/gangkit/internal/census"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/internal/names"
	"github.com/gangkit/gangkit/podgroup"
)

// Children are what a workload's controller has created for it. Find them by [OwnerOf].
// Those that are not its descendants are no part of its gangs.
type Children struct {
	// Pods include the finished and terminating ones.
	Pods []corev1.Pod
	// Jobs are a JobSet's. They count the completions whose pods have been deleted, which
	// the gang would otherwise wait for.
	Jobs []batchv1.Job
}

// OwnerOf returns the kind and name of the workload that a pod or a Job says it belongs to, or "" for both.
func OwnerOf(child metav1.Object) (kind, name string) {
	labels := child.GetLabels()
	switch {
	case labels[jobSetNameLabel] != "":
		return jobSetKind, labels[jobSetNameLabel]
	case labels[setNameLabel] != "":
		return leaderWorkerSetKind, labels[setNameLabel]
	case controllerName(child, batchv1.GroupName, jobKind) != "":
		return jobKind, controllerName(child, batchv1.GroupName, jobKind)
	case controllerName(child, appsv1.GroupName, statefulSetKind) != "":
		return statefulSetKind, controllerName(child, appsv1.GroupName, statefulSetKind)
	default: // an orphan still names its group
		kind, name, _ = strings.Cut(child.GetAnnotations()[keys.Workload], "/")
		return kind, name
	}
}

// controllerName returns "" unless the child's controller is of that kind.
func controllerName(child metav1.Object, group, kind string) string {
	controller := metav1.GetControllerOfNoCopy(child)
	if controller == nil || controller.Kind != kind || controller.APIVersion != group+"/v1" {
		return ""
	}
	return controller.Name
}

func isControlledBy(child metav1.Object, uid types.UID) bool {
	controller := metav1.GetControllerOfNoCopy(child)
	return controller != nil && controller.UID == uid
}

// pick returns pointers, since pods are large and can be thousands.
func pick(pods []corev1.Pod, isPicked func(*corev1.Pod) bool) []*corev1.Pod {
	picked := make([]*corev1.Pod, 0, len(pods))
	for i := range pods {
		if isPicked(&pods[i]) {
			picked = append(picked, &pods[i])
		}
	}
	return picked
}

// reasonStandingAside is for a gang that could never be whole, because one of its pods is not in its group.
const reasonStandingAside podgroup.Reason = "StandingAside"

// strays returns, by gang, the first live member that is not in that gang's group although it should be.
func (w *Workload) strays(gangs *podgroup.Manager, members []*corev1.Pod) map[string]*corev1.Pod {
	// One gang can do without the pods from before it opted in. A set's gangs know their pods only by their group.
	_, needsAll := w.kind.(*leaderWorkerSet)
	identity := w.identity()
	strays := map[string]*corev1.Pod{}
	type place struct{ part, group string }
	isRight := map[place]bool{}
	for _, pod := range members {
		group, canTell := gangs.GroupOf(pod)
		at := place{w.kind.partOf(pod), group}
		if !canTell || isRight[at] || !census.IsLive(pod) || (pod.Annotations[keys.Workload] != identity && !needsAll) {
			continue
		}
		gang := w.groupName(at.part)
		// One that has missed the webhook never runs, and so neither may its siblings.
		isRight[at] = names.IsOfGang(group, gang) || group == w.groupName(anyReplica)
		if !isRight[at] && (strays[gang] == nil || pod.Name < strays[gang].Name) {
			strays[gang] = pod
		}
	}
	return strays
}

// statusOfStrays is zero unless gangkit has given one of them a group.
func (w *Workload) statusOfStrays(strays map[string]*corev1.Pod) podgroup.Status {
	var names []string
	for _, pod := range strays {
		if pod.Annotations[keys.Workload] == w.identity() {
			names = append(names, pod.Name)
		}
	}
	if len(names) == 0 {
		return podgroup.Status{}
	}
	return podgroup.Status{
		State: podgroup.StatePending, Reason: reasonStandingAside,
		Message: fmt.Sprintf("Pod %s is not in the group that gangkit has for it, so its gang is off until such pods have been replaced: "+
			"another gang mechanism is on the workload too, the backend has changed, or the workload's CRD drops the field that names the group.", slices.Min(names)),
	}
}

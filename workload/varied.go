package workload

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gangkit/gangkit/internal/census"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
)

// Volcano reads a pod's group and its role from these annotations.
const volcanoGroup, volcanoTask = "scheduling.k8s.io/group-name", "volcano.sh/task-spec"

// keepVaried is for a workload that no longer says what made its pods differ. Volcano would find none of their role.
func (w *Workload) keepVaried(gangs []podgroup.Gang, members []*corev1.Pod) {
	type place struct{ part, role string }
	unnamed := sets.New[place]()
	for _, pod := range members {
		if census.IsLive(pod) && pod.Annotations[keys.Workload] != "" && pod.Annotations[volcanoGroup] != "" && pod.Annotations[volcanoTask] == "" {
			unnamed.Insert(place{w.kind.partOf(pod), w.kind.roleOf(pod)})
		}
	}
	varied := sets.New[string]()
	for at := range unnamed {
		varied.Insert(w.groupName(at.part) + "/" + at.role)
	}
	for _, gang := range gangs {
		for i, role := range gang.Roles {
			gang.Roles[i].Varied = role.Varied || (varied.Len() > 0 && varied.Has(gang.Name+"/"+role.Name))
		}
	}
}

// isVaried takes whether the kind's controller makes the template's pods differ. A stored template that
// names its role to Volcano goes on doing so, since any change of it would roll its pods.
func (w *Workload) isVaried(t *template, podsDiffer bool) bool {
	isSettled := w.object.GetResourceVersion() != "" && t.stored.Annotations[keys.Workload] == w.identity() && t.stored.Annotations[volcanoTask] != ""
	return podsDiffer && !isSettled
}

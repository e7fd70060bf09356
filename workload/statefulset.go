package workload

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/podgroup"
)

type statefulSet struct {
	oneGang
	spec appsv1.StatefulSetSpec
}

func readStatefulSet(w *Workload) (kind, error) {
	spec, err := readField[appsv1.StatefulSetSpec](w, "spec")
	if err := cmp.Or(err, notNegative("spec.replicas", spec.Replicas)); err != nil {
		return nil, err
	}
	return &statefulSet{spec: spec}, w.addTemplate(template{role: "worker", path: "spec.template", countPath: "spec.replicas", stored: &spec.Template}, w.object.Object, "spec", "template")
}

// planned gives a minimum of one with its error, so that a set which was scaled up can go on.
func (s *statefulSet) planned(w *Workload) ([]podgroup.Gang, error) {
	gang := w.newGang("", podgroup.Role{Name: "worker", Replicas: ptr.Deref(s.spec.Replicas, 1), Template: w.templates[0].without})
	if ptr.Deref(gang.MinMember, gang.Roles[0].Replicas) <= 1 || s.spec.PodManagementPolicy == appsv1.ParallelPodManagement {
		return []podgroup.Gang{gang}, nil
	}
	gang.MinMember = new(int32(1))
	return []podgroup.Gang{gang}, contract.Invalid(field.Invalid(field.NewPath("spec", "podManagementPolicy"), string(appsv1.OrderedReadyPodManagement),
		"must be Parallel, which can only be set when the StatefulSet is created: pods that start one after another can never fill a gang"))
}

func (s *statefulSet) current(w *Workload, _ Children) ([]podgroup.Gang, string, error) {
	gangs, err := s.planned(w)
	return gangs, "", err
}

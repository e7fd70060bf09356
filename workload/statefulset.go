package workload

import (
	"cmp"
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/internal/census"
	"github.com/gangkit/gangkit/podgroup"
)

type statefulSet struct {
	oneGang
	spec   appsv1.StatefulSetSpec
	status appsv1.StatefulSetStatus
}

func readStatefulSet(w *Workload) (kind, error) {
	spec, specErr := readField[appsv1.StatefulSetSpec](w, "spec")
	status, statusErr := readField[appsv1.StatefulSetStatus](w, "status")
	if err := cmp.Or(specErr, statusErr, notNegative("spec.replicas", spec.Replicas)); err != nil {
		return nil, err
	}
	return &statefulSet{spec: spec, status: status}, w.addTemplate(template{role: "worker", path: "spec.template", countPath: "spec.replicas", stored: &spec.Template}, w.object.Object, "spec", "template")
}

// planned gives a minimum of one with its error, so that a set which was scaled up can go on.
func (s *statefulSet) planned(w *Workload) ([]podgroup.Gang, error) {
	replicas := ptr.Deref(s.spec.Replicas, 1)
	t := w.templates[0]
	// It replaces a pod that has succeeded, as one can when its node shuts down.
	gang := w.newGang("", podgroup.Role{
		Name: "worker", Replicas: replicas, Remaining: &replicas, Template: t.without, Varied: w.isVaried(t, len(s.spec.VolumeClaimTemplates) > 0),
	})
	if ptr.Deref(gang.MinMember, gang.Roles[0].Replicas) <= 1 || s.spec.PodManagementPolicy == appsv1.ParallelPodManagement {
		return []podgroup.Gang{gang}, nil
	}
	gang.MinMember = new(int32(1))
	return []podgroup.Gang{gang}, contract.Invalid(field.Invalid(field.NewPath("spec", "podManagementPolicy"), string(appsv1.OrderedReadyPodManagement),
		"must be Parallel, which can only be set when the StatefulSet is created: pods that start one after another can never fill a gang"))
}

func (s *statefulSet) current(w *Workload, _ []*corev1.Pod, _ []batchv1.Job) ([]podgroup.Gang, string, error) {
	gangs, err := s.planned(w)
	return gangs, "", err
}

// sizeForRollout counts the pods of an earlier revision at their own size, so that a canary is sized as one pod.
func (s *statefulSet) sizeForRollout(ctx context.Context, w *Workload, gangs *podgroup.Manager, gang *podgroup.Gang, members []*corev1.Pod) {
	old := slices.DeleteFunc(slices.Clone(members), func(pod *corev1.Pod) bool {
		return !census.IsLive(pod) || pod.Labels[appsv1.StatefulSetRevisionLabel] == s.status.UpdateRevision
	})
	if len(old) == 0 || s.status.UpdateRevision == "" || gang.MinMember != nil || gang.OmitResources {
		return
	}
	// Below the partition, a lost pod returns as it was.
	partition := ptr.Deref(ptr.Deref(s.spec.UpdateStrategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{}).Partition, 0)
	updated := gang.Roles[0]
	kept := min(max(int32(len(old)), partition), updated.Replicas)
	updated.Replicas -= kept
	// The total must not change with the order of a list.
	sample := slices.MinFunc(old, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	size := corev1.PodSpec{Containers: sample.Spec.Containers, InitContainers: sample.Spec.InitContainers, Resources: sample.Spec.Resources, Overhead: sample.Spec.Overhead}
	mixed := podgroup.Gang{Name: gang.Name, Roles: []podgroup.Role{updated, {Name: "old", Replicas: kept, Template: &corev1.PodTemplateSpec{Spec: size}}}}
	// Reconcile reports what is wrong with the gang itself.
	if plan, err := gangs.Plan(ctx, w.object, mixed); err == nil && plan.Group != nil && len(plan.Group.Spec.MinResources) > 0 {
		gang.MinResources = plan.Group.Spec.MinResources
	}
}

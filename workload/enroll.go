package workload

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
)

// validate returns the warnings, and the refusal, that the workload would get if it were new.
func (w *Workload) validate(ctx context.Context, gangs *podgroup.Manager) (warnings []podgroup.Warning, _ error) {
	wanted, err := w.sampleGangs()
	if err != nil {
		return nil, err
	}
	for _, gang := range wanted {
		plan, err := w.Plan(ctx, gangs, gang)
		if err != nil {
			return nil, err
		}
		warnings = append(warnings, plan.Warnings...)
	}
	return warnings, nil
}

// Enroll is for a workload that others declare. In place of [Workload.Decorate], it copies the label gangkit.github.io/gang to
// the templates of the object that was read. That does nothing by itself: it lets a webhook select the
// workload's pods for [Workload.AdmitPod]. One that has opted in gets the warnings, or the refusal, of a new workload.
func (w *Workload) Enroll(ctx context.Context, gangs *podgroup.Manager) (warnings []podgroup.Warning, err error) {
	if w.OptedIn() && !w.ManagedElsewhere() {
		if warnings, err = w.validate(ctx, gangs); err != nil {
			return nil, err
		}
	}
	return warnings, w.labelTemplates()
}

func (w *Workload) labelTemplates() error {
	for _, t := range w.templates {
		metav1.SetMetaDataLabel(&t.without.ObjectMeta, keys.Gang, "true")
		if t.rawJob == nil {
			continue
		}
		if t.rawJob["metadata"] == nil {
			delete(t.rawJob, "metadata") // it may be null
		}
		if err := unstructured.SetNestedField(t.rawJob, "true", "metadata", "labels", keys.Gang); err != nil {
			return err
		}
	}
	return w.replaceTemplates(func(t *template) *corev1.PodTemplateSpec { return t.without })
}

// Enrolled reports whether all the templates have the label gangkit.github.io/gang. They keep it when the workload opts out.
func (w *Workload) Enrolled() bool {
	return !slices.ContainsFunc(w.templates, func(t *template) bool { return t.stored.Labels[keys.Gang] != "true" })
}

// hasGang reports whether the workload's new pods join a group.
func (w *Workload) hasGang() bool {
	return (w.Decorated() || (w.OptedIn() && w.Enrolled())) && !w.ManagedElsewhere()
}

// AdmitPod is [podgroup.Manager.AdmitPod] for a new pod of an enrolled workload. It gives no group to
// a pod that is not the workload's, that has one from elsewhere, or whose siblings have. It refuses the pod of a gang that gives way
// or backs off, since even a gated pod would use quota.
func (w *Workload) AdmitPod(ctx context.Context, gangs *podgroup.Manager, children Children, pod *corev1.Pod) (needsGate bool, _ error) {
	isMember := w.kind.members(w, children)
	if !isMember(pod) || w.ManagedElsewhere() {
		return false, nil
	}
	admitted := pod.DeepCopy()
	metav1.SetMetaDataAnnotation(&admitted.ObjectMeta, keys.Workload, w.identity())
	part := w.kind.partOf(admitted)
	name := w.groupName(part)
	if group, _ := gangs.GroupOf(pod); group != "" || pod.Spec.SchedulingGroup != nil {
		*pod = *admitted // so that Reconcile knows to stand aside
		return false, nil
	}
	siblings := pick(children.Pods, func(sibling *corev1.Pod) bool { return w.kind.partOf(sibling) == part && isMember(sibling) })
	if w.strays(gangs, siblings)[name] != nil {
		return false, nil
	}

	role := w.kind.roleOf(admitted)
	if w.object.GetKind() == leaderWorkerSetKind {
		metav1.SetMetaDataLabel(&admitted.ObjectMeta, roleLabel, role)
	}
	// The gangs of a LeaderWorkerSet follow from its pods, so the new one must be among them.
	wanted, roleLabel, _ := w.currentGangs(append(slices.Clip(siblings), admitted), children.Jobs)
	i := slices.IndexFunc(wanted, func(gang podgroup.Gang) bool { return gang.Name == name })
	if i < 0 {
		return false, contract.Invalid(field.Invalid(field.NewPath("metadata", "labels"), part, "names no part of "+w.identity()))
	}
	needsGate, err := gangs.AdmitPod(ctx, w.object, wanted[i], podgroup.PodsOf(siblings, roleLabel), admitted, role, w.withOwnOptions(gangs, nil)...)
	if err != nil {
		return false, w.locateError(wanted[i], err)
	}
	if admitted.Annotations[keys.HeldBack] != pod.Annotations[keys.HeldBack] && !w.isLeader(pod) {
		return false, errHeldBack
	}
	*pod = *admitted
	return needsGate, nil
}

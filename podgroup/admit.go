package podgroup

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/keys"
)

// AdmitPod is for a pod webhook. It decorates a new pod as the Result of [Manager.Reconcile] would: for the
// stored group if there is one, and else for the group that will be stored. It writes nothing, so
// a replica that is not the leader can call it. pods are the gang's other pods.
//
// It reports whether the pod needs a scheduling gate, which it must then keep for as long as [Result.HoldGates].
// Pass the options that Reconcile gets.
//
// While the gang gives way or backs off, the pod gets the annotation gangkit.github.io/held-back, and [Result.GiveWay]
// does not wait for its end. It would use quota all the same, so refuse it if its controller can take that.
func (m *Manager) AdmitPod(ctx context.Context, owner client.Object, gang Gang, pods Pods, pod *corev1.Pod, role string, options ...EnsureOption) (needsGate bool, _ error) {
	// The pod is newer than what the caller knows of its job.
	gang.Suspended = false
	gang.Finished = false
	job := m.compile(ctx, request{owner: owner, gangs: []Gang{gang}, pods: pods, option: combined(options), lookups: m.options.Lookups})
	f := m.observe(ctx, job).gangs[0]
	w := m.atStage(job.gangs[0], &f.pods.Whole)
	all := m.decide(w, f)
	isRefused := all.own.err != nil && f.pods.Whole.All.Members() > 0
	isFixed := w.mode == ModeGang && job.owns(f.stored) && f.stored.DeletionTimestamp == nil && !m.description.Has(FeatureUpdate)
	if isRefused || isFixed {
		all = m.decideRefusal(w, m.observeAgain(ctx, w, f), all.own.err)
	}
	if all.own.err != nil && all.own.group == nil {
		return false, all.own.err
	}
	all.own.yieldsClass = true // the API server gives a pod the default class, which its template does not name
	err := m.decoratorFor(w, all, cmp.Or(all.own.group, w.group)).decorateObject(pod, role)
	if err == nil && w.canStall(f) && f.history.HasGivenWay() {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, keys.HeldBack, f.history.Mark())
		return true, nil
	}
	return !w.keepsReservation(m.description, f.own()), err
}

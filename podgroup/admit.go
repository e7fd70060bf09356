package podgroup

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/census"
)

// AdmitPod is for a pod webhook. It decorates a new pod as the Result of [Manager.Reconcile] would: for the
// stored group if there is one, and else for the group that will be stored. It writes nothing, so
// a replica that is not the leader can call it. pods are the gang's other pods.
//
// It does not say whether the pod may start. Give it a scheduling gate, for as long as [Result.HoldGates].
func (m *Manager) AdmitPod(ctx context.Context, owner client.Object, gang Gang, pods Pods, pod *corev1.Pod, role string) error {
	// The pod is newer than what the caller knows of its job.
	gang.Suspended = false
	gang.Finished = false
	job := m.compile(ctx, request{owner: owner, gangs: []Gang{gang}, pods: pods, lookups: m.options.Lookups})
	w := job.gangs[0]
	f := m.observe(ctx, job).gangs[0]
	all := m.decide(w, f)
	isRefused := all.own.err != nil && f.pods.Whole.All.Members() > 0
	isFixed := w.mode == ModeGang && job.owns(f.stored) && f.stored.DeletionTimestamp == nil && !m.description.Has(FeatureUpdate)
	if isRefused || isFixed {
		all = m.decideRefusal(w, m.observeAgain(ctx, w, f), all.own.err)
	}
	if all.own.err != nil && all.own.group == nil {
		return all.own.err
	}
	all.own.yieldsClass = true // the API server gives a pod the default class, which its template does not name
	return m.decoratorFor(w, all, cmp.Or(all.own.group, w.group)).decorateObject(pod, role)
}

// liftsGates waits for the whole minimum, since a scheduler may not try again the pods that it saw too early.
// err is why the group is not as the gang wants it.
func (m *Manager) liftsGates(e evidence, goAhead bool, err error) bool {
	pods := e.pods.All
	minimum := e.group.Spec.MinMember
	// Coscheduling counts terminating pods towards the minimum, and would bind part of the new gang.
	if pods.Bound == 0 && minimum > 1 && podsAreLeaving(e.pods, e.now) {
		return false
	}
	if err == nil {
		return goAhead && e.has(census.Live)
	}
	// As with a delay, a gang that has started gets the replacements that its stored minimum needs, and does not grow.
	hasStarted := pods.Live > pods.Held || e.group.Started
	needsHeldPods := m.counted(pods)-pods.Held < minimum
	return hasStarted && m.counted(pods) >= minimum && (goAhead || needsHeldPods)
}

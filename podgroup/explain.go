package podgroup

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/gangkit/gangkit/internal/ability"
)

// An Explanation says why a gang waits.
type Explanation struct {
	Status Status
	// RecheckAfter is when to ask again, because the cause can change with no event
	// on the group. It grows with the wait, and is zero if there is no need.
	RecheckAfter time.Duration

	generation int64
	evidence   evidence
	warnings   []Warning
}

// Condition is as [Result.Condition].
func (e Explanation) Condition() metav1.Condition { return e.Status.condition(e.generation) }

// Explain is the part of [Manager.Reconcile] that finds out why a gang is not scheduled, from
// the result of Ensure or Observe and of [CountPods]. The Status has a stable reason and the
// cause in plain words. While the reason stays, the message changes at most once a
// minute, or to one that says more.
//
// On Volcano it needs reads, which all waiting gangs share and which are made in the background.
// Until they have answered, or if they fail, it gives the general reason of the result.
func (m *Manager) Explain(ctx context.Context, result Result, pods Census) Explanation {
	why := m.explain(ctx, result, pods)
	if result.Group != nil {
		m.metrics.explained(result.subject, why.Status)
	}
	return why
}

func (m *Manager) explain(ctx context.Context, result Result, pods Census) Explanation {
	why := Explanation{Status: result.Status, generation: result.generation}
	if result.Group == nil {
		return why
	}
	if why.evidence = m.evidenceFor(result, pods); result.statusIsFinal {
		return why
	}
	found := m.askBackend(ctx, why.evidence)
	status, recognised := found.status(), true
	if status != found.explained { // an Explainer chooses its own words
		status, recognised = m.inPlainWords(status, result.Group)
	}
	why.Status = m.messages.steady(result.subject, status, insightOf(status, recognised, m.description))
	if obstacle, found := obstacleToPreemption(m.description, &result.Group.Spec, why.Status); found {
		why.Status, why.warnings = withNote(why.Status, obstacle.Message), []Warning{obstacle}
	}
	if why.Status.State != StateScheduled {
		why.RecheckAfter = why.evidence.recheckAfter()
	}
	return why
}

func (m *Manager) evidenceFor(result Result, pods Census) evidence {
	return evidence{backend: m.description, group: result.Group, quorum: result.quorum, pods: pods, now: time.Now()}
}

// askBackend adds what an Explainer knows of a gang that is not scheduled.
func (m *Manager) askBackend(ctx context.Context, e evidence) evidence {
	explainer, ok := ability.Of[Explainer](m.backend)
	if !ok || e.scheduled() {
		return e
	}
	found, err := explainer.Explain(ctx, e.group)
	if e.explainFailed = err != nil; e.explainFailed {
		klog.FromContext(ctx).V(2).Info("Could not find out why a gang waits", "podGroup", klog.KObj(e.group), "err", err)
	} else {
		e.explained = found
	}
	return e
}

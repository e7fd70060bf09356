package podgroup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/ability"
)

// A Plan is the group that a gang gets when it starts.
type Plan struct {
	// Group is nil if the gang needs none.
	Group    *PodGroup
	Warnings []Warning

	decorator decorator
	// spares are the other groups of a gang that is split.
	spares []*PodGroup
}

// Plan is a dry run: it computes a gang's group and writes nothing. It reads nothing either, unless
// [Options.Lookups] is set. The owner needs its name, but need not exist yet; the group
// then has no owner reference, and the default RunID is a stand-in.
//
// With [Gang.Run], the group has the name of a new run's. A Plan can decorate the templates of a suspended job on any backend.
func (m *Manager) Plan(ctx context.Context, owner client.Object, gang Gang, _ ...EnsureOption) (Plan, error) {
	plan, err := m.dryRun(ctx, owner, gang, m.options.Lookups)
	if err != nil || plan.decorator.group == nil {
		return plan, err
	}
	if gang.Name == "" && owner.GetName() == "" {
		return Plan{}, invalid(field.Required(field.NewPath("owner", "metadata", "name"), "the group is named after it"))
	}
	if _, err := m.referenceTo(owner); err != nil && plan.Group != nil {
		return Plan{}, err
	}
	return plan, nil
}

// Validate returns the warnings, and the refusal, that [Manager.Reconcile] would give the gang as a new
// job. It does no I/O and takes an owner that is not stored yet, so an admission webhook can call it.
func (m *Manager) Validate(ctx context.Context, owner client.Object, gang Gang, _ ...EnsureOption) ([]Warning, error) {
	plan, err := m.dryRun(ctx, owner, gang, nil)
	return plan.Warnings, err
}

// dryRun is the pass up to its decisions, for a job of which nothing exists yet.
func (m *Manager) dryRun(ctx context.Context, owner client.Object, gang Gang, lookups client.Reader) (Plan, error) {
	gang.Suspended = false
	gang.Finished = false
	w := m.compile(ctx, request{owner: owner, gangs: []Gang{gang}, lookups: lookups, isDryRun: true}).gangs[0]
	noPods := m.newCensus(w, "")
	w = m.atStage(w, &noPods.Whole)
	all := m.decide(w, facts{name: w.key.Name, pods: noPods})
	if all.own.err != nil {
		return Plan{}, all.own.err
	}
	plan := Plan{
		Group:     all.own.group,
		Warnings:  slices.Concat(w.warnings, all.own.warnings),
		decorator: m.decoratorFor(w, all, cmp.Or(all.own.group, w.group)),
	}
	for _, spare := range all.split.spares {
		plan.spares = append(plan.spares, spare.group)
	}
	if renderer, ok := ability.Of[Renderer](m.backend); ok && plan.Group != nil {
		if _, err := renderer.Render(plan.Group); err != nil { // only that tells whether it all fits in the object
			return Plan{}, err
		}
	}
	return plan, nil
}

// Decorate is as [Result.Decorate].
func (p Plan) Decorate(template *corev1.PodTemplateSpec, role string) error {
	return p.decorator.decorate(template, Member{Role: role})
}

// Objects returns the native objects, for an operator that applies them itself.
// There are none if the gang needs no group or the backend stores none. A gang that is split has
// more than one: apply all but the first only once its minimum is bound.
func (p Plan) Objects() ([]*unstructured.Unstructured, error) {
	m := p.decorator.manager
	if p.Group == nil || m == nil || !m.stores {
		return nil, nil
	}
	renderer, ok := ability.Of[Renderer](m.backend)
	if !ok {
		return nil, fmt.Errorf("%w: the %s backend cannot render its objects", errors.ErrUnsupported, m.description.Name)
	}
	var all []*unstructured.Unstructured
	for _, group := range append([]*PodGroup{p.Group}, p.spares...) {
		objects, err := renderer.Render(group)
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}

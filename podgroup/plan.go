package podgroup

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/ability"
)

// A Plan is the group that a gang gets when it runs.
type Plan struct {
	// Group is nil if the gang needs none.
	Group    *PodGroup
	Warnings []Warning

	marker marker
	// spares are the other groups of a gang that is split.
	spares []*PodGroup
}

// Plan is a dry run: it computes a gang's group and writes nothing. It reads nothing either, unless
// [Options.Lookups] is set. The owner needs its name, but need not exist yet; the group
// then has no owner reference, and the default RunID is a stand-in.
//
// A Plan can decorate the templates of a suspended job on any backend.
func (m *Manager) Plan(ctx context.Context, owner client.Object, gang Gang, _ ...EnsureOption) (Plan, error) {
	if !m.splits(&gang) || isNil(owner) {
		return m.planGroup(ctx, owner, gang)
	}
	parts, err := m.splitGang(&gang, m.groupName(request{owner: owner, gang: &gang}), nil)
	if err != nil {
		return Plan{}, err
	}
	plan, err := m.planGroup(ctx, owner, parts.minimum)
	if err != nil {
		return Plan{}, err
	}
	plan.Warnings, plan.marker.roles, plan.marker.spares = append(plan.Warnings, parts.warnings...), gang.Roles, parts.groupOf
	for _, spare := range parts.spares {
		spare.gang.PriorityClassName = plan.Group.Spec.PriorityClassName
		part, err := m.planGroup(ctx, owner, spare.gang)
		if err != nil {
			return Plan{}, err
		}
		plan.spares = append(plan.spares, part.Group)
	}
	return plan, nil
}

func (m *Manager) planGroup(ctx context.Context, owner client.Object, gang Gang) (Plan, error) {
	c, err := m.compileAlone(ctx, owner, &gang, m.options.Lookups)
	if err != nil {
		return Plan{}, err
	}
	if c.group != nil && gang.Name == "" && owner.GetName() == "" {
		return Plan{}, invalid(field.Required(field.NewPath("owner", "metadata", "name"), "the group is named after it"))
	}
	plan := Plan{Warnings: c.warnings, marker: marker{manager: m, mode: c.mode, group: c.group, roles: gang.Roles, podSettings: c.podSettings}}
	if err := plan.marker.tryTemplates(everyRole); err != nil {
		return Plan{}, err
	}
	if c.quorum.size == 0 {
		return plan, nil
	}
	plan.Group = c.group
	plan.Group.Spec = resize(m.description, c, censusOfRoles(gang.Roles))
	if owner.GetUID() != "" {
		kind, err := m.kindOf(owner)
		if err != nil {
			return Plan{}, err
		}
		plan.Group.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, kind)}
	}
	return plan, nil
}

// compileAlone is for the calls that read no stored group.
func (m *Manager) compileAlone(ctx context.Context, owner client.Object, gang *Gang, lookups client.Reader) (compiled, error) {
	c, err := m.compileGang(ctx, request{owner: owner, gang: gang}, lookups)
	if err == nil && !(facts{pods: censusOfRoles(gang.Roles)}).hasStarted() {
		err = c.startErr
	}
	return c, err
}

// Decorate is as [Result.Decorate].
func (p Plan) Decorate(template *corev1.PodTemplateSpec, role string) error {
	return p.marker.decorate(template, role)
}

// Objects returns the native objects, for an operator that applies them itself.
// There are none if the gang needs no group or the backend stores none. A gang that is split has
// more than one: apply all but the first only once its minimum is bound.
func (p Plan) Objects() ([]*unstructured.Unstructured, error) {
	if p.Group == nil || p.marker.manager == nil || !p.marker.manager.stores {
		return nil, nil
	}
	manager := p.marker.manager
	renderer, ok := ability.Of[Renderer](manager.backend)
	if !ok {
		return nil, fmt.Errorf("%w: the %s backend cannot render its objects", errors.ErrUnsupported, manager.description.Name)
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

// Validate returns the warnings, and the error, that the gang itself would cause
// in Ensure or Decorate. It does no I/O and takes an owner that is not stored yet, so an
// admission webhook can call it.
func (m *Manager) Validate(ctx context.Context, owner client.Object, gang Gang, _ ...EnsureOption) ([]Warning, error) {
	parts := split{minimum: gang}
	if m.splits(&gang) && !isNil(owner) {
		var err error
		if parts, err = m.splitGang(&gang, m.groupName(request{owner: owner, gang: &gang}), nil); err != nil {
			return nil, err
		}
	}
	c, err := m.compileAlone(ctx, owner, &parts.minimum, nil)
	if err != nil {
		return nil, err
	}
	if renderer, ok := ability.Of[Renderer](m.backend); ok && c.quorum.size > 0 && c.group.Name != "" {
		if _, err := renderer.Render(c.group); err != nil { // only that tells whether it all fits in the object
			return nil, err
		}
	}
	return append(c.warnings, parts.warnings...), marker{manager: m, mode: c.mode, group: c.group, roles: gang.Roles}.tryTemplates(everyRole)
}

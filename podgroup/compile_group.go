package podgroup

import (
	"context"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/ability"
	"github.com/gangkit/gangkit/internal/keys"
)

// compileGroup works out the group of a gang whose mode is ModeGang.
func (m *Manager) compileGroup(ctx context.Context, request request, lookups client.Reader) (compiled, error) {
	owner, gang, annotations := request.owner, request.gang, request.gang.Annotations
	if gang.InheritAnnotations && m.stores {
		annotations = withInherited(owner.GetAnnotations(), annotations)
	}
	doubts, err := validate(gang, annotations)
	if err != nil {
		return compiled{}, err
	}
	computesTotal := gang.MinResources == nil && !gang.OmitResources && m.description.Has(FeatureMinResources)
	spec, err := m.compileSpec(ctx, owner, gang, lookups, computesTotal)
	if err != nil {
		return compiled{}, err
	}
	schedulers, kept, err := m.resolveSchedulers(gang.Roles)
	if err != nil {
		return compiled{}, err
	}
	for i := range spec.Roles {
		spec.Roles[i].SchedulerName = schedulers[i]
	}
	quorum := quorumOf(&spec, gang.Roles, m.description)

	group := &PodGroup{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Namespace:   owner.GetNamespace(),
		Name:        m.groupName(request),
		Labels:      maps.Clone(gang.Labels),
		Annotations: maps.Clone(annotations),
	}}
	dropped, err := m.dropUnsupported(group)
	if err != nil {
		return compiled{}, err
	}
	in := inheritance{Settings: settingsOf(group)}
	if !request.follows || !m.stores {
		in = m.inherit(in.Settings, owner, gang.Roles)
	}
	if request.pods == nil {
		in = in.withoutRunID()
	}
	if in.applyTo(group); in.RunID == "" {
		group.Spec.RunID = gang.defaultRunID(owner, group.Name)
	}
	var backends []Warning
	if preparer, ok := ability.Of[Preparer](m.backend); ok {
		if backends, err = preparer.Prepare(group); err != nil {
			return compiled{}, err
		}
	}
	return compiled{
		group: group, quorum: quorum, computesTotal: computesTotal, inherited: in.parts, hasRunID: in.RunID != "",
		warnings: slices.Concat(doubts, kept, dropped, in.warnings, m.warnOfUnknownOverhead(gang.Roles), backends),
	}, nil
}

func (m *Manager) compileSpec(ctx context.Context, owner client.Object, gang *Gang, lookups client.Reader, computesTotal bool) (Spec, error) {
	spec, err := shareOut(gang)
	if err != nil {
		return Spec{}, err
	}
	whole := spec.MinMember
	spec.capAtRemaining(gang.Roles)
	spec.takeSettings(gang)
	if gang.OmitRoleMinimums {
		spec.NeedsRoleMinimums, spec.Adopted = false, m.stores && m.description.Has(FeatureRoleMinimums)
	}
	if err := m.nameLevels(&spec); err != nil {
		return Spec{}, err
	}
	if err := sizePods(ctx, lookups, owner.GetNamespace(), gang.Roles, &spec); err != nil {
		return Spec{}, err
	}
	if !computesTotal {
		if spec.MinMember == whole { // a last, smaller wave would wait for room for a whole one
			spec.MinResources = overlaid(nil, gang.MinResources)
		}
		return spec, nil
	}
	for _, name := range m.options.IgnoredResources {
		for i := range spec.Roles {
			delete(spec.Roles[i].PodResources, name)
		}
	}
	spec.MinResources = total(spec.Roles)
	return spec, validateTotal(spec.MinResources)
}

func withInherited(owners, own map[string]string) map[string]string {
	all := make(map[string]string, len(owners)+len(own))
	for key, value := range owners {
		if !strings.HasPrefix(key, "kubectl.kubernetes.io/") && !strings.HasPrefix(key, keys.Prefix) {
			all[key] = value
		}
	}
	maps.Copy(all, own)
	return all
}

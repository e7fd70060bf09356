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

// compileGroup works out the group of a gang whose mode is ModeGang. lookups may be nil.
func (m *Manager) compileGroup(ctx context.Context, w *wanted, gang *Gang, lookups client.Reader) (compiled, error) {
	annotations := m.annotationsOf(w.job.owner, gang)
	doubts, err := validate(gang, annotations, w.job.pods)
	if err != nil {
		return compiled{}, err
	}
	c := compiled{computesTotal: gang.MinResources == nil && !gang.OmitResources && m.description.Has(FeatureMinResources)}
	spec, err := m.compileSpec(ctx, w.key.Namespace, gang, lookups, c.computesTotal)
	if err != nil {
		return compiled{}, err
	}
	otherSchedulers, err := m.resolveSchedulers(spec.Roles)
	if err != nil {
		return compiled{}, err
	}
	c.group = &PodGroup{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: w.key.Namespace, Name: w.key.Name, Labels: maps.Clone(gang.Labels), Annotations: maps.Clone(annotations),
	}}
	c.quorum = m.quorumOf(&spec, gang.Roles)
	whole := c.quorum
	if m.splitsReplicas && spec.listsReplicas() {
		c.replicas = takeReplicasOut(c.group, whole)
		c.quorum = m.quorumOf(&c.group.Spec, gang.Roles)
	}
	dropped, err := m.dropUnsupported(c.group)
	if err != nil {
		return compiled{}, err
	}

	c.stages = stagesOf(gang.Roles)
	unreserved := m.warnOfUnreserved(gang, &spec)

	c.stated = settingsOf(c.group)
	in := inheritance{Settings: c.stated}
	if !w.job.follows || !m.stores {
		in = m.inherit(c.stated, w.job.owner, gang.Roles, whole.Shares)
	}
	in.applyTo(c.group)
	c.inherited = in.names
	if m.stores && gang.Run != "" {
		metav1.SetMetaDataAnnotation(&c.group.ObjectMeta, keys.Run, w.job.recordOf(gang.Run))
	}
	if !m.stores {
		c.runIDs, err = m.compileRun(w, gang, c.group)
	}
	if err != nil {
		return compiled{}, err
	}
	limits, err := m.prepare(c.group)
	if err != nil {
		return compiled{}, err
	}
	c.warnings = slices.Concat(doubts, otherSchedulers, dropped, unreserved, in.warnings, m.warnOfUnknownOverhead(gang.Roles), limits)
	return c, nil
}

func (m *Manager) compileSpec(ctx context.Context, namespace string, gang *Gang, lookups client.Reader, computesTotal bool) (Spec, error) {
	spec, err := shareOut(gang)
	if err != nil {
		return Spec{}, err
	}
	wholeWave := spec.MinMember
	spec.capAtRemaining(gang.Roles)
	isWholeWave := spec.MinMember == wholeWave
	spec.setAsideDeferred(gang.Roles)
	spec.takeSettings(gang)
	if gang.OmitRoleMinimums {
		spec.NeedsRoleMinimums = false
		spec.Adopted = m.stores && m.description.Has(FeatureRoleMinimums)
	}
	if err := m.nameLevels(&spec); err != nil {
		return Spec{}, err
	}
	if err := sizePods(ctx, lookups, namespace, gang.Roles, &spec); err != nil {
		return Spec{}, err
	}
	if !computesTotal {
		if isWholeWave { // a last, smaller wave would wait for room for a whole one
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

// annotationsOf returns those that a gang asks for on its group.
func (m *Manager) annotationsOf(owner client.Object, gang *Gang) map[string]string {
	if !gang.InheritAnnotations || !m.stores {
		return gang.Annotations
	}
	all := map[string]string{}
	for key, value := range owner.GetAnnotations() {
		if !strings.HasPrefix(key, "kubectl.kubernetes.io/") && !strings.HasPrefix(key, keys.Prefix) {
			all[key] = value
		}
	}
	maps.Copy(all, gang.Annotations)
	return all
}

func (m *Manager) prepare(group *PodGroup) ([]Warning, error) {
	preparer, ok := ability.Of[Preparer](m.backend)
	if !ok {
		return nil, nil
	}
	return preparer.Prepare(group)
}

package podgroup

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/keys"
)

// compileGroup works out the group of a gang whose mode is ModeGang.
func (m *Manager) compileGroup(ctx context.Context, owner client.Object, gang *Gang, lookups client.Reader) (compiled, error) {
	annotations := gang.Annotations
	if gang.InheritAnnotations && m.stores {
		annotations = withInherited(owner.GetAnnotations(), annotations)
	}
	doubts, err := validate(gang, annotations)
	if err != nil {
		return compiled{}, err
	}
	computesTotal := gang.MinResources == nil && !gang.OmitResources && m.description.Has(FeatureMinResources)
	spec, err := compileSpec(ctx, owner, gang, lookups, computesTotal)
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
		Name:        gang.groupName(owner),
		Labels:      maps.Clone(gang.Labels),
		Annotations: maps.Clone(annotations),
	}}
	dropped, err := m.dropUnsupported(group)
	if err != nil {
		return compiled{}, err
	}
	var backends []Warning
	if preparer, ok := m.backend.(Preparer); ok {
		if backends, err = preparer.Prepare(group); err != nil {
			return compiled{}, err
		}
	}
	return compiled{group: group, quorum: quorum, computesTotal: computesTotal, warnings: slices.Concat(doubts, kept, dropped, backends)}, nil
}

func compileSpec(ctx context.Context, owner client.Object, gang *Gang, lookups client.Reader, computesTotal bool) (Spec, error) {
	spec, err := shareOut(gang)
	if err != nil {
		return Spec{}, err
	}
	whole := spec.MinMember
	spec.capAtRemaining(gang.Roles)
	spec.Queue = gang.Queue
	spec.PriorityClassName = gang.PriorityClassName
	spec.Preemptible, spec.DisruptionMode = clone(gang.Preemptible), gang.DisruptionMode
	spec.ScheduleTimeout = (gang.ScheduleTimeout + time.Second - 1).Truncate(time.Second)
	spec.Topology = clone(gang.Topology)
	spec.Extensions = slices.Clone(gang.Extensions)
	spec.RunID = gang.runID(owner)
	if err := sizePods(ctx, lookups, owner.GetNamespace(), gang.Roles, &spec); err != nil {
		return Spec{}, err
	}
	if !computesTotal {
		if spec.MinMember == whole { // a last, smaller wave would wait for room for a whole one
			spec.MinResources = overlaid(nil, gang.MinResources)
		}
		return spec, nil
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

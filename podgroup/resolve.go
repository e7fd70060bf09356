package podgroup

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/internal/keys"
)

// A resolution is a Gang worked out for one backend, before any write.
type resolution struct {
	marker
	warnings []Warning
	quorum   quorum
}

// resolve turns a gang into the group that the backend should hold. lookups may be nil.
func (m *Manager) resolve(ctx context.Context, owner client.Object, gang *Gang, lookups client.Reader) (resolution, error) {
	r := resolution{marker: marker{manager: m, mode: gang.Mode}}
	switch {
	case isNil(owner):
		return r, invalid(field.Required(field.NewPath("owner"), ""))
	case gang.Mode != ModeGang && gang.Mode != ModeSchedulerOnly && gang.Mode != ModeOff:
		return r, invalid(field.NotSupported(field.NewPath("mode"), gang.Mode, []Mode{ModeGang, ModeSchedulerOnly, ModeOff}))
	case m.off || gang.Mode == ModeOff:
		r.mode = ModeOff
		return r, nil
	case gang.Mode == ModeSchedulerOnly:
		return r, m.reviewSchedulers(gang.Roles, &r)
	}

	annotations := gang.Annotations
	if gang.InheritAnnotations && m.stores {
		annotations = withInherited(owner.GetAnnotations(), annotations)
	}
	var err error
	if r.warnings, err = validate(gang, annotations); err != nil {
		return r, err
	}
	r.group = &PodGroup{ObjectMeta: metav1.ObjectMeta{
		Namespace:   owner.GetNamespace(),
		Name:        gang.groupName(owner),
		Labels:      maps.Clone(gang.Labels),
		Annotations: maps.Clone(annotations),
	}}
	if err := m.resolveSpec(ctx, owner, gang, lookups, &r); err != nil {
		return r, err
	}
	if err := m.reviewSchedulers(gang.Roles, &r); err != nil {
		return r, err
	}
	if err := m.dropUnsupported(&r); err != nil {
		return r, err
	}
	if preparer, ok := m.backend.(Preparer); ok {
		warnings, err := preparer.Prepare(r.group)
		r.warnings = append(r.warnings, warnings...)
		return r, err
	}
	return r, nil
}

func (g *Gang) groupName(owner client.Object) string {
	if g.Name != "" {
		return g.Name
	}
	return GroupName(owner.GetName())
}

func (g *Gang) runID(owner client.Object) string {
	switch uid := string(owner.GetUID()); {
	case g.RunID != "":
		return g.RunID
	case uid == "": // only in a Plan, for an owner that is not stored yet
		return GroupName(owner.GetNamespace() + "/" + g.groupName(owner))
	case g.Name != "": // one of several gangs, perhaps
		return GroupName(uid + "-" + g.Name)
	default:
		return uid
	}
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

func (m *Manager) resolveSpec(ctx context.Context, owner client.Object, gang *Gang, lookups client.Reader, r *resolution) (err error) {
	spec := &r.group.Spec
	if *spec, err = shareOut(gang); err != nil {
		return err
	}
	r.quorum = quorum{size: spec.MinMember, roles: spec.Roles, byRole: spec.NeedsRoleMinimums || m.description.Has(FeatureRoleMinimums)}
	if m.stores && !m.description.CountsSucceededPods {
		spec.discountSucceeded(gang.Roles)
	}
	spec.Queue = gang.Queue
	spec.PriorityClassName = gang.PriorityClassName
	spec.ScheduleTimeout = (gang.ScheduleTimeout + time.Second - 1).Truncate(time.Second)
	spec.Topology = gang.Topology.clone()
	spec.Extensions = slices.Clone(gang.Extensions)
	spec.RunID = gang.runID(owner)

	if err := sizePods(ctx, lookups, owner.GetNamespace(), gang.Roles, spec); err != nil {
		return err
	}
	switch {
	case gang.MinResources != nil:
		spec.MinResources = overlaid(nil, gang.MinResources)
	case !gang.OmitResources && m.description.Has(FeatureMinResources):
		spec.MinResources, err = total(spec.Roles)
	}
	return err
}

// reviewSchedulers reports each template that will keep another scheduler's name.
func (m *Manager) reviewSchedulers(roles []Role, r *resolution) error {
	wanted := m.description.SchedulerName
	for i := range roles {
		if roles[i].Template == nil || wanted == "" {
			continue
		}
		got, err := m.options.SchedulerPolicy.Resolve(roles[i].Template.Spec.SchedulerName, wanted)
		if err != nil {
			return templateConflict(i, err)
		}
		if got != wanted {
			r.warnings = append(r.warnings, Warning{
				Reason:  WarningSchedulerKept,
				Field:   fmt.Sprintf("roles[%d].template.spec.schedulerName", i),
				Message: fmt.Sprintf("keeps %q in place of %q, so these pods may be placed without their gang", got, wanted),
			})
		}
	}
	return nil
}

// templateConflict makes a failed decoration name its role. It matches both
// ErrInvalid and, where err does, decorate.ErrConflict.
func templateConflict(role int, err error) error {
	detail := strings.TrimPrefix(err.Error(), decorate.ErrConflict.Error()+": ")
	return &InvalidError{Fields: field.ErrorList{field.Forbidden(field.NewPath("roles").Index(role).Child("template"), detail)}, cause: err}
}

func (m *Manager) dropUnsupported(r *resolution) error {
	spec := &r.group.Spec
	for _, s := range m.lacking {
		if !s.usedBy(spec) {
			continue
		}
		if err := m.lose(r, m.description.lacks(s.feature, s.field)); err != nil {
			return err
		}
		s.drop(spec)
	}
	if !m.stores && len(r.group.Labels)+len(r.group.Annotations) > 0 {
		return m.lose(r, m.description.lacks(FeatureStorage, "labels, annotations"))
	}
	return nil
}

// lose reports a setting that will not take effect, or refuses the gang for it.
func (m *Manager) lose(r *resolution, loss Warning) error {
	if m.options.Strict || r.group.Spec.carriesRequiredTopology(loss.Feature) {
		return unsupported(loss)
	}
	r.warnings = append(r.warnings, loss)
	return nil
}

// reportUnkept accounts for what a write did not leave in the stored group.
func (m *Manager) reportUnkept(r *resolution, written WriteResult) error {
	for _, unkept := range written.Unkept {
		if err := m.lose(r, unkept.warning()); err != nil {
			return err
		}
	}
	if r.group.Spec.Adopted = written.Adopted; written.Adopted {
		r.quorum.byRole = r.group.Spec.NeedsRoleMinimums
	}
	for _, s := range settings {
		needsRoleNames := s.feature == FeatureRoleMinimums || s.feature == FeatureSubgroups
		if !written.Adopted || !needsRoleNames || !s.usedBy(&r.group.Spec) {
			continue
		}
		loss := m.description.lacks(s.feature, s.field)
		loss.Message = "not added to a group that was created without them, because its running pods may not name their roles"
		if err := m.lose(r, loss); err != nil {
			return err
		}
	}
	return nil
}

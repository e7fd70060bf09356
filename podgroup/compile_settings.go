package podgroup

import (
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// takeSettings copies what the gang states apart from its size.
func (s *Spec) takeSettings(gang *Gang) {
	s.Queue, s.PriorityClassName, s.RunID = gang.Queue, gang.PriorityClassName, gang.RunID
	s.Preemptible, s.DisruptionMode = clone(gang.Preemptible), gang.DisruptionMode
	s.ScheduleTimeout = (gang.ScheduleTimeout + time.Second - 1).Truncate(time.Second)
	s.Topology, s.Extensions = clone(gang.Topology), slices.Clone(gang.Extensions)
}

// An inheritance fills a gang's settings in from its scheduler's own labels and annotations.
type inheritance struct {
	Settings
	// parts are those that the gang itself did not state.
	parts    []settingPart
	warnings []Warning
}

// inherit prefers the gang's own value, then the job's, then that of the first role's template.
func (m *Manager) inherit(own Settings, owner metav1.Object, roles []Role) inheritance {
	in := inheritance{Settings: own}
	if m.settingsDecorator == nil {
		return in
	}
	found, problems := m.settingsDecorator.ReadSettings(owner)
	in.take(found, problems, root("owner"))
	for i := range roles {
		if roles[i].Template == nil {
			continue
		}
		found, problems := m.settingsDecorator.ReadSettings(roles[i].Template)
		if own.PriorityClassName != "" {
			found.PriorityClassName = "" // it still ranks the pods within the gang
		}
		in.take(found, problems, templatePath(i))
	}
	// A label that only stands in for the queue's own loses nothing when there is a queue.
	in.warnings = slices.DeleteFunc(in.warnings, func(w Warning) bool { return w.Feature == FeatureQueue && in.Queue != "" })
	return in
}

func templatePath(role int) path {
	return func() *field.Path { return field.NewPath("roles").Index(role).Child("template") }
}

func (in *inheritance) take(found Settings, problems []Warning, at path) {
	for _, problem := range problems {
		problem.Field = at().Child(problem.Field).String()
		in.warnings = append(in.warnings, problem)
	}
	for _, part := range found.parts() {
		switch part.text(in.Settings) {
		case "":
			in.Settings, in.parts = part.copied(in.Settings, found), append(in.parts, part)
		case part.text(found):
		default:
			conflict := Warning{
				Reason: WarningIgnored, Field: at().String(),
				Message: fmt.Sprintf("asks for %s as %s, but the gang has only one, which is %s", part.quoted(found), part.field, part.quoted(in.Settings)),
			}
			if part.is(topologyPart) && found.Topology.required() {
				conflict.Feature = FeatureRequiredTopology
			}
			in.warnings = append(in.warnings, conflict)
		}
	}
}

// withoutRunID is for a call that cannot see the pods. They may have the id that an earlier
// release chose, and the scheduler would take a replacement with another for a new gang.
func (in inheritance) withoutRunID() inheritance {
	if slices.ContainsFunc(in.parts, runIDPart.is) {
		in.warnings = append(in.warnings, Warning{
			Reason: WarningIgnored, Field: runIDPart.field,
			Message: fmt.Sprintf("the job's own id, %s, is not used; the operator must set Gang.RunID, or call Reconcile", runIDPart.quoted(in.Settings)),
		})
		in.RunID, in.parts = "", slices.DeleteFunc(in.parts, runIDPart.is)
	}
	return in
}

// nameLevels puts the scheduler's name for each topology level into spec.
func (m *Manager) nameLevels(spec *Spec) error {
	levels := m.options.TopologyLevels
	if levels == nil {
		return nil
	}
	var v validator
	rename := func(at path, topology *Topology) {
		if topology == nil || topology.Level == "" {
			return
		}
		level, known := levels[topology.Level]
		if !known {
			v.errs = append(v.errs, field.NotSupported(at().Child("level"), topology.Level, slices.Sorted(maps.Keys(levels))))
			return
		}
		topology.Level = level
	}
	rename(root("topology"), spec.Topology)
	for i, role := range spec.Roles {
		rename(root("roles").index(i).child("topology"), role.Topology)
		if role.Subgroup != nil {
			rename(root("roles").index(i).child("subgroup.topology"), role.Subgroup.Topology)
		}
	}
	return invalid(v.errs...)
}

package podgroup

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gangkit/gangkit/internal/census"
)

const ownerField = "owner"

// takeSettings copies what the gang states apart from its size.
func (s *Spec) takeSettings(gang *Gang) {
	s.Queue = gang.Queue
	s.PriorityClassName = gang.PriorityClassName
	s.Preemptible = clone(gang.Preemptible)
	s.DisruptionMode = gang.DisruptionMode
	s.ScheduleTimeout = (gang.ScheduleTimeout + time.Second - 1).Truncate(time.Second)
	s.Topology = clone(gang.Topology)
	s.RunID = gang.RunID
	s.Extensions = slices.Clone(gang.Extensions)
}

// An inheritance fills a gang's settings in from its scheduler's own labels and annotations.
type inheritance struct {
	Settings
	// names are of the settings that the job gives there, and that the Gang does not state. One
	// that may not be used has no value, but a stored group still keeps its own.
	names    []string
	warnings []Warning
}

// inherit prefers the gang's own value, then the owner's, then that of the first role's template.
// shares are those of the roles.
func (m *Manager) inherit(stated Settings, owner metav1.Object, roles []Role, shares []census.Share) inheritance {
	if m.settingsDecorator == nil {
		return inheritance{Settings: stated}
	}
	in := inheritance{Settings: stated.clone()}
	in.take(m.readSettings(owner, field.NewPath(ownerField)))
	for i, role := range roles {
		if role.Template == nil {
			continue
		}
		found := m.readSettings(role.Template, templatePath(i))
		if stated.PriorityClassName != "" {
			found.PriorityClassName = "" // it still ranks the pods within the gang
		}
		if !shares[i].IsInMinimum() {
			// A quota on a class limits pods alone, so it would not stop a gang that needs none of that class.
			found.withhold(prioritySetting)
		}
		in.take(found)
	}
	in.names = slices.DeleteFunc(sortedOnce(in.names), func(name string) bool { return stated.text(name) != "" })
	// A label that only stands in for the queue's own loses nothing when there is a queue.
	in.warnings = slices.DeleteFunc(in.warnings, func(w Warning) bool { return w.Feature == FeatureQueue && in.Queue != "" })
	return in
}

// foundSettings are what one object says.
type foundSettings struct {
	Settings
	at *field.Path
	// withheld names those that it gives, and that may not be used.
	withheld []string
	problems []Warning
}

func (m *Manager) readSettings(object metav1.Object, at *field.Path) foundSettings {
	settings, problems := m.settingsDecorator.ReadSettings(object)
	found := foundSettings{Settings: settings, at: at}
	for _, problem := range problems {
		problem.Field = at.Child(problem.Field).String()
		found.problems = append(found.problems, problem)
	}
	if textSize(found.Annotations) > maxMetadataBytes {
		found.refuse(fmt.Sprintf("has more than %d bytes of annotations for the pod group", maxMetadataBytes), Settings{Annotations: found.Annotations}.names()...)
	}
	if found.Topology == nil || m.isSchedulersLevel(found.Topology.Level) {
		return found
	}
	if problem := m.nameLevel(at, found.Topology); problem != nil {
		found.refuse("asks for an unknown topology level: "+problem.ErrorBody(), topologySetting)
	}
	return found
}

func (f *foundSettings) refuse(why string, names ...string) {
	f.problems = append(f.problems, Warning{Reason: WarningInvalid, Field: f.at.String(), Message: why})
	for _, name := range names {
		f.withhold(name)
	}
}

func (f *foundSettings) withhold(name string) {
	if f.text(name) != "" {
		f.withheld = append(f.withheld, name)
		f.copy(name, Settings{})
	}
}

func (in *inheritance) take(found foundSettings) {
	in.warnings = append(in.warnings, found.problems...)
	in.names = append(in.names, found.withheld...)
	for _, name := range found.names() {
		if in.text(name) == "" {
			in.copy(name, found.Settings)
			in.names = append(in.names, name)
		} else if in.text(name) != found.text(name) {
			in.warnOfConflict(name, found)
		}
	}
}

func (in *inheritance) warnOfConflict(name string, found foundSettings) {
	conflict := Warning{
		Reason: WarningIgnored, Field: found.at.String(),
		Message: fmt.Sprintf("asks for %s as %s, but the gang has only one, which is %s", found.quoted(name), name, in.quoted(name)),
	}
	if name == topologySetting && found.Topology.required() {
		conflict.Feature = FeatureRequiredTopology
	}
	in.warnings = append(in.warnings, conflict)
}

func sortedOnce(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

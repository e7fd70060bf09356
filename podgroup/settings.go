package podgroup

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gangkit/gangkit/decorate"
)

// A SettingsDecorator is a [Backend] whose scheduler has its own labels and annotations for a queue,
// a priority and the like. Without it, the Manager knows only what the [Gang] says.
type SettingsDecorator interface {
	// ReadSettings returns what a job or a *corev1.PodTemplateSpec says in those. It leaves out
	// what is invalid or unsupported, and returns a WarningInvalid or WarningIgnored for that, whose
	// Field is a path in the object. It runs on every reconcile, so it does no I/O.
	ReadSettings(object metav1.Object) (Settings, []Warning)
	// DecorateSettings returns the edits that give settings to a pod that is in no gang, and the
	// settings that a pod cannot carry.
	DecorateSettings(settings Settings) (edits []decorate.Edit, left Settings)
}

// Settings are the fields of a [Gang] that can also come from a scheduler's own labels and
// annotations. They are for backend authors.
type Settings struct {
	Queue, PriorityClassName, RunID string
	Preemptible                     *bool
	Topology                        *Topology
	// Labels and Annotations are for the group. On a backend that stores none, [Preparer] gets them.
	Labels, Annotations map[string]string
}

func settingsOf(group *PodGroup) Settings {
	spec := &group.Spec
	return Settings{
		Queue: spec.Queue, PriorityClassName: spec.PriorityClassName, RunID: spec.RunID, Preemptible: spec.Preemptible,
		Topology: spec.Topology, Labels: group.Labels, Annotations: group.Annotations,
	}
}

func (s Settings) applyTo(group *PodGroup) {
	spec := &group.Spec
	spec.Queue, spec.PriorityClassName, spec.RunID, spec.Preemptible = s.Queue, s.PriorityClassName, s.RunID, s.Preemptible
	spec.Topology, group.Labels, group.Annotations = s.Topology, s.Labels, s.Annotations
}

// A settingPart is one value in Settings.
type settingPart struct {
	// field is its path in a Gang.
	field string
	// text is "" if the value is not set.
	text func(Settings) string
	// copied returns to with from's value. It changes no map.
	copied func(to, from Settings) Settings
}

var (
	queuePart = settingPart{
		"queue",
		func(s Settings) string { return s.Queue },
		func(to, from Settings) Settings { to.Queue = from.Queue; return to },
	}
	priorityPart = settingPart{
		"priorityClassName",
		func(s Settings) string { return s.PriorityClassName },
		func(to, from Settings) Settings { to.PriorityClassName = from.PriorityClassName; return to },
	}
	runIDPart = settingPart{
		"runID",
		func(s Settings) string { return s.RunID },
		func(to, from Settings) Settings { to.RunID = from.RunID; return to },
	}
	preemptiblePart = settingPart{
		"preemptible",
		func(s Settings) string {
			if s.Preemptible == nil {
				return ""
			}
			return strconv.FormatBool(*s.Preemptible)
		},
		func(to, from Settings) Settings { to.Preemptible = from.Preemptible; return to },
	}
	topologyPart = settingPart{
		"topology",
		func(s Settings) string {
			switch {
			case s.Topology.required():
				return strings.TrimSpace("required " + s.Topology.Level)
			case s.Topology.preferred():
				return strings.TrimSpace("preferred " + s.Topology.Level)
			default:
				return ""
			}
		},
		func(to, from Settings) Settings { to.Topology = from.Topology; return to },
	}
)

// parts returns those that are set, in a fixed order.
func (s Settings) parts() (parts []settingPart) {
	for _, part := range [...]settingPart{queuePart, priorityPart, runIDPart, preemptiblePart, topologyPart} {
		if part.text(s) != "" {
			parts = append(parts, part)
		}
	}
	parts = appendEntries(parts, "labels", s.Labels, func(s *Settings) *map[string]string { return &s.Labels })
	return appendEntries(parts, "annotations", s.Annotations, func(s *Settings) *map[string]string { return &s.Annotations })
}

func appendEntries(parts []settingPart, name string, entries map[string]string, in func(*Settings) *map[string]string) []settingPart {
	if len(entries) == 0 {
		return parts
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		parts = append(parts, settingPart{
			fmt.Sprintf("%s[%s]", name, key),
			func(s Settings) string { return (*in(&s))[key] },
			func(to, from Settings) Settings {
				value := (*in(&from))[key]
				if *in(&to) = labels.Merge(*in(&to), labels.Set{key: value}); value == "" {
					delete(*in(&to), key)
				}
				return to
			},
		})
	}
	return parts
}

func (p settingPart) is(other settingPart) bool { return p.field == other.field }

// quoted shows a part's value in a message.
func (p settingPart) quoted(s Settings) string {
	if text := p.text(s); text != "" {
		return strconv.Quote(shortened(text, maxQuotedBytes))
	}
	return "none"
}

package podgroup

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/internal/report"
)

// A SettingsDecorator is a [Backend] whose scheduler has its own labels and annotations for a queue,
// a priority and the like. Without it, the Manager knows only what the [Gang] says.
type SettingsDecorator interface {
	// ReadSettings returns what a job or a *corev1.PodTemplateSpec says in those. It leaves out
	// what is invalid or unsupported, and returns a WarningInvalid or WarningIgnored for that, whose
	// Field is a path in the object. It runs on every reconcile, so it does no I/O. The caller
	// may change the result.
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
	group.Spec.Queue = s.Queue
	group.Spec.PriorityClassName = s.PriorityClassName
	group.Spec.RunID = s.RunID
	group.Spec.Preemptible = s.Preemptible
	group.Spec.Topology = s.Topology
	group.Labels = s.Labels
	group.Annotations = s.Annotations
}

// A setting's name is its path in a Gang, such as queue or labels[key]. Clusters store
// these names, so they can never change.
const (
	queueSetting       = "queue"
	prioritySetting    = "priorityClassName"
	runIDSetting       = "runID"
	preemptibleSetting = "preemptible"
	topologySetting    = "topology"

	labelSettings      = "labels["
	annotationSettings = "annotations["
)

// names returns those of the settings that have a value, in a fixed order.
func (s Settings) names() (names []string) {
	for _, name := range [...]string{queueSetting, prioritySetting, runIDSetting, preemptibleSetting, topologySetting} {
		if s.text(name) != "" {
			names = append(names, name)
		}
	}
	fields := len(names)
	for key := range s.Labels {
		names = append(names, labelSettings+key+"]")
	}
	for key := range s.Annotations {
		names = append(names, annotationSettings+key+"]")
	}
	slices.Sort(names[fields:])
	return names
}

// text returns "" for a setting that has no value.
func (s Settings) text(name string) string {
	switch {
	case name == queueSetting:
		return s.Queue
	case name == prioritySetting:
		return s.PriorityClassName
	case name == runIDSetting:
		return s.RunID
	case name == preemptibleSetting && s.Preemptible != nil:
		return strconv.FormatBool(*s.Preemptible)
	case name == topologySetting && s.Topology.required():
		return strings.TrimSpace("required " + s.Topology.Level)
	case name == topologySetting && s.Topology.preferred():
		return strings.TrimSpace("preferred " + s.Topology.Level)
	}
	if key, ok := keyIn(name, labelSettings); ok {
		return s.Labels[key]
	}
	if key, ok := keyIn(name, annotationSettings); ok {
		return s.Annotations[key]
	}
	return ""
}

// quoted shows a setting's value in a message.
func (s Settings) quoted(name string) string {
	if s.text(name) == "" {
		return "none"
	}
	return strconv.Quote(report.Shortened(s.text(name), maxQuotedBytes))
}

// copy gives s from's value of one setting. The maps of s must be its own.
func (s *Settings) copy(name string, from Settings) {
	switch name {
	case queueSetting:
		s.Queue = from.Queue
	case prioritySetting:
		s.PriorityClassName = from.PriorityClassName
	case runIDSetting:
		s.RunID = from.RunID
	case preemptibleSetting:
		s.Preemptible = from.Preemptible
	case topologySetting:
		s.Topology = from.Topology
	}
	if key, ok := keyIn(name, labelSettings); ok {
		s.Labels = withEntry(s.Labels, key, from.Labels[key])
	}
	if key, ok := keyIn(name, annotationSettings); ok {
		s.Annotations = withEntry(s.Annotations, key, from.Annotations[key])
	}
}

func (s Settings) clone() Settings {
	s.Labels = maps.Clone(s.Labels)
	s.Annotations = maps.Clone(s.Annotations)
	return s
}

// keyIn returns the key in a name such as labels[key]. A stored name is open to edits, and
// must not lead to gangkit's own keys.
func keyIn(name, family string) (key string, ok bool) {
	key, ok = strings.CutPrefix(name, family)
	return strings.TrimSuffix(key, "]"), ok && !strings.HasPrefix(key, keys.Prefix)
}

// withEntry removes the key if the value is empty.
func withEntry(entries map[string]string, key, value string) map[string]string {
	if value == "" {
		delete(entries, key)
		return entries
	}
	if entries == nil {
		entries = map[string]string{}
	}
	entries[key] = value
	return entries
}

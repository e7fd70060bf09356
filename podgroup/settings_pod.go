package podgroup

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/internal/keys"
)

// A group can be deleted while no operator runs, and its job may no longer say what it had. So
// each pod has a note of its group's inherited settings. A template gets none: it may outlive
// the run, and to change it can restart pods.

// maxNoteBytes keeps a job with very many annotations from passing them on to each pod.
const maxNoteBytes = 4 << 10

// A settingsNote is the value of the [keys.Settings] annotation. Clusters store it.
type settingsNote struct {
	Queue             string            `json:"queue,omitempty"`
	PriorityClassName string            `json:"priorityClassName,omitempty"`
	Preemptible       *bool             `json:"preemptible,omitempty"`
	Topology          *notedTopology    `json:"topology,omitempty"`
	Labels            map[string]string `json:"labels,omitempty"`
	Annotations       map[string]string `json:"annotations,omitempty"`
}

type notedTopology struct {
	Level    string `json:"level,omitempty"`
	Required bool   `json:"required,omitempty"`
}

func noteSettings(pod *corev1.PodTemplateSpec, group *PodGroup) error {
	if len(group.Spec.Inherited) == 0 {
		return nil
	}
	var s Settings
	for _, name := range group.Spec.Inherited {
		s.copy(name, settingsOf(group))
	}
	note, err := json.Marshal(settingsNote{s.Queue, s.PriorityClassName, s.Preemptible, (*notedTopology)(s.Topology), s.Labels, s.Annotations})
	if err != nil || len(note) > maxNoteBytes {
		return err
	}
	return decorate.Apply(pod, decorate.ReplaceAnnotation(keys.Settings, string(note)))
}

// groupNotedOn returns a lost group as far as one of its pods tells of it, or nil. Whoever may edit the
// pod can have written the note. So where it has what no label could give, the asked setting stands.
func (m *Manager) groupNotedOn(pod *corev1.Pod, w *wanted) *PodGroup {
	var note settingsNote
	if pod == nil || json.Unmarshal([]byte(pod.Annotations[keys.Settings]), &note) != nil {
		return nil
	}
	noted := Settings{
		Queue: note.Queue, PriorityClassName: note.PriorityClassName, Preemptible: note.Preemptible,
		Topology: (*Topology)(note.Topology), Labels: note.Labels, Annotations: note.Annotations,
	}
	allowed := m.allowedOf(noted, pod)
	for _, name := range noted.names() {
		if allowed.text(name) != noted.text(name) {
			noted.copy(name, settingsOf(w.group))
		}
	}
	group := &PodGroup{Spec: Spec{Inherited: noted.names()}}
	for _, name := range w.stated.names() { // the note leaves these out
		if noted.text(name) == "" {
			noted.copy(name, w.stated)
		}
	}
	noted.applyTo(group)
	return group
}

// allowedOf returns those of the noted settings that the pod's job could have asked for by itself.
func (m *Manager) allowedOf(noted Settings, pod *corev1.Pod) Settings {
	metadata := metav1.ObjectMeta{Labels: noted.Labels, Annotations: noted.Annotations}
	template := &corev1.PodTemplateSpec{ObjectMeta: metadata, Spec: pod.Spec}
	var allowed inheritance
	allowed.take(m.readSettings(&metadata, nil))
	allowed.take(m.readSettings(template, nil))
	allowed.Queue = noted.Queue
	allowed.Preemptible = noted.Preemptible
	if noted.Topology != nil && m.isSchedulersLevel(noted.Topology.Level) {
		allowed.Topology = noted.Topology
	}
	if _, left := m.settingsDecorator.DecorateSettings(noted); left.PriorityClassName == "" { // a label can give any class
		allowed.PriorityClassName = noted.PriorityClassName
	}
	return allowed.Settings
}

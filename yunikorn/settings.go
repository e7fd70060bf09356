package yunikorn

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
)

// keptAnnotation lists the annotations of a decorated template that are its author's.
const keptAnnotation = keys.Prefix + "kept"

// ReadSettings takes the id and the queue in YuniKorn's order of preference. They must be label
// values, because YuniKorn copies them into the labels of placeholders.
func (*backend) ReadSettings(object metav1.Object) (podgroup.Settings, []podgroup.Warning) {
	r, isValue := contract.NewSettingsReader(object), validation.IsValidLabelValue
	settings := podgroup.Settings{Queue: cmp.Or(r.Label(queueKey, isValue), r.Annotation(queueKey, isValue))}
	if r.Pod == nil {
		settings.RunID = cmp.Or(r.Label(applicationKey, isValue), r.Annotation(applicationKey, isValue))
	} else {
		settings.Queue = cmp.Or(settings.Queue, r.Label(legacyQueueLabel, isValue))
		if r.Labels[applicationKey] == "" { // with it, the template is in a gang already
			settings.RunID = cmp.Or(r.Annotation(applicationKey, isValue), r.Label(legacyApplicationLabel, isValue))
		}
	}

	authored := []string{taskGroupsAnnotation, parametersAnnotation}
	if template, ok := object.(*corev1.PodTemplateSpec); ok {
		authored = authoredAnnotations(template)
	}
	for _, key := range authored {
		settings.Annotations = contract.With(settings.Annotations, key, r.Annotations[key])
	}
	if text := settings.Annotations[taskGroupsAnnotation]; text != "" && parseTaskGroups(text) == nil {
		r.Ignore(taskGroupsAnnotation, "", "it must be a JSON list of task groups, each with a name, a minMember and a minResource")
		delete(settings.Annotations, taskGroupsAnnotation)
	}
	return settings, r.Warnings
}

var ownParameters = regexp.MustCompile(`^gangSchedulingStyle=(Hard|Soft)( placeholderTimeoutInSeconds=\d+)?$`)

// authoredAnnotations tells what a template's author wrote from what an earlier Decorate did,
// which must follow the gang. The first release left no sign of that but the values themselves.
func authoredAnnotations(template *corev1.PodTemplateSpec) []string {
	annotations := template.Annotations
	if annotations[taskGroupsAnnotation]+annotations[parametersAnnotation] == "" {
		return nil
	}
	kept, listed := annotations[keptAnnotation]
	isDecorated := listed || (template.Labels[applicationKey] != "" && annotations[taskGroupsAnnotation] != "" && ownParameters.MatchString(annotations[parametersAnnotation]))
	return slices.DeleteFunc([]string{taskGroupsAnnotation, parametersAnnotation}, func(key string) bool {
		return annotations[key] == "" || (isDecorated && !strings.Contains(kept, key))
	})
}

// parseTaskGroups returns nil for a text that YuniKorn would discard.
func parseTaskGroups(text string) (groups []TaskGroup) {
	// Amounts are left as text: a huge exponent would take hours to parse.
	var given []struct {
		Name        string                     `json:"name"`
		MinMember   int32                      `json:"minMember"`
		MinResource map[string]json.RawMessage `json:"minResource"`
	}
	if json.Unmarshal([]byte(text), &given) != nil {
		return nil
	}
	for _, group := range given {
		if group.Name == "" || group.MinMember < 1 || group.MinResource == nil {
			return nil
		}
		groups = append(groups, TaskGroup{Name: group.Name, MinMember: group.MinMember})
	}
	return groups
}

// DecorateSettings writes the id and the queue, which need no gang.
func (b *backend) DecorateSettings(settings podgroup.Settings) ([]decorate.Edit, podgroup.Settings) {
	var edits contract.PodEdits
	if b.options.LegacyLabels {
		edits.Label(legacyApplicationLabel, new(settings.RunID))
		edits.Label(legacyQueueLabel, new(settings.Queue))
	}
	if settings.RunID != "" && len(validation.IsValidLabelValue(settings.RunID)) == 0 {
		edits = append(edits, decorate.DefaultLabel(applicationKey, settings.RunID))
	}
	edits.Label(queueKey, &settings.Queue)
	return edits, settings
}

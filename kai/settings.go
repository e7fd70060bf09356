package kai

import (
	"cmp"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/podgroup"
)

// KAI's pod-grouper reads these from a pod and from its owners.
const (
	queueLabel          = "kai.scheduler/queue"
	projectLabel        = "project"
	priorityLabel       = "priorityClassName"
	preemptibilityLabel = "kai.scheduler/preemptibility"
	nodePoolLabel       = "kai.scheduler/node-pool"

	delayAnnotation     = "kai.scheduler/preemption-delay"
	stalenessAnnotation = "kai.scheduler/staleness-grace-period"
	topologyAnnotation  = "kai.scheduler/topology"
	requiredAnnotation  = "kai.scheduler/topology-required-placement"
	preferredAnnotation = "kai.scheduler/topology-preferred-placement"
)

var isPreemptibility = contract.OneOf(preemptible, nonPreemptible, semiPreemptible)

// ReadSettings finds what the pod-grouper would, had Decorate not turned it off.
func (b *backend) ReadSettings(object metav1.Object) (podgroup.Settings, []podgroup.Warning) {
	r := contract.NewSettingsReader(object)
	preemptibility := r.Label(preemptibilityLabel, isPreemptibility)
	settings := podgroup.Settings{
		Queue:             r.Label(queueLabel, contract.IsName),
		PriorityClassName: cmp.Or(r.Label(priorityLabel, contract.IsName), r.PriorityClass()),
		Preemptible:       decodePreemptibility(preemptibility),
		Topology:          b.readTopology(&r),
		Labels:            contract.With(nil, nodePoolLabel, r.Label(nodePoolLabel, validation.IsValidLabelValue)),
	}
	if preemptibility == semiPreemptible {
		settings.Labels = contract.With(settings.Labels, preemptibilityLabel, semiPreemptible)
	}
	if settings.Topology != nil && b.options.Topology == "" {
		settings.Annotations = contract.With(settings.Annotations, topologyAnnotation, r.Annotations[topologyAnnotation])
	}
	settings.Annotations = contract.With(settings.Annotations, delayAnnotation, r.Annotation(delayAnnotation, isDelay))
	settings.Annotations = contract.With(settings.Annotations, stalenessAnnotation, r.Annotation(stalenessAnnotation, isDuration))
	r.Ignore("kai.scheduler/batch-min-member", "", "the operator sets the minimum")
	r.Ignore("kai.scheduler/segment-size", "", "the operator divides the gang")
	r.Ignore("kai.scheduler/segment-topology-required-placement", podgroup.FeatureRequiredTopology, "the operator divides the gang")
	if r.Labels[projectLabel] != "" && settings.Queue == "" {
		// The key is too common to take for a queue's name.
		r.Warnings = append(r.Warnings, podgroup.Warning{
			Reason: podgroup.WarningIgnored, Field: "metadata.labels[" + projectLabel + "]", Feature: podgroup.FeatureQueue,
			Message: "is not taken for the queue, as KAI's pod-grouper would; set the label " + queueLabel,
		})
	}
	return settings, r.Warnings
}

func (b *backend) readTopology(r *contract.SettingsReader) *podgroup.Topology {
	required, preferred := r.Annotation(requiredAnnotation, validation.IsQualifiedName), r.Annotation(preferredAnnotation, validation.IsQualifiedName)
	if required+preferred == "" {
		return nil
	}
	ignore := func(why string) *podgroup.Topology {
		r.Ignore(requiredAnnotation, podgroup.FeatureRequiredTopology, why)
		r.Ignore(preferredAnnotation, podgroup.FeaturePreferredTopology, why)
		return nil
	}
	switch name := cmp.Or(r.Annotation(topologyAnnotation, contract.IsName), b.options.Topology); {
	case name == "":
		return ignore("the annotation " + topologyAnnotation + " must name a KAI topology")
	case b.options.Topology != "" && name != b.options.Topology:
		return ignore(fmt.Sprintf("the operator's KAI topology is %q, and the job's is %q", b.options.Topology, name))
	case required != "":
		r.Ignore(preferredAnnotation, podgroup.FeaturePreferredTopology, "a gang has one level, and the required one is used")
		return &podgroup.Topology{Level: required, Required: true}
	default:
		return &podgroup.Topology{Level: preferred}
	}
}

func isDuration(value string) []string {
	if _, err := time.ParseDuration(value); err != nil {
		return []string{"must be a duration, such as 30s"}
	}
	return nil
}

func isDelay(value string) []string {
	if delay, _ := time.ParseDuration(value); delay < 0 {
		return []string{"must not be negative"}
	}
	return isDuration(value)
}

// applyMetadata turns the group's labels and annotations into the fields that the scheduler reads.
func applyMetadata(labels, annotations map[string]string, spec *PodGroupSpec) {
	if labels[preemptibilityLabel] == semiPreemptible && spec.Preemptibility == "" {
		spec.Preemptibility = semiPreemptible
	}
	if constraint := spec.TopologyConstraint; constraint != nil && constraint.Topology == "" {
		constraint.Topology = annotations[topologyAnnotation]
	}
	spec.PreemptionDelay = durationOf(annotations[delayAnnotation])
	spec.StalenessGracePeriod = cmp.Or(durationOf(annotations[stalenessAnnotation]), spec.StalenessGracePeriod)
}

func durationOf(text string) *metav1.Duration {
	duration, err := time.ParseDuration(text)
	if err != nil {
		return nil
	}
	return &metav1.Duration{Duration: duration}
}

// DecorateSettings writes what the pod-grouper reads from a pod. It reads a topology from the job alone.
func (*backend) DecorateSettings(settings podgroup.Settings) ([]decorate.Edit, podgroup.Settings) {
	var edits contract.PodEdits
	edits.Label(queueLabel, &settings.Queue)
	edits.Label(priorityLabel, &settings.PriorityClassName)
	edits.Label(preemptibilityLabel, new(cmp.Or(encodePreemptibility(settings.Preemptible), settings.Labels[preemptibilityLabel])))
	edits.Label(nodePoolLabel, new(settings.Labels[nodePoolLabel]))
	edits.Annotation(delayAnnotation, settings.Annotations[delayAnnotation])
	edits.Annotation(stalenessAnnotation, settings.Annotations[stalenessAnnotation])
	settings.Preemptible = nil
	settings.Labels = nil
	settings.Annotations = nil
	return edits, settings
}

package volcano

import (
	"cmp"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/podgroup"
)

// Volcano's controller reads the annotations. The labels are KubeRay's, and are in Volcano's guides.
const (
	queueLabel      = "volcano.sh/queue-name"
	topologyModeKey = "volcano.sh/network-topology-mode"
	tierAnnotation  = "volcano.sh/network-topology-highest-tier"
	tierLabel       = "volcano.sh/network-topology-highest-tier-allowed"
	// The scheduler reads this beside the key with its prefix.
	slaAnnotation = "sla-waiting-time"
)

// ReadSettings finds what Volcano's controller would put on a group of its own making.
func (*backend) ReadSettings(object metav1.Object) (podgroup.Settings, []podgroup.Warning) {
	r := contract.NewSettingsReader(object)
	settings := podgroup.Settings{
		Queue:             cmp.Or(r.Annotation(v1beta1.QueueNameAnnotationKey, contract.IsName), r.Label(queueLabel, contract.IsName)),
		PriorityClassName: r.PriorityClass(),
		Topology:          readTopology(&r),
	}
	r.Ignore(v1beta1.VolcanoGroupMinMemberAnnotationKey, "", "the operator sets the minimum")
	r.Ignore(v1beta1.VolcanoGroupMinResourcesAnnotationKey, "", "the operator sets minResources")
	if r.Pod != nil {
		// A pod's label for preemption works where it is, and may differ between roles.
		for _, key := range [...]string{v1beta1.PodPreemptable, v1beta1.RevocableZone, v1beta1.JDBMinAvailable, v1beta1.JDBMaxUnavailable} {
			settings.Annotations = contract.With(settings.Annotations, key, r.Annotations[key])
		}
		return settings, r.Warnings
	}

	if may, err := strconv.ParseBool(cmp.Or(r.Annotation(v1beta1.PodPreemptable, isBool), r.Label(v1beta1.PodPreemptable, isBool))); err == nil {
		settings.Preemptible = &may
	}
	for key, value := range r.Annotations {
		switch key {
		case taskKey, topologyModeKey, tierAnnotation, v1beta1.PodPreemptable:
		default:
			if key == slaAnnotation || strings.HasPrefix(key, v1beta1.AnnotationPrefix) {
				settings.Annotations = contract.With(settings.Annotations, key, value)
			}
		}
	}
	return settings, r.Warnings
}

func readTopology(r *contract.SettingsReader) *podgroup.Topology {
	faults := len(r.Warnings)
	mode := cmp.Or(r.Annotation(topologyModeKey, isTopologyMode), r.Label(topologyModeKey, isTopologyMode))
	tier := cmp.Or(r.Annotation(tierAnnotation, isTier), r.Label(tierLabel, isTier))
	if mode+tier == "" || len(r.Warnings) > faults {
		return nil
	}
	return &podgroup.Topology{Level: tier, Required: !strings.EqualFold(mode, string(v1beta1.SoftNetworkTopologyMode))}
}

func isTopologyMode(value string) []string {
	return contract.OneOf(string(v1beta1.HardNetworkTopologyMode), string(v1beta1.SoftNetworkTopologyMode))(strings.ToLower(value))
}

func isTier(value string) []string {
	if tier, err := strconv.Atoi(value); err != nil || tier < 0 {
		return []string{"must be the number of a tier"}
	}
	return nil
}

func isBool(value string) []string {
	if _, err := strconv.ParseBool(value); err != nil {
		return []string{"must be true or false"}
	}
	return nil
}

// DecorateSettings writes what Volcano's controller reads from a pod that names no group.
func (*backend) DecorateSettings(settings podgroup.Settings) ([]decorate.Edit, podgroup.Settings) {
	var edits contract.PodEdits
	if len(contract.IsName(settings.Queue)) == 0 {
		edits.Annotation(v1beta1.QueueNameAnnotationKey, settings.Queue)
		settings.Queue = ""
	}
	if may := settings.Preemptible; may != nil {
		edits = append(edits, preemptable(*may))
		settings.Preemptible = nil
	}
	if topology := settings.Topology; topology != nil && (topology.Level == "" || isTier(topology.Level) == nil) {
		edits.Annotation(topologyModeKey, string(encodeTopology(topology).Mode))
		edits.Annotation(tierAnnotation, topology.Level)
		settings.Topology = nil
	}
	return edits, settings
}

// preemptable is a label, because the annotation would also open revocable nodes to the pod.
func preemptable(may bool) decorate.Edit {
	return decorate.DefaultLabel(v1beta1.PodPreemptable, strconv.FormatBool(may))
}

// Package annotation reads the settings that a workload or a pod gives in gangkit's own annotations.
package annotation

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
)

// These hold for each of a workload's gangs.
const (
	// MinMember lets a gang start with fewer than all of its pods.
	MinMember = keys.Prefix + "min-member"
	// RequiredTopology and PreferredTopology have a [podgroup.Topology.Level].
	RequiredTopology  = keys.Prefix + "required-topology"
	PreferredTopology = keys.Prefix + "preferred-topology"
	// OmitResources is [podgroup.Gang.OmitResources], which a gang needs in order to preempt.
	OmitResources = keys.Prefix + "omit-resources"
	// RecoveryTimeout is one time for all of [podgroup.Recovery].
	RecoveryTimeout = keys.Prefix + "recovery-timeout"
)

// Settings are what gangkit's own annotations ask for.
type Settings struct {
	// MinMember is zero for all pods.
	MinMember     int32
	Topology      *podgroup.Topology
	OmitResources bool
	// RecoveryTimeout is nil for the default.
	RecoveryTimeout *time.Duration
}

// Read matches [podgroup.ErrInvalid] for a wrong value, and names its annotation. It
// returns the other settings all the same.
func Read(annotations map[string]string) (Settings, error) {
	var s Settings
	var problems field.ErrorList
	refuse := func(key, why string) {
		problems = append(problems, field.Invalid(pathOf(key), annotations[key], why))
	}
	if text, found := annotations[MinMember]; found {
		if pods, err := strconv.ParseInt(text, 10, 32); err != nil || pods < 1 {
			refuse(MinMember, "must be a whole number from 1 to 2147483647")
		} else {
			s.MinMember = int32(pods)
		}
	}
	if text, found := annotations[OmitResources]; found && text != "true" && text != "false" {
		refuse(OmitResources, `must be "true" or "false"`)
	}
	s.OmitResources = annotations[OmitResources] == "true"
	if text, found := annotations[RecoveryTimeout]; found {
		timeout, err := time.ParseDuration(text)
		if err != nil || timeout < 0 {
			refuse(RecoveryTimeout, `must be a duration such as "15s" or "10m", or "0s" for no recovery`)
			timeout = 0 // a mistake must end no pod
		}
		s.RecoveryTimeout = &timeout
	}

	required, isRequired := annotations[RequiredTopology]
	preferred, isPreferred := annotations[PreferredTopology]
	if isRequired || isPreferred {
		s.Topology = &podgroup.Topology{Level: cmp.Or(required, preferred), Required: isRequired}
	}
	if isRequired && isPreferred {
		refuse(PreferredTopology, "must not be set beside "+RequiredTopology)
	}
	if len(problems) > 0 {
		return s, &podgroup.InvalidError{Fields: problems}
	}
	return s, nil
}

func pathOf(key string) *field.Path { return field.NewPath("metadata", "annotations").Key(key) }

// Apply gives a gang the settings. It never raises the minimum, since the gang may have shrunk.
func (s Settings) Apply(gang *podgroup.Gang) {
	gang.Topology = s.Topology
	gang.OmitResources = s.OmitResources
	if s.MinMember == 0 {
		return
	}
	var first int64
	for _, role := range gang.Roles {
		if len(role.After) == 0 {
			first += int64(role.Replicas)
		}
	}
	if int64(s.MinMember) < first {
		gang.MinMember = &s.MinMember
	}
	// The later stages get what the first leaves of the minimum.
	left := int32(max(int64(s.MinMember)-first, 0))
	for i := range gang.Roles {
		if role := &gang.Roles[i]; len(role.After) > 0 {
			role.MinMember = new(min(left, role.Replicas))
			left -= *role.MinMember
		}
	}
}

// Recovery is off where no group is stored, since the webhook learns of a back-off from that. It is also off for what
// Kueue manages, which has a timer of its own. objects are the workload and its templates, or a pod.
func (s Settings) Recovery(backend podgroup.Description, byDefault podgroup.Recovery, objects ...metav1.Object) podgroup.Recovery {
	switch {
	case !backend.Has(podgroup.FeatureStorage) || slices.ContainsFunc(objects, isKueues):
		return podgroup.Recovery{}
	case s.RecoveryTimeout != nil:
		return podgroup.RecoveryAfter(*s.RecoveryTimeout)
	default:
		return byDefault
	}
}

// isKueues also finds a job that names no queue, whose templates Kueue marks when it admits it.
func isKueues(object metav1.Object) bool {
	for key := range object.GetLabels() {
		if strings.HasPrefix(key, "kueue.x-k8s.io/") {
			return true
		}
	}
	return object.GetAnnotations()["kueue.x-k8s.io/workload"] != ""
}

// Locate returns the path of the annotation that a field of a gang is from, or "".
func (s Settings) Locate(path string) string {
	switch {
	case path == "minMember" && s.MinMember > 0:
		return pathOf(MinMember).String()
	case s.Topology == nil || (path != "topology" && path != "topology.level" && path != "topology.required"):
		return ""
	case s.Topology.Required:
		return pathOf(RequiredTopology).String()
	default:
		return pathOf(PreferredTopology).String()
	}
}

package podgroup

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gangkit/gangkit/internal/podsize"
)

// A Feature is something that only some backends can do.
type Feature string

const (
	// FeatureStorage means that the backend stores a group object, with labels and annotations.
	FeatureStorage Feature = "Storage"
	// FeatureUpdate means that every setting of a stored group can change, not only its minimum.
	FeatureUpdate Feature = "Update"
	// FeatureAdmission means that the scheduler admits a group before its pods exist.
	FeatureAdmission Feature = "Admission"
	// FeatureMinResources means that the scheduler checks that minResources is free before it places pods.
	FeatureMinResources Feature = "MinResources"
	// FeatureQuotaKeys means that minResources may hold ResourceQuota keys, such as requests.cpu.
	FeatureQuotaKeys Feature = "QuotaKeys"
	// FeatureRoleMinimums means that the scheduler enforces a minimum for each role.
	FeatureRoleMinimums Feature = "RoleMinimums"
	// FeatureQueue means that a gang can name a queue.
	FeatureQueue Feature = "Queue"
	// FeaturePriority means that a gang can name a priority class.
	FeaturePriority Feature = "Priority"
	// FeaturePreemptibility means that a gang can say whether it may be preempted. Without it, any gang may.
	FeaturePreemptibility Feature = "Preemptibility"
	// FeatureDisruptionMode means that a gang can choose to be preempted whole or pod by pod.
	FeatureDisruptionMode Feature = "DisruptionMode"
	// FeatureScheduleTimeout means that a gang can limit how long nodes are reserved while it is partly placed.
	FeatureScheduleTimeout Feature = "ScheduleTimeout"
	// FeatureRequiredTopology means that a gang can demand one network domain.
	FeatureRequiredTopology Feature = "RequiredTopology"
	// FeaturePreferredTopology means that a gang can prefer one network domain.
	FeaturePreferredTopology Feature = "PreferredTopology"
	// FeatureSubgroups means that a role can be split into sets that are placed whole.
	FeatureSubgroups Feature = "Subgroups"
	// FeatureSubgroupIndexes means that one group can hold the replicas in [Role.SubgroupIndexes], with their
	// topologies. On another backend that stores groups, [Manager.Reconcile] splits the gang.
	FeatureSubgroupIndexes Feature = "SubgroupIndexes"
	// FeatureRoleTopology means that a role can have a topology of its own.
	FeatureRoleTopology Feature = "RoleTopology"
)

// AllFeatures returns every feature that this release knows.
func AllFeatures() []Feature {
	return []Feature{
		FeatureStorage, FeatureUpdate, FeatureAdmission, FeatureMinResources, FeatureQuotaKeys,
		FeatureRoleMinimums, FeatureQueue, FeaturePriority, FeatureScheduleTimeout,
		FeatureRequiredTopology, FeaturePreferredTopology, FeatureSubgroups,
		FeaturePreemptibility, FeatureDisruptionMode, FeatureSubgroupIndexes, FeatureRoleTopology,
	}
}

// Has reports whether the backend claims a feature.
func (d Description) Has(feature Feature) bool { return slices.Contains(d.Features, feature) }

// Supports returns [errors.ErrUnsupported], naming the field, if spec needs a
// feature that the backend lacks. An inherited topology needs none: the backend has read it itself.
func (d Description) Supports(spec *Spec) error {
	if spec == nil {
		return nil
	}
	if slices.Contains(spec.Inherited, topologySetting) {
		stated := *spec
		stated.Topology = nil
		spec = &stated
	}
	for _, need := range featureNeeds {
		if !d.Has(need.feature) && need.usedBy(spec) {
			return unsupported(d.lacks(need.feature, need.field))
		}
	}
	return nil
}

func (d Description) lacks(feature Feature, field string) Warning {
	message := fmt.Sprintf("the %s backend does not support %s", d.Name, feature)
	if feature == FeaturePriority {
		message += "; set priorityClassName on the pod templates"
	}
	return Warning{Reason: WarningUnsupported, Field: field, Feature: feature, Message: message}
}

func unsupported(loss Warning) error { return fmt.Errorf("%w: %s", errors.ErrUnsupported, loss) }

// A featureNeed is a part of a Spec that needs a feature.
type featureNeed struct {
	feature Feature
	field   string
	usedBy  func(*Spec) bool
	drop    func(*Spec)
}

var featureNeeds = [...]featureNeed{
	{
		FeatureMinResources, "minResources",
		func(s *Spec) bool { return len(s.MinResources) > 0 },
		func(s *Spec) { s.MinResources = nil },
	},
	{
		FeatureQuotaKeys, "minResources",
		func(s *Spec) bool {
			for name := range s.MinResources {
				if podsize.IsQuotaKey(name) {
					return true
				}
			}
			return false
		},
		func(s *Spec) {
			maps.DeleteFunc(s.MinResources, func(name corev1.ResourceName, _ resource.Quantity) bool { return podsize.IsQuotaKey(name) })
		},
	},
	{
		FeatureRoleMinimums, "roles[*].minMember",
		func(s *Spec) bool { return s.NeedsRoleMinimums },
		func(s *Spec) { s.NeedsRoleMinimums = false },
	},
	{
		FeatureQueue, "queue",
		func(s *Spec) bool { return s.Queue != "" },
		func(s *Spec) { s.Queue = "" },
	},
	{
		FeaturePriority, "priorityClassName",
		func(s *Spec) bool { return s.PriorityClassName != "" },
		func(s *Spec) { s.PriorityClassName = "" },
	},
	{
		FeaturePreemptibility, "preemptible",
		func(s *Spec) bool { return s.Preemptible != nil && !*s.Preemptible },
		func(s *Spec) { s.Preemptible = nil },
	},
	{
		FeatureDisruptionMode, "disruptionMode",
		func(s *Spec) bool { return s.DisruptionMode != "" },
		func(s *Spec) { s.DisruptionMode = "" },
	},
	{
		FeatureScheduleTimeout, "scheduleTimeout",
		func(s *Spec) bool { return s.ScheduleTimeout != 0 },
		func(s *Spec) { s.ScheduleTimeout = 0 },
	},
	{
		FeatureSubgroups, "roles[*].subgroup",
		func(s *Spec) bool { return slices.ContainsFunc(s.Roles, hasUnlistedSubgroups) },
		func(s *Spec) { s.editRoles(hasUnlistedSubgroups, func(r *RoleSpec) { r.Subgroup = nil }) },
	},
	{
		FeatureSubgroupIndexes, "roles[*].subgroupIndexes",
		(*Spec).listsReplicas,
		func(s *Spec) {
			s.editRoles(RoleSpec.isListed, func(r *RoleSpec) {
				r.Subgroup = nil
				r.SubgroupIndexes = nil
			})
		},
	},
	{
		FeatureRoleTopology, "roles[*].topology",
		func(s *Spec) bool { return slices.ContainsFunc(s.Roles, hasTopology) },
		func(s *Spec) { s.editRoles(hasTopology, func(r *RoleSpec) { r.Topology = nil }) },
	},
	{
		FeatureRequiredTopology, "topology",
		func(s *Spec) bool { return s.anyTopology((*Topology).required) },
		nil, // never dropped
	},
	{
		FeaturePreferredTopology, "topology",
		func(s *Spec) bool { return s.anyTopology((*Topology).preferred) },
		func(s *Spec) {
			drop := func(topology **Topology) {
				if (*topology).preferred() {
					*topology = nil
				}
			}
			drop(&s.Topology)
			for i := range s.Roles {
				drop(&s.Roles[i].Topology)
				if s.Roles[i].Subgroup != nil {
					drop(&s.Roles[i].Subgroup.Topology)
				}
			}
		},
	},
}

func hasUnlistedSubgroups(role RoleSpec) bool { return role.Subgroup != nil && !role.isListed() }
func hasTopology(role RoleSpec) bool          { return role.Topology != nil }

func (s *Spec) editRoles(selects func(RoleSpec) bool, edit func(*RoleSpec)) {
	for i := range s.Roles {
		if selects(s.Roles[i]) {
			edit(&s.Roles[i])
		}
	}
}

// needsRoleNames reports whether the feature works only for pods that name their roles.
func (f Feature) needsRoleNames() bool {
	return f == FeatureRoleMinimums || f == FeatureSubgroups || f == FeatureSubgroupIndexes || f == FeatureRoleTopology
}

// CarriesRequiredTopology reports whether the part of the spec that needs a feature holds
// a required topology. A backend needs it for [UnkeptField.Feature].
func (s *Spec) CarriesRequiredTopology(feature Feature) bool {
	return (feature == FeatureRequiredTopology && s.Topology.required()) || slices.ContainsFunc(s.Roles, func(r RoleSpec) bool {
		switch feature {
		case FeatureSubgroups, FeatureSubgroupIndexes:
			return r.Subgroup != nil && r.Subgroup.Topology.required() && r.isListed() == (feature == FeatureSubgroupIndexes)
		default:
			return feature == FeatureRoleTopology && r.Topology.required()
		}
	})
}

func (s *Spec) anyTopology(matches func(*Topology) bool) bool {
	return matches(s.Topology) || slices.ContainsFunc(s.Roles, func(r RoleSpec) bool {
		return matches(r.Topology) || (r.Subgroup != nil && matches(r.Subgroup.Topology))
	})
}

func (t *Topology) required() bool  { return t != nil && t.Required }
func (t *Topology) preferred() bool { return t != nil && !t.Required }

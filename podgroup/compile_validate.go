package podgroup

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/internal/names"
	"github.com/gangkit/gangkit/internal/podsize"
)

// Input beyond these is refused before any other work. Unexported, so that they can rise.
const (
	maxRoles         = 1000
	maxMetadataBytes = 128 << 10
)

// A validator collects what is wrong or doubtful in a Gang. Its checks take a field's parent and its
// name, and join them only for a fault. A nil parent is the Gang itself.
type validator struct {
	errs     field.ErrorList
	warnings []Warning
}

func (v *validator) add(errs ...*field.Error) { v.errs = append(v.errs, errs...) }

func rolePath(role int) *field.Path { return field.NewPath("roles").Index(role) }

func templatePath(role int) *field.Path { return rolePath(role).Child("template") }

// validate checks a gang whose group will get the given annotations.
func validate(gang *Gang, annotations map[string]string, pods Pods) ([]Warning, error) {
	if len(gang.Roles) > maxRoles {
		return nil, invalid(field.TooMany(field.NewPath("roles"), len(gang.Roles), maxRoles))
	}
	labelBytes := textSize(gang.Labels)
	if labelBytes > maxMetadataBytes {
		return nil, invalid(field.TooLong(field.NewPath("labels"), "", maxMetadataBytes))
	}
	if labelBytes+textSize(annotations) > maxMetadataBytes {
		return nil, invalid(field.TooLong(field.NewPath("annotations"), "", maxMetadataBytes))
	}

	var v validator
	v.settings(gang)
	v.metadata(gang.Labels, annotations)
	v.roles(gang)
	v.replicas(gang)
	v.stages(gang.Roles)
	v.pods(pods, gang.Roles)
	slices.SortFunc(v.warnings, func(a, b Warning) int { return strings.Compare(a.Field, b.Field) })
	return v.warnings, invalid(v.errs...)
}

func textSize(m map[string]string) (size int) {
	for key, value := range m {
		size += len(key) + len(value)
	}
	return size
}

func (v *validator) settings(gang *Gang) {
	v.text(nil, "name", gang.Name, validation.IsDNS1123Subdomain)
	v.text(nil, "queue", gang.Queue, isQueueName)
	v.text(nil, "priorityClassName", gang.PriorityClassName, validation.IsDNS1123Subdomain)
	v.text(nil, "runID", gang.RunID, validation.IsValidLabelValue)
	if gang.MinMember != nil {
		v.count(nil, "minMember", *gang.MinMember)
	}
	if gang.OmitResources && gang.MinResources != nil {
		v.add(field.Forbidden(field.NewPath("minResources"), "may not be set together with omitResources"))
	}
	v.explicitResources(nil, "minResources", gang.MinResources)
	if timeout := gang.ScheduleTimeout; timeout < 0 || timeout > math.MaxInt32*time.Second {
		v.add(field.Invalid(field.NewPath("scheduleTimeout"), timeout.String(),
			fmt.Sprintf("must be between 0 and %d seconds", math.MaxInt32)))
	}
	v.recovery(gang.Recovery)
	v.topology(nil, "topology", gang.Topology)
	if mode := gang.DisruptionMode; mode != "" && mode != DisruptSingle && mode != DisruptAll {
		v.add(field.NotSupported(field.NewPath("disruptionMode"), string(mode), []DisruptionMode{DisruptSingle, DisruptAll}))
	}
}

// isQueueName allows what any scheduler does. Each backend narrows it.
func isQueueName(name string) []string {
	if len(name) > validation.DNS1123SubdomainMaxLength {
		return []string{validation.MaxLenError(validation.DNS1123SubdomainMaxLength)}
	}
	return nil
}

func (v *validator) metadata(labels, annotations map[string]string) {
	if len(labels) > 0 {
		v.add(metav1validation.ValidateLabels(labels, field.NewPath("labels"))...)
	}
	if len(annotations) > 0 {
		v.add(apivalidation.ValidateAnnotations(annotations, field.NewPath("annotations"))...)
	}
	v.unreserved("labels", labels)
	v.unreserved("annotations", annotations)
}

func (v *validator) unreserved(name string, metadata map[string]string) {
	for key := range metadata {
		if strings.HasPrefix(key, keys.Prefix) {
			v.add(field.Forbidden(field.NewPath(name).Key(key), "the prefix is reserved"))
		}
	}
}

func (v *validator) roles(gang *Gang) {
	if len(gang.Roles) == 0 {
		v.add(field.Required(field.NewPath("roles"), ""))
	}
	totalIsComputed := gang.MinResources == nil && !gang.OmitResources
	seen := make(map[string]bool, len(gang.Roles))
	var pods int64
	for i := range gang.Roles {
		role := &gang.Roles[i]
		at := rolePath(i)
		v.role(at, role)
		if gang.OmitRoleMinimums && (role.Subgroup != nil || role.Topology != nil) {
			v.add(field.Forbidden(at, "may not have a subgroup or a topology together with omitRoleMinimums"))
		}
		if name := strings.ToLower(role.Name); seen[name] {
			v.add(field.Duplicate(at.Child("name"), role.Name))
		} else {
			seen[name] = true
		}
		if totalIsComputed && role.Replicas > 0 && role.Template == nil && role.PodResources == nil {
			v.add(field.Required(at.Child("template"), "a template or podResources is needed to compute minResources"))
		}
		pods += int64(max(role.Replicas, 0))
	}
	if pods > math.MaxInt32 {
		v.add(field.Invalid(field.NewPath("roles"), pods, fmt.Sprintf("replicas must add up to at most %d", math.MaxInt32)))
	}
}

func (v *validator) role(at *field.Path, role *Role) {
	v.requiredText(at, "name", role.Name, validation.IsValidLabelValue)
	v.count(at, "replicas", role.Replicas)
	if role.Remaining != nil {
		v.count(at, "remaining", *role.Remaining)
	}
	if role.Deferred != nil {
		v.count(at, "deferred", *role.Deferred)
	}
	if role.MinMember != nil {
		v.count(at, "minMember", *role.MinMember)
		if role.Replicas >= 0 && *role.MinMember > role.Replicas {
			v.add(field.Invalid(at.Child("minMember"), *role.MinMember,
				fmt.Sprintf("must not exceed the role's %d replicas", role.Replicas)))
		}
	}
	v.explicitResources(at, "podResources", role.PodResources)
	v.explicitResources(at, "extraResources", role.ExtraResources)
	if role.Template != nil {
		v.podSpec(at.Child("template.spec"), &role.Template.Spec)
	}
	v.topology(at, "topology", role.Topology)
	if role.Subgroup != nil {
		v.subgroup(at, role)
	}
}

func (v *validator) subgroup(at *field.Path, role *Role) {
	subgroup := role.Subgroup
	v.requiredText(at, "subgroup.indexLabel", subgroup.IndexLabel, validation.IsQualifiedName)
	v.topology(at, "subgroup.topology", subgroup.Topology)
	if subgroup.Size < 1 {
		v.add(field.Invalid(at.Child("subgroup", "size"), subgroup.Size, "must be at least 1"))
		return
	}
	const wholeSubgroups = "must be a multiple of the subgroup's size"
	if role.Replicas%subgroup.Size != 0 {
		v.add(field.Invalid(at.Child("replicas"), role.Replicas, wholeSubgroups))
	}
	if role.Remaining != nil && *role.Remaining%subgroup.Size != 0 {
		v.add(field.Invalid(at.Child("remaining"), *role.Remaining, wholeSubgroups))
	}
	if role.MinMember != nil && *role.MinMember%subgroup.Size != 0 {
		v.add(field.Invalid(at.Child("minMember"), *role.MinMember, wholeSubgroups))
	}
}

func (v *validator) topology(parent *field.Path, name string, topology *Topology) {
	if topology == nil {
		return
	}
	at := parent.Child(name)
	if topology.Required && topology.Level == "" {
		v.add(field.Required(at.Child("level"), "a required topology needs a level"))
	}
	v.text(at, "level", topology.Level, validation.IsQualifiedName)
}

func (v *validator) podSpec(at *field.Path, spec *corev1.PodSpec) {
	for i := range spec.Containers {
		v.requirements(at.Child("containers").Index(i), &spec.Containers[i].Resources)
	}
	for i := range spec.InitContainers {
		v.requirements(at.Child("initContainers").Index(i), &spec.InitContainers[i].Resources)
	}
	if spec.Resources != nil {
		v.requirements(at, spec.Resources)
	}
	v.amounts(at, "overhead", spec.Overhead)
}

func (v *validator) requirements(at *field.Path, requirements *corev1.ResourceRequirements) {
	v.amounts(at, "resources.requests", requirements.Requests)
	v.amounts(at, "resources.limits", requirements.Limits)
}

// explicitResources also checks names, because no pod validation will.
func (v *validator) explicitResources(parent *field.Path, child string, list corev1.ResourceList) {
	for name := range list {
		for _, problem := range validation.IsQualifiedName(string(name)) {
			v.add(field.Invalid(parent.Child(child), string(name), problem))
		}
	}
	v.amounts(parent, child, list)
}

func (v *validator) amounts(parent *field.Path, child string, list corev1.ResourceList) {
	for name, amount := range list {
		countsBytes := name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage
		switch {
		case !podsize.InRange(name, amount):
			v.add(outOfRange(parent.Child(child).Key(string(name)), name))
		case countsBytes && !amount.IsZero() && amount.AsApproximateFloat64() < 1024:
			v.warnings = append(v.warnings, Warning{
				Reason:  WarningTinyQuantity,
				Field:   parent.Child(child).Key(string(name)).String(),
				Message: fmt.Sprintf("this is only %.4g bytes: the suffix m means thousandths, and mebibytes are Mi", amount.AsApproximateFloat64()),
			})
		}
	}
}

func outOfRange(at *field.Path, name corev1.ResourceName) *field.Error {
	return field.Invalid(at, field.OmitValueType{}, fmt.Sprintf("must be at least 0 and below %.2g", podsize.Limit(name)))
}

func (v *validator) count(parent *field.Path, name string, n int32) {
	if n < 0 {
		v.add(field.Invalid(parent.Child(name), n, "must not be negative"))
	}
}

// text checks a value that may be empty.
func (v *validator) text(parent *field.Path, name, value string, check func(string) []string) {
	for _, problem := range names.Problems(value, check) {
		v.add(field.Invalid(parent.Child(name), value, problem))
	}
}

func (v *validator) requiredText(parent *field.Path, name, value string, check func(string) []string) {
	if value == "" {
		v.add(field.Required(parent.Child(name), ""))
	}
	v.text(parent, name, value, check)
}

package podgroup

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gangkit/gangkit/decorate"
)

// A Convention is what an operator did on one scheduler before it used gangkit, and what its
// users rely on. See [Options.Conventions].
type Convention struct {
	// NamePrefix and NameSuffix go around the owner's name in a group's default name. The
	// result is not shortened.
	NamePrefix, NameSuffix string
	// Mode, if set, replaces every [Gang.Mode] but ModeOff. If it is not ModeGang, the Manager
	// never reads, watches or deletes a group, and needs no RBAC permission to.
	Mode *Mode
}

func (c Convention) validate() error {
	if problem := validateMode(c.modeOf(&Gang{})); problem != nil {
		return problem
	}
	if problems := validation.IsDNS1123Subdomain(c.defaultName("job")); len(problems) > 0 {
		return field.Invalid(field.NewPath("name"), c.defaultName("job"), problems[0])
	}
	return nil
}

func (c Convention) modeOf(gang *Gang) Mode {
	if c.Mode == nil || gang.Mode == ModeOff {
		return gang.Mode
	}
	return *c.Mode
}

func validateMode(mode Mode) *field.Error {
	if mode == ModeGang || mode == ModeSchedulerOnly || mode == ModeOff {
		return nil
	}
	return field.NotSupported(field.NewPath("mode"), mode, []Mode{ModeGang, ModeSchedulerOnly, ModeOff})
}

// defaultName is the name of the group of an owner with that name.
func (c Convention) defaultName(owner string) string {
	if c.NamePrefix == "" && c.NameSuffix == "" {
		return GroupName(owner)
	}
	return c.NamePrefix + owner + c.NameSuffix
}

// groupless stands in for a backend whose groups the Manager must not touch.
type groupless struct {
	Objectless
	name, schedulerName string
}

func (g groupless) Describe() Description {
	return Description{Name: g.name, SchedulerName: g.schedulerName}
}

func (g groupless) Decorate(template *corev1.PodTemplateSpec, member Member) error {
	return decorate.Apply(template, decorate.SchedulerName(g.schedulerName, member.SchedulerPolicy))
}

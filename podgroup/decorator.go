package podgroup

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/internal/census"
	"github.com/gangkit/gangkit/internal/keys"
)

// A decorator ties pods to one gang. The zero value refuses to.
type decorator struct {
	manager *Manager
	wanted  *wanted
	// group is nil unless the gang is valid and its mode is ModeGang.
	group *PodGroup
	// The rest is as it was decided.
	spareOf        map[census.Replica]string
	yieldsClass    bool
	renewsRunID    bool
	allowsAffinity bool
}

// decoratorFor takes the gang's own group as it is, or will be, written.
func (m *Manager) decoratorFor(w *wanted, all decisions, group *PodGroup) decorator {
	return decorator{
		manager: m, wanted: w, group: cmp.Or(all.own.decorateAs, group),
		spareOf: all.split.spareOf, yieldsClass: all.own.yieldsClass, renewsRunID: all.own.renewsRunID,
		allowsAffinity: all.own.allowsAffinity(),
	}
}

// allowsAffinity keeps the pods of a run alike. If only some had an affinity to the others, one of them
// could draw the next away from the domain that its role is in.
func (d decision) allowsAffinity() bool {
	switch {
	case d.pods == nil || d.pods.Source != census.FromPods:
		return false
	case d.pods.Member != nil:
		return d.pods.Member.Labels[keys.Group] != ""
	default:
		return d.decorateAs == nil
	}
}

func (d decorator) role(name string) (*Role, error) {
	roles := d.wanted.roles
	i := slices.IndexFunc(roles, func(role Role) bool { return strings.EqualFold(role.Name, name) })
	if i < 0 {
		return nil, invalid(field.NotFound(field.NewPath("role"), name))
	}
	return &roles[i], nil
}

var errNoGang = errors.New("there is no gang to decorate a pod for")

// decorate takes the role's name in a Member, which also says whether the template is a single pod's.
func (d decorator) decorate(template *corev1.PodTemplateSpec, member Member) error {
	switch {
	case d.manager == nil:
		return errNoGang
	case d.wanted.mode == ModeOff:
		return nil
	case d.wanted.mode == ModeSchedulerOnly:
		return d.decorateAlone(template)
	case d.group == nil:
		return cmp.Or(d.wanted.err, errNoGang)
	case template == nil:
		return invalid(field.Required(field.NewPath("template"), ""))
	}
	group, err := d.groupOf(template, member.Role)
	if err != nil {
		return err
	}
	member.Group = group
	member.Spec = &d.group.Spec
	member.AllowsAffinity = member.isPod && d.allowsAffinity
	if d.renewsRunID {
		member.PreviousRunID = d.manager.gangkitsRunID(d.wanted, template)
	}
	if err := d.join(template, member); err != nil || !member.isPod {
		return err
	}
	return noteSettings(template, d.group)
}

// groupOf returns the gang's own group, or else the spare that the pod's replica is in.
func (d decorator) groupOf(template *corev1.PodTemplateSpec, roleName string) (types.NamespacedName, error) {
	group := d.group.Key()
	if len(d.wanted.roles) == 0 { // the group is only observed, so any role will do
		return group, nil
	}
	role, err := d.role(roleName)
	if err != nil || !role.isListed() {
		return group, err
	}
	index := template.Labels[role.Subgroup.IndexLabel]
	if !slices.Contains(role.SubgroupIndexes, index) {
		return group, invalid(field.Invalid(field.NewPath("metadata", "labels").Key(role.Subgroup.IndexLabel), index,
			"must be one of the role's subgroupIndexes before the pod is decorated; NewSubgroupPod sets it"))
	}
	replica := census.Replica{Name: role.Subgroup.nameIn(role.Name), Index: index}
	group.Name = cmp.Or(d.spareOf[replica], group.Name)
	return group, nil
}

func (d decorator) join(template *corev1.PodTemplateSpec, member Member) error {
	err := d.manager.Decorate(template, member)
	if !d.yieldsClass || !errors.Is(err, decorate.ErrConflict) {
		return err
	}
	classless := *template
	classless.Spec.PriorityClassName = ""
	classless.Spec.Priority = nil
	if d.manager.Decorate(&classless, member) != nil {
		return err
	}
	*template = classless
	return nil
}

// decorateAlone is for a pod that joins no group. What its template says is kept.
func (d decorator) decorateAlone(template *corev1.PodTemplateSpec) error {
	m := d.manager
	var edits []decorate.Edit
	if m.settingsDecorator != nil && template != nil {
		settings := d.wanted.podSettings.clone()
		own, _ := m.settingsDecorator.ReadSettings(template)
		for _, name := range own.names() {
			settings.copy(name, Settings{})
		}
		edits, _ = m.settingsDecorator.DecorateSettings(settings)
	}
	edits = append(edits, decorate.SchedulerName(m.description.SchedulerName, m.options.SchedulerPolicy))
	return decorate.Apply(template, edits...)
}

// tryTemplates finds a template that cannot be decorated, so that no room is
// reserved for a gang whose pods will never exist.
func (d decorator) tryTemplates(matters func(role int) bool) error {
	for i, role := range d.wanted.roles {
		if role.Template == nil || !matters(i) {
			continue
		}
		template := role.Template.DeepCopy()
		if role.isListed() {
			metav1.SetMetaDataLabel(&template.ObjectMeta, role.Subgroup.IndexLabel, role.SubgroupIndexes[0])
		}
		err := d.decorate(template, Member{Role: role.Name})
		if errors.Is(err, decorate.ErrConflict) {
			return templateConflict(i, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

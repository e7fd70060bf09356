package podgroup

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gangkit/gangkit/decorate"
)

// A marker decorates the pods of one gang. The zero value refuses to.
type marker struct {
	manager *Manager
	// err, without a manager, is why there is no gang.
	err  error
	mode Mode
	// group is set if mode is ModeGang.
	group *PodGroup
	// roles are the caller's own. There are none after Observe, and any role will then do.
	roles []Role

	// spares is not nil for a gang that is split. It has the group of each spare replica.
	spares map[replicaKey]string
	// podSettings are for ModeSchedulerOnly.
	podSettings Settings

	// yieldsClass is set for a gang that goes on in its stored group after a refused edit, or with
	// KeepQueueAndPriority. Its replacements must have the priority of the pods that run, whatever the template now says.
	yieldsClass bool
	// renewsRunID is as in a decision.
	renewsRunID bool

	// The rest is for new pods.
	owner     *metav1.OwnerReference
	namespace string
	roleLabel string
}

func (m *Manager) markerFor(w wanted, group *PodGroup) marker {
	if w.mode == ModeGang && group == nil {
		return marker{err: w.err}
	}
	k := marker{manager: m, mode: w.mode, group: group, roles: w.roles, podSettings: w.podSettings, namespace: w.key.Namespace}
	if w.owner.UID != "" {
		k.owner = new(w.owner)
	}
	if w.pods != nil {
		k.roleLabel = w.pods.roleLabel
	}
	return k
}

func (k marker) role(name string) (*Role, error) {
	i := slices.IndexFunc(k.roles, func(role Role) bool { return strings.EqualFold(role.Name, name) })
	if i < 0 {
		return nil, invalid(field.NotFound(field.NewPath("role"), name))
	}
	return &k.roles[i], nil
}

func (k marker) decorate(template *corev1.PodTemplateSpec, role string) error {
	switch {
	case k.manager == nil:
		return cmp.Or(k.err, errors.New("there is no gang to decorate a pod for"))
	case k.mode == ModeOff:
		return nil
	case k.mode == ModeSchedulerOnly:
		return k.decorateAlone(template)
	}
	member := Member{Group: k.group.Key(), Role: role, Spec: &k.group.Spec}
	if own, err := k.role(role); err != nil && len(k.roles) > 0 {
		return err
	} else if err == nil && own.isListed() && template != nil {
		index := template.Labels[own.Subgroup.IndexLabel]
		if !slices.Contains(own.SubgroupIndexes, index) {
			return invalid(field.Invalid(field.NewPath("metadata", "labels").Key(own.Subgroup.IndexLabel), index,
				"must be one of the role's subgroupIndexes before the pod is decorated; NewSubgroupPod sets it"))
		}
		member.Group.Name = cmp.Or(k.spares[replicaKey{own.Subgroup.nameIn(own.Name), index}], member.Group.Name)
	}
	if k.renewsRunID {
		member.PreviousRunID = k.manager.ownRunID(template, k.owner.UID)
	}
	err := k.manager.Decorate(template, member)
	if k.yieldsClass && errors.Is(err, decorate.ErrConflict) {
		draft := *template
		if draft.Spec.PriorityClassName, draft.Spec.Priority = "", nil; k.manager.Decorate(&draft, member) == nil {
			*template, err = draft, nil
		}
	}
	return err
}

// decorateAlone is for a pod that joins no group. What its template says is kept.
func (k marker) decorateAlone(template *corev1.PodTemplateSpec) error {
	var edits []decorate.Edit
	if marks, settings := k.manager.settingsDecorator, k.podSettings; marks != nil && template != nil {
		own, _ := marks.ReadSettings(template)
		for _, part := range own.parts() {
			settings = part.copied(settings, Settings{})
		}
		edits, _ = marks.DecorateSettings(settings)
	}
	return decorate.Apply(template, append(edits, decorate.SchedulerName(k.manager.description.SchedulerName, k.manager.options.SchedulerPolicy))...)
}

func (k marker) decorateObject(object metav1.Object, role string) error {
	if isNil(object) {
		return invalid(field.Required(field.NewPath("object"), ""))
	}
	switch object := object.(type) {
	case *corev1.Pod:
		return editPod(object, func(template *corev1.PodTemplateSpec) error { return k.decorate(template, role) })
	case *corev1.PodTemplateSpec:
		return k.decorate(object, role)
	case *batchv1.Job:
		return k.decorate(&object.Spec.Template, role)
	case *appsv1.StatefulSet:
		return k.decorate(&object.Spec.Template, role)
	case *appsv1.Deployment:
		return k.decorate(&object.Spec.Template, role)
	}
	if makesPods(object) {
		return invalid(field.Invalid(field.NewPath("object"), fmt.Sprintf("%T", object), "its pods would have no gang; pass its pod template, or use package workload"))
	}

	metadata := &corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: object.GetLabels(), Annotations: object.GetAnnotations()}}
	var err error
	if role == "" && k.mode == ModeGang && k.group != nil {
		err = k.manager.backend.Decorate(metadata, Member{Group: k.group.Key(), Spec: &k.group.Spec})
	} else {
		err = k.decorate(metadata, role)
	}
	if err == nil {
		object.SetLabels(metadata.Labels)
		object.SetAnnotations(metadata.Annotations)
	}
	return err
}

// makesPods reports whether the object is of a built-in kind, whose controller would ignore its labels and annotations.
func makesPods(object metav1.Object) bool {
	switch object := object.(type) {
	case *appsv1.DaemonSet, *appsv1.ReplicaSet, *batchv1.CronJob, *corev1.ReplicationController:
		return true
	case *unstructured.Unstructured:
		kind := object.GroupVersionKind().GroupKind()
		return slices.Contains([]string{"Pod", "ReplicationController"}, kind.String()) || kind.Group == appsv1.GroupName || kind.Group == batchv1.GroupName
	default:
		return false
	}
}

// newPod takes "" for the index of a pod that is in no replica.
func (k marker) newPod(name, index string) (*corev1.Pod, error) {
	role, err := k.role(name)
	switch {
	case err != nil:
		return nil, err
	case role.Template == nil:
		return nil, invalid(field.Invalid(field.NewPath("role"), name, "has no template to make a pod from"))
	case index != "" && role.Subgroup == nil:
		return nil, invalid(field.Invalid(field.NewPath("role"), name, "has no subgroup, so its pods have no index"))
	case k.owner == nil:
		return nil, invalid(field.Required(field.NewPath("owner"), "a pod needs an owner that is stored, and whose kind is known"))
	}
	template, name := role.Template.DeepCopy(), strings.ToLower(name)
	if k.roleLabel != "" && !strings.EqualFold(template.Labels[k.roleLabel], name) {
		metav1.SetMetaDataLabel(&template.ObjectMeta, k.roleLabel, name)
	}
	if index != "" {
		metav1.SetMetaDataLabel(&template.ObjectMeta, role.Subgroup.IndexLabel, index)
	}
	if err := k.decorate(template, name); err != nil {
		return nil, err
	}
	return &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: k.namespace, GenerateName: GroupName(k.owner.Name+"-"+name) + "-",
		Labels: template.Labels, Annotations: template.Annotations, Finalizers: template.Finalizers,
		OwnerReferences: []metav1.OwnerReference{*k.owner.DeepCopy()},
	}}, nil
}

// tryTemplates finds a template that cannot be decorated, so that no room is
// reserved for a gang whose pods will never exist.
func (k marker) tryTemplates(matters func(*Role) bool) error {
	for i := range k.roles {
		role := &k.roles[i]
		if k.mode != ModeGang || role.Template == nil || !matters(role) {
			continue
		}
		template := role.Template.DeepCopy()
		if role.isListed() {
			metav1.SetMetaDataLabel(&template.ObjectMeta, role.Subgroup.IndexLabel, role.SubgroupIndexes[0])
		}
		if err := k.decorate(template, role.Name); errors.Is(err, decorate.ErrConflict) {
			return templateConflict(i, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func everyRole(*Role) bool { return true }

func editPod(pod *corev1.Pod, edit func(*corev1.PodTemplateSpec) error) error {
	template := corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	err := edit(&template)
	pod.ObjectMeta, pod.Spec = template.ObjectMeta, template.Spec
	return err
}

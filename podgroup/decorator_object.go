package podgroup

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func (d decorator) decorateObject(object metav1.Object, role string) error {
	if isNil(object) {
		return invalid(field.Required(field.NewPath("object"), ""))
	}
	member := Member{Role: role}
	switch object := object.(type) {
	case *corev1.Pod:
		return editPod(object, member, d.decorate)
	case *corev1.PodTemplateSpec:
		return d.decorate(object, member)
	case *batchv1.Job:
		return d.decorate(&object.Spec.Template, member)
	case *appsv1.StatefulSet:
		return d.decorate(&object.Spec.Template, member)
	case *appsv1.Deployment:
		return d.decorate(&object.Spec.Template, member)
	}
	if makesPods(object) {
		return invalid(field.Invalid(field.NewPath("object"), fmt.Sprintf("%T", object), "its pods would have no gang; pass its pod template, or use package workload"))
	}
	return d.decorateMetadata(object, member)
}

// decorateMetadata is for a custom resource, whose role may be empty.
func (d decorator) decorateMetadata(object metav1.Object, member Member) error {
	metadata := &corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: object.GetLabels(), Annotations: object.GetAnnotations()}}
	var err error
	if member.Role == "" && d.group != nil && d.wanted.mode == ModeGang {
		err = d.manager.backend.Decorate(metadata, Member{Group: d.group.Key(), Spec: &d.group.Spec})
	} else {
		err = d.decorate(metadata, member)
	}
	if err != nil {
		return err
	}
	object.SetLabels(metadata.Labels)
	object.SetAnnotations(metadata.Annotations)
	return nil
}

// makesPods reports whether the object is of a kind whose controller is known to ignore its labels and annotations.
func makesPods(object metav1.Object) bool {
	switch object := object.(type) {
	case *appsv1.DaemonSet, *appsv1.ReplicaSet, *batchv1.CronJob, *corev1.ReplicationController:
		return true
	case *unstructured.Unstructured:
		return kindMakesPods(object.GroupVersionKind().GroupKind().String())
	default: // a typed object has no type fields until it has been sent
		name := reflect.Indirect(reflect.ValueOf(object)).Type().Name()
		return name == "JobSet" || name == "LeaderWorkerSet"
	}
}

func kindMakesPods(groupKind string) bool {
	_, group, _ := strings.Cut(groupKind, ".")
	return slices.Contains([]string{appsv1.GroupName, batchv1.GroupName, "jobset.x-k8s.io", "leaderworkerset.x-k8s.io"}, group) ||
		groupKind == "Pod" || groupKind == "ReplicationController"
}

// newPod takes "" for the index of a pod that is in no replica.
func (d decorator) newPod(roleName, index string) (*corev1.Pod, error) {
	j := d.wanted.job
	role, err := d.role(roleName)
	switch {
	case err != nil:
		return nil, err
	case role.Template == nil:
		return nil, invalid(field.Invalid(field.NewPath("role"), roleName, "has no template to make a pod from"))
	case index != "" && role.Subgroup == nil:
		return nil, invalid(field.Invalid(field.NewPath("role"), roleName, "has no subgroup, so its pods have no index"))
	case j.reference.UID == "":
		return nil, invalid(field.Required(field.NewPath("owner"), "a pod needs an owner that is stored, and whose kind is known"))
	}
	roleName = strings.ToLower(roleName)
	template := role.Template.DeepCopy()
	if label := j.pods.roleLabel; label != "" && j.pods.roleFunc == nil && !strings.EqualFold(template.Labels[label], roleName) {
		metav1.SetMetaDataLabel(&template.ObjectMeta, label, roleName)
	}
	if index != "" {
		metav1.SetMetaDataLabel(&template.ObjectMeta, role.Subgroup.IndexLabel, index)
	}
	if err := d.decorate(template, Member{Role: roleName, isPod: true}); err != nil {
		return nil, err
	}
	return &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: j.namespace, GenerateName: GroupName(j.reference.Name+"-"+roleName) + "-",
		Labels: template.Labels, Annotations: template.Annotations, Finalizers: template.Finalizers,
		OwnerReferences: []metav1.OwnerReference{*j.reference.DeepCopy()},
	}}, nil
}

func editPod(pod *corev1.Pod, member Member, edit func(*corev1.PodTemplateSpec, Member) error) error {
	member.isPod = true
	template := corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	err := edit(&template, member)
	pod.ObjectMeta = template.ObjectMeta
	pod.Spec = template.Spec
	return err
}

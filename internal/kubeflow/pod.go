package kubeflow

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/podgroup"
)

// ShortName returns a job's name, shortened if it is too long for a label's value.
func ShortName(job metav1.Object) string { return podgroup.GroupName(job.GetName()) }

// PodName returns the name of one of a role's pods.
func (j *Job) PodName(role podgroup.Role, index int32) string {
	return fmt.Sprintf("%s-%s-%d", ShortName(j.Object), strings.ToLower(role.Name), index)
}

// NewPod returns one of a role's pods, for a job that need not be stored. decorate is a Plan's.
func (j *Job) NewPod(role podgroup.Role, index int32, decorate func(*corev1.PodTemplateSpec, string) error) (*corev1.Pod, error) {
	template := role.Template.DeepCopy()
	if err := decorate(template, role.Name); err != nil {
		return nil, err
	}
	pod := &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: j.Object.GetNamespace(), Name: j.PodName(role, index),
			Labels: template.Labels, Annotations: template.Annotations,
		},
		Spec: template.Spec,
	}
	if j.Object.GetUID() != "" {
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(j.Object, j.Object.GroupVersionKind())}
	}
	return pod, nil
}

package conformance

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gangkit/gangkit/podgroup"
)

// role returns a role whose pods take one unit each of a kind of room.
func (w *world) role(name string, replicas int32, kind string) podgroup.Role {
	return podgroup.Role{Name: name, Replicas: replicas, Template: &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		RestartPolicy:                 corev1.RestartPolicyNever,
		TerminationGracePeriodSeconds: new(int64(0)),
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), RunAsUser: new(int64(65532)),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Containers: []corev1.Container{{
			Name: "main", Image: w.cluster.Image, Command: []string{"sleep", "3600"},
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
			Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{w.resourceName(kind): resource.MustParse("1")}},
		}},
	}}}
}

// quickRole has one pod, which succeeds as soon as it runs.
func (w *world) quickRole() podgroup.Role {
	role := w.role("quick", 1, slot)
	role.Template.Spec.Containers[0].Command = []string{"true"}
	return role
}

func (w *world) workers(replicas int32) podgroup.Gang {
	return podgroup.Gang{Roles: []podgroup.Role{w.role("worker", replicas, slot)}}
}

// holdInPending keeps a role's pods from running once they are bound, as a slow image would.
func holdInPending(role podgroup.Role) podgroup.Role {
	wait := *role.Template.Spec.Containers[0].DeepCopy()
	wait.Name = "wait"
	role.Template.Spec.InitContainers = []corev1.Container{wait}
	return role
}

package yunikorn

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/internal/extension"
	"github.com/gangkit/gangkit/podgroup"
)

// An Application is what a gang's pods tell YuniKorn.
type Application struct {
	ID         string
	Queue      string
	TaskGroups []TaskGroup
	// Soft schedules the pods singly once the placeholders have timed out. That is
	// YuniKorn's own default, and no longer all-or-nothing.
	Soft               bool
	PlaceholderTimeout time.Duration
}

// A TaskGroup describes the placeholders of one role.
type TaskGroup struct {
	Name      string `json:"name"`
	MinMember int32  `json:"minMember"`
	// MinResource is for one pod. YuniKorn discards all task groups if it is null.
	MinResource               corev1.ResourceList               `json:"minResource"`
	Labels                    map[string]string                 `json:"labels,omitempty"`
	Annotations               map[string]string                 `json:"annotations,omitempty"`
	NodeSelector              map[string]string                 `json:"nodeSelector,omitempty"`
	Tolerations               []corev1.Toleration               `json:"tolerations,omitempty"`
	Affinity                  *corev1.Affinity                  `json:"affinity,omitempty"`
	TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints,omitempty"`
}

func applicationOf(groupName string, spec *podgroup.Spec) Application {
	application := Application{
		// The group's name keeps apart the gangs of one owner.
		ID:                 podgroup.GroupName(spec.RunID + "-" + groupName),
		Queue:              spec.Queue,
		PlaceholderTimeout: spec.ScheduleTimeout,
	}
	for _, role := range spec.Roles {
		// One task group with no members would make YuniKorn discard them all. A late
		// role is listed: placeholders are how room is kept for it.
		if role.MinMember > 0 {
			application.TaskGroups = append(application.TaskGroups, taskGroupOf(role))
		}
	}
	extension.Apply(spec.Extensions, &application)
	return application
}

// taskGroupOf copies what decides where a pod may go, so that its placeholder stands
// where the pod can replace it. Labels stay behind: a placeholder with the pod's labels
// would be selected by the job's Services and counted by its operator.
func taskGroupOf(role podgroup.RoleSpec) TaskGroup {
	group := TaskGroup{Name: role.Name, MinMember: role.MinMember, MinResource: corev1.ResourceList{}}
	maps.Copy(group.MinResource, role.PodResources.DeepCopy())
	if role.Template != nil {
		pod := role.Template.Spec.DeepCopy()
		group.NodeSelector, group.Tolerations = pod.NodeSelector, pod.Tolerations
		group.Affinity, group.TopologySpreadConstraints = pod.Affinity, pod.TopologySpreadConstraints
	}
	return group
}

func (a *Application) has(role string) bool {
	return slices.ContainsFunc(a.TaskGroups, func(group TaskGroup) bool { return group.Name == role })
}

func (a *Application) parameters() string {
	parameters := "gangSchedulingStyle=Hard"
	if a.Soft {
		parameters = "gangSchedulingStyle=Soft"
	}
	if a.PlaceholderTimeout > 0 {
		parameters += fmt.Sprintf(" placeholderTimeoutInSeconds=%d", a.PlaceholderTimeout/time.Second)
	}
	return parameters
}

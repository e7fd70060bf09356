package yunikorn

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/internal/backend/extension"
	"github.com/gangkit/gangkit/podgroup"
)

// An Application is what a gang's pods tell YuniKorn.
type Application struct {
	// ID may be cleared where the pods carry one that YuniKorn knows, as Spark's do.
	ID    string
	Queue string
	// TaskGroups that the job itself gives are passed on as text, and have only Name and MinMember here.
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

func applicationOf(spec *podgroup.Spec) Application {
	application := Application{ID: spec.RunID, Queue: spec.Queue, PlaceholderTimeout: spec.ScheduleTimeout}
	// One task group with no members would make YuniKorn discard them all. A late
	// role is listed: placeholders are how room is kept for it.
	application.TaskGroups = taskGroupsOf(slices.DeleteFunc(slices.Clone(spec.Roles), func(role podgroup.RoleSpec) bool { return role.MinMember+role.Deferred == 0 }))
	extension.Apply(spec.Extensions, &application)

	own := preparedIn(spec)
	if own.taskGroups != "" {
		application.TaskGroups = parseTaskGroups(own.taskGroups)
	}
	if style, given := parameter(own.parameters, styleParameter); given {
		application.Soft = style != "Hard"
	}
	if timeout, given := parameter(own.parameters, timeoutParameter); given {
		application.PlaceholderTimeout, _ = time.ParseDuration(timeout + "s") // YuniKorn also takes a bad number for none
	}
	return application
}

func (a *Application) has(role string) bool {
	return slices.ContainsFunc(a.TaskGroups, func(group TaskGroup) bool { return group.Name == role })
}

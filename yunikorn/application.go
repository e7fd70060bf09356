package yunikorn

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/gangkit/gangkit/internal/extension"
	"github.com/gangkit/gangkit/podgroup"
)

// An Application is what a gang's pods tell YuniKorn.
type Application struct {
	// ID may be cleared where the pods carry one that YuniKorn knows, as Spark's do.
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

func applicationOf(spec *podgroup.Spec) Application {
	application := Application{
		ID:                 spec.RunID,
		Queue:              spec.Queue,
		PlaceholderTimeout: spec.ScheduleTimeout,
	}
	placementLabels := placementLabelsOf(spec.Roles)
	for _, role := range spec.Roles {
		// One task group with no members would make YuniKorn discard them all. A late
		// role is listed: placeholders are how room is kept for it.
		if role.MinMember > 0 {
			application.TaskGroups = append(application.TaskGroups, taskGroupOf(role, placementLabels))
		}
	}
	extension.Apply(spec.Extensions, &application)
	return application
}

// taskGroupOf copies what decides where a pod may go, so that its placeholder stands
// where the pod can replace it. Other labels stay behind: with all of them, a placeholder
// would be selected by the job's Services and counted by its operator.
func taskGroupOf(role podgroup.RoleSpec, placementLabels sets.Set[string]) TaskGroup {
	group := TaskGroup{Name: role.Name, MinMember: role.MinMember, MinResource: corev1.ResourceList{}}
	maps.Copy(group.MinResource, role.PodResources.DeepCopy())
	if role.Template != nil {
		pod := role.Template.Spec.DeepCopy()
		group.NodeSelector, group.Tolerations = pod.NodeSelector, pod.Tolerations
		group.Affinity, group.TopologySpreadConstraints = pod.Affinity, pod.TopologySpreadConstraints
		group.Labels = maps.Clone(role.Template.Labels)
		maps.DeleteFunc(group.Labels, func(key, _ string) bool { return !placementLabels.Has(key) })
	}
	return group
}

// placementLabelsOf returns the keys of the pod labels that the gang's own affinities
// and spread constraints select by.
func placementLabelsOf(roles []podgroup.RoleSpec) sets.Set[string] {
	keys := sets.New[string]()
	add := func(selector *metav1.LabelSelector, more ...string) {
		keys.Insert(more...)
		if selector != nil {
			keys.Insert(slices.Collect(maps.Keys(selector.MatchLabels))...)
			for _, expression := range selector.MatchExpressions {
				keys.Insert(expression.Key)
			}
		}
	}
	addTerms := func(required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
		terms := slices.Clone(required)
		for _, weighted := range preferred {
			terms = append(terms, weighted.PodAffinityTerm)
		}
		for _, term := range terms {
			add(term.LabelSelector, slices.Concat(term.MatchLabelKeys, term.MismatchLabelKeys)...)
		}
	}
	for _, role := range roles {
		if role.Template == nil {
			continue
		}
		for _, constraint := range role.Template.Spec.TopologySpreadConstraints {
			add(constraint.LabelSelector, constraint.MatchLabelKeys...)
		}
		affinity := ptr.Deref(role.Template.Spec.Affinity, corev1.Affinity{})
		if with := affinity.PodAffinity; with != nil {
			addTerms(with.RequiredDuringSchedulingIgnoredDuringExecution, with.PreferredDuringSchedulingIgnoredDuringExecution)
		}
		if apart := affinity.PodAntiAffinity; apart != nil {
			addTerms(apart.RequiredDuringSchedulingIgnoredDuringExecution, apart.PreferredDuringSchedulingIgnoredDuringExecution)
		}
	}
	return keys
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

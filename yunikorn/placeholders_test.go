package yunikorn_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/yunikorn"
)

func taskGroupsOf(t *testing.T, gang podgroup.Gang) []yunikorn.TaskGroup {
	application, err := yunikorn.Object(testjob.Plan(newBackend(), gang).Group)
	if err != nil {
		t.Fatal(err)
	}
	return application.TaskGroups
}

// selects reports whether a term of a pod with the labels own picks a pod with the labels other.
func selects(terms []corev1.PodAffinityTerm, own, other labels.Set) bool {
	return slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool {
		selector, _ := metav1.LabelSelectorAsSelector(term.LabelSelector)
		return selector.Matches(other) && !slices.ContainsFunc(term.MismatchLabelKeys, func(key string) bool { return own[key] == other[key] })
	})
}

func TestPlaceholdersRepelEachOtherAndNotTheirPods(t *testing.T) {
	gang := testjob.Gang(testjob.Role("worker", 4, "cpu", "1"))
	template := gang.Roles[0].Template
	terms := []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: labels.Set{"app": "w"}}}}
	template.Labels = labels.Set{"app": "w"}
	template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
	group := taskGroupsOf(t, gang)[0]

	ours, theirs := labels.Set{prefix + "app-id": "ours"}, labels.Set{prefix + "app-id": "theirs"}
	placeholder, pod := labels.Merge(group.Labels, ours), labels.Merge(template.Labels, ours)
	placeholders := group.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	got := map[string]bool{
		"a pod from its placeholder":           selects(terms, pod, placeholder),
		"a placeholder from its pod":           selects(placeholders, placeholder, pod),
		"a placeholder from another":           selects(placeholders, placeholder, placeholder),
		"a placeholder from another job's pod": selects(placeholders, placeholder, labels.Merge(template.Labels, theirs)),
	}
	want := map[string]bool{
		"a pod from its placeholder": false, "a placeholder from its pod": false,
		"a placeholder from another": true, "a placeholder from another job's pod": true,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("kept away (-want +got):\n%s", diff)
	}
}

func TestPlaceholdersStandWhereThePodsCan(t *testing.T) {
	gang := testjob.Gang(testjob.Role("head", 1, "cpu", "1"), testjob.Role("m5.worker", 2, "cpu", "1"))
	gang.Roles[0].Template.Labels, gang.Roles[1].Template.Labels = labels.Set{"role": "head", "service": "x"}, labels.Set{"role": "worker"}
	picking := func(role string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: labels.Set{"role": role}}
	}
	worker := &gang.Roles[1].Template.Spec
	worker.NodeSelector, worker.Tolerations = map[string]string{"pool": "gpu"}, []corev1.Toleration{{Key: "gpu"}}
	worker.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{TopologyKey: "zone", LabelSelector: picking("worker")}}
	worker.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
		{LabelSelector: picking("head")}, {LabelSelector: picking("database")},
	}}}
	before, groups := worker.DeepCopy(), taskGroupsOf(t, gang)

	want := yunikorn.TaskGroup{
		Name: "m5.worker", MinMember: 2, MinResource: testjob.Amounts("cpu", "1"), NodeSelector: worker.NodeSelector, Tolerations: worker.Tolerations,
		Labels:                    groups[1].Labels,
		TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{TopologyKey: "zone", LabelSelector: &metav1.LabelSelector{MatchLabels: groups[1].Labels}}},
		Affinity: &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{LabelSelector: &metav1.LabelSelector{MatchLabels: groups[0].Labels}}, {LabelSelector: picking("database")},
		}}},
	}
	if diff := cmp.Diff(want, groups[1]) + cmp.Diff(before, worker); diff != "" || len(labels.Merge(groups[0].Labels, groups[1].Labels)) != 2 || groups[0].Labels["role"] != "" {
		t.Errorf("got the labels %v and %v, and (-want +got):\n%s", groups[0].Labels, groups[1].Labels, diff)
	}
}

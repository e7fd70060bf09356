package kai_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/kai"
	"github.com/gangkit/gangkit/podgroup"
)

func TestBadOptionIsNamed(t *testing.T) {
	for want, options := range map[string]kai.Options{
		"options.SchedulerName: ": {SchedulerName: "not a name"},
		"options.DefaultQueue: ":  {DefaultQueue: "not a name", Topology: "nor is this"},
		"options.Topology: ":      {Topology: "not a name"},
	} {
		if _, err := kai.New(nil, options); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNewReplicaFollowsThePodsThatRun(t *testing.T) {
	backend, err := kai.New(nil, kai.Options{Topology: "datacenter"})
	if err != nil {
		t.Fatal(err)
	}
	marked := func(zone *podgroup.Topology, indexes ...string) *corev1.PodTemplateSpec {
		gang := testjob.Gang(testjob.Role("worker", int32(len(indexes))))
		role := &gang.Roles[0]
		gang.Topology, role.Topology = zone, &podgroup.Topology{Level: "rack", Required: true}
		role.Subgroup, role.SubgroupIndexes = &podgroup.Subgroup{Size: 1, IndexLabel: "replica"}, indexes
		template := &corev1.PodTemplateSpec{}
		template.Labels = map[string]string{"replica": indexes[len(indexes)-1]}
		if err := testjob.Plan(backend, gang).Decorate(template, "worker"); err != nil {
			t.Fatal(err)
		}
		return template
	}
	term := func(template *corev1.PodTemplateSpec) corev1.PodAffinityTerm {
		return template.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0]
	}
	if first, second := marked(nil, "0"), term(marked(nil, "0", "1")); second.TopologyKey != "rack" || !labels.SelectorFromSet(second.LabelSelector.MatchLabels).Matches(labels.Set(first.Labels)) {
		t.Errorf("%v does not select %v", second, first.Labels)
	}
	if sole := term(marked(&podgroup.Topology{Level: "zone", Required: true}, "0")); sole.TopologyKey != "zone" || len(sole.LabelSelector.MatchLabels) != 1 {
		t.Errorf("a sole replica does not follow the other roles: %v", sole)
	}
}

package scheduler_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/podgroup"
)

const rackLabel = "example.com/rack"

// racks puts a job's nodes into racks, in the way of each scheduler.
type racks struct {
	*job
	backend string
	// level is the Topology.Level that means one rack.
	level  string
	rackOf map[string]string
}

func newRacks(t *testing.T, backend string, workers int32) *racks {
	r := &racks{job: newJob(t, backend, workers), backend: backend, level: rackLabel, rackOf: map[string]string{}}
	switch backend {
	case "volcano":
		r.level = "rack"
	case "kai":
		apply(t, `{apiVersion: kai.scheduler/v1alpha1, kind: Topology, metadata: {name: %s},
			spec: {levels: [{nodeLabel: %s}, {nodeLabel: kubernetes.io/hostname}]}}`, harness.KAITopology, rackLabel)
	}
	r.gang.OmitResources = true
	return r
}

// add adds a rack of nodes that hold one pod each.
func (r *racks) add(rack string, nodes int) {
	rack = r.owner.Namespace + "-" + rack
	var members string
	for i := range nodes {
		node := r.addNode(rack+string(rune('a'+i)), map[string]string{rackLabel: rack}, 1)
		r.rackOf[node] = rack
		members += "{type: Node, selector: {exactMatch: {name: " + node + "}}},"
	}
	if r.backend == "volcano" {
		apply(r.t, `{apiVersion: topology.volcano.sh/v1alpha1, kind: HyperNode, metadata: {name: %s},
			spec: {tier: 1, tierName: rack, members: [%s]}}`, rack, members)
	}
}

func (r *racks) wantOneRack(pods []corev1.Pod) {
	r.t.Helper()
	for _, pod := range pods {
		if r.rackOf[pod.Spec.NodeName] != r.rackOf[pods[0].Spec.NodeName] {
			r.t.Errorf("%s is on %s, and %s on %s", pod.Name, pod.Spec.NodeName, pods[0].Name, pods[0].Spec.NodeName)
		}
	}
}

func TestRequiredTopologyWaitsForOneRack(t *testing.T) {
	for _, backend := range []string{"volcano", "native", "kai"} {
		t.Run(backend, func(t *testing.T) {
			needLocal(t, backend)
			r := newRacks(t, backend, 3)
			r.gang.Topology = &podgroup.Topology{Level: r.level, Required: true}
			r.add("one", 2)
			r.add("two", 2)
			r.awaitWaiting(podgroup.ReasonUnschedulable, 0)
			r.add("three", 3)
			r.wantOneRack(r.awaitBound(3))
		})
	}
}

func TestPreferredTopologyPacksAndThenSpreads(t *testing.T) {
	for _, backend := range []string{"volcano", "kai"} {
		t.Run(backend, func(t *testing.T) {
			needLocal(t, backend)
			r := newRacks(t, backend, 3)
			r.gang.Topology = &podgroup.Topology{Level: r.level}
			// By chance, three of these eleven nodes would share a rack once in 165 times.
			for rack, nodes := range map[string]int{"a": 2, "b": 2, "c": 3, "d": 2, "e": 2} {
				r.add(rack, nodes)
			}
			r.wantOneRack(r.awaitBound(3))

			// No rack has room for a second such gang.
			r.gang.Name, r.gang.Roles[0].Name = "second", "second"
			r.awaitBound(6)
		})
	}
}

func TestVolcanoPlacesSubgroupsWhole(t *testing.T) {
	needLocal(t, "volcano")
	r := newRacks(t, "volcano", 6)
	role := &r.gang.Roles[0]
	role.MinMember = new(int32(2))
	role.Subgroup = &podgroup.Subgroup{Size: 2, IndexLabel: "replica", Topology: &podgroup.Topology{Level: "1", Required: true}}
	r.add("one", 1)
	r.add("two", 1)
	r.awaitWaiting(podgroup.ReasonUnschedulable, 0)

	// There is now room for five pods, and for one whole subgroup.
	r.add("three", 3)
	bound := r.awaitBound(2)
	r.wantOneRack(bound)
	if bound[0].Labels["replica"] != bound[1].Labels["replica"] {
		t.Errorf("%s and %s are of different subgroups", bound[0].Name, bound[1].Name)
	}
	r.awaitWaiting(podgroup.ReasonScheduled, 2)
}

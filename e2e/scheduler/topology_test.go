package scheduler_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/podgroup"
)

const rackLabel, zoneLabel = "example.com/rack", "example.com/zone"

const kaiTopology = `{apiVersion: kai.scheduler/v1alpha1, kind: Topology, metadata: {name: ` + harness.KAITopology + `},
	spec: {levels: [{nodeLabel: ` + zoneLabel + `}, {nodeLabel: ` + rackLabel + `}, {nodeLabel: kubernetes.io/hostname}]}}`

// racks puts a job's nodes into racks, in the way of each scheduler.
type racks struct {
	*job
	backend string
	// level is the Topology.Level that means one rack.
	level  string
	rackOf map[string]string
	// zone is that of the racks that are added next.
	zone string
}

func newRacks(t *testing.T, backend string, workers int32) *racks {
	r := &racks{job: newJob(t, backend, workers), backend: backend, level: rackLabel, rackOf: map[string]string{}, zone: "only"}
	switch backend {
	case "volcano":
		r.level = "rack"
	case "kai":
		apply(t, kaiTopology)
	}
	r.gang.OmitResources = true
	return r
}

// add adds a rack of nodes that hold one pod each.
func (r *racks) add(rack string, nodes int) {
	rack = r.owner.Namespace + "-" + rack
	var members string
	for i := range nodes {
		node := r.owner.Namespace + "-" + rack + string(rune('a'+i))
		if r.rackOf[node] == "" {
			r.addNode(rack+string(rune('a'+i)), map[string]string{rackLabel: rack, zoneLabel: r.zone}, 1)
		}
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

// addZone adds racks of nodes that hold one pod each.
func (r *racks) addZone(zone string, nodesInRacks ...int) {
	r.zone = r.owner.Namespace + "-" + zone
	var members string
	for i, nodes := range nodesInRacks {
		r.add(fmt.Sprint(zone, i), nodes)
		members += fmt.Sprintf("{type: HyperNode, selector: {exactMatch: {name: %s%d}}},", r.zone, i)
	}
	if r.backend == "volcano" {
		apply(r.t, "{apiVersion: topology.volcano.sh/v1alpha1, kind: HyperNode, metadata: {name: %s}, spec: {tier: 2, tierName: zone, members: [%s]}}", r.zone, members)
	}
}

// useNeutralLevels lets the gang say "rack" and "zone" on any backend.
func (r *racks) useNeutralLevels() {
	levels := map[string]string{"rack": rackLabel, "zone": zoneLabel}
	if r.backend == "volcano" {
		levels = map[string]string{"rack": "1", "zone": "2"}
	}
	connection, _ := harness.Connect(r.t, restConfig, r.owner.Namespace)
	r.gangs = harness.Manager(r.t, harness.Backend(r.t, connection, r.backend), podgroup.Options{Strict: true, TopologyLevels: levels})
}

func TestEachReplicaInARackAndAllInAZone(t *testing.T) {
	for _, backend := range []string{"volcano", "kai"} {
		t.Run(backend, func(t *testing.T) {
			needLocal(t, backend)
			r := newRacks(t, backend, 0)
			r.useNeutralLevels()
			r.gang.Roles, r.gang.Topology = nil, &podgroup.Topology{Level: "zone", Required: true}
			for name, indexes := range map[string][]string{"prefill": {"0", "1", "2", "3"}, "decode": {"0", "1"}} {
				for part, size := range map[string]int32{"leader": 1, "worker": 3} {
					role := harness.Role(name+"-"+part, size*int32(len(indexes)), r.room)
					role.MinMember, role.SubgroupIndexes = new(role.Replicas/2), indexes
					role.Subgroup = &podgroup.Subgroup{Name: name, Size: size, IndexLabel: "replica", Topology: &podgroup.Topology{Level: "rack", Required: true}}
					r.gang.Roles = append(r.gang.Roles, role)
				}
			}
			// There are racks for three replicas, but not in one zone. Each zone has 12 nodes or more.
			r.addZone("a", 4, 4, 3, 3)
			r.addZone("b", 4, 3, 3, 3)
			r.awaitWaiting(podgroup.ReasonUnschedulable, 0)

			for _, c := range []struct {
				racks []int
				bound int
			}{{[]int{4, 4, 4, 3}, 12}, {[]int{4, 4, 4, 3, 4}, 16}} {
				r.addZone("c", c.racks...)
				replicas := map[string][]corev1.Pod{}
				for _, pod := range r.awaitBound(c.bound) {
					kind, _, _ := strings.Cut(pod.Labels["role"], "-")
					replicas[kind+pod.Labels["replica"]] = append(replicas[kind+pod.Labels["replica"]], pod)
				}
				for name, pods := range replicas {
					if r.wantOneRack(pods); len(pods) != 4 || !strings.HasPrefix(r.rackOf[pods[0].Spec.NodeName], r.zone) {
						t.Errorf("%s has %d pods bound, one of them on %s", name, len(pods), pods[0].Spec.NodeName)
					}
				}
				r.awaitWaiting(podgroup.ReasonScheduled, c.bound)
			}
		})
	}
}

func TestRoleHasATopologyOfItsOwn(t *testing.T) {
	for _, backend := range []string{"volcano", "kai"} {
		t.Run(backend, func(t *testing.T) {
			needLocal(t, backend)
			r := newRacks(t, backend, 3)
			r.useNeutralLevels()
			r.gang.Roles[0].Topology = &podgroup.Topology{Level: "rack", Required: true}
			r.gang.Roles = append(r.gang.Roles, harness.Role("server", 2, r.room))
			r.addZone("a", 2, 2, 1)
			r.awaitWaiting(podgroup.ReasonUnschedulable, 0)
			r.addZone("b", 3)
			r.wantOneRack(slices.DeleteFunc(r.awaitBound(5), func(pod corev1.Pod) bool { return pod.Labels["role"] != "worker" }))
		})
	}
}

func TestReplacementOfASoleMasterStaysInTheRequiredRack(t *testing.T) {
	for _, backend := range []string{"volcano", "native", "kai"} {
		t.Run(backend, func(t *testing.T) {
			needLocal(t, backend)
			r := newRacks(t, backend, 2)
			r.gang.Topology = &podgroup.Topology{Level: r.level, Required: true}
			r.gang.Roles = append(r.gang.Roles, harness.Role("master", 1, r.room))
			r.add("one", 3)
			bound := r.awaitBound(3)
			master := bound[slices.IndexFunc(bound, func(pod corev1.Pod) bool { return pod.Labels["role"] == "master" })]
			r.add("two", 3)

			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: master.Spec.NodeName}}
			harness.Must(t, admin.Patch(t.Context(), node, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`))))
			harness.Must(t, admin.Delete(t.Context(), &master, client.GracePeriodSeconds(0)))
			r.awaitWaiting(podgroup.ReasonStalled, 2)
			r.add("one", 4)
			r.wantOneRack(r.awaitBound(3))
		})
	}
}

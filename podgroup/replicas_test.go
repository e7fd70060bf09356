package podgroup_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

// pairs is a role of replicas of two pods.
func pairs(needed int32, indexes ...string) podgroup.Role {
	role := testjob.Role("worker", 2*int32(len(indexes)), "cpu", "1")
	role.MinMember, role.Subgroup, role.SubgroupIndexes = new(2*needed), &podgroup.Subgroup{Size: 2, IndexLabel: "replica"}, indexes
	return role
}

// addPods adds both pods of each replica.
func (l *life) addPods(node string, indexes ...string) {
	l.Helper()
	state := l.reconcile()
	for _, index := range slices.Concat(indexes, indexes) {
		pod, err := state.NewSubgroupPod("worker", index)
		must(l.T, err)
		pod.Spec.NodeName, l.pods = node, append(l.pods, pod)
	}
}

func (l *life) groups() (minimums []int32) {
	groups, err := l.backend.List(l.Context(), podgroup.ListRequest{})
	must(l.T, err)
	for _, group := range groups {
		minimums = append(minimums, group.Spec.MinMember)
	}
	return minimums
}

func (l *life) wantGroups(when string, minimums ...int32) podgroup.Result {
	l.Helper()
	state := l.reconcile()
	if !slices.Equal(l.groups(), minimums) {
		l.Errorf("%s: got groups with the minimums %v, want %v; %+v", when, l.groups(), minimums, state.Status)
	}
	return state
}

func TestSplitGangsWholeLife(t *testing.T) {
	l := newLife(t)
	l.gang.Roles[0] = pairs(2, "a", "b", "c")
	l.addPods("", "a", "b", "c")
	l.wantGroups("the minimum waits", 4)
	for _, pod := range l.pods {
		if pod.Labels["replica"] != "c" {
			pod.Spec.NodeName = "node"
		}
	}
	l.wantGroups("the minimum is bound", 4, 2)
	if released, err := l.gangs.Release(t.Context(), l.job, podgroup.Except("job")); released || err != nil {
		t.Errorf("pruning all but the gang gave %t and %v", released, err)
	}

	l.gang.Roles[0] = pairs(3, "a", "b", "c")
	if state := l.wantGroups("a spare has become needed", 4, 2); state.Status.State == podgroup.StateScheduled {
		t.Errorf("with two of three replicas bound, got %+v", state.Status)
	} else if len(state.Warnings) != 1 {
		t.Errorf("a minimum in two groups gave the warnings %v", state.Warnings)
	}
	l.gang.Roles[0] = pairs(1, "a", "b", "c")
	if state := l.wantGroups("a needed one has become spare", 2, 2); len(state.Warnings) != 1 {
		t.Errorf("got the warnings %v", state.Warnings)
	}
	l.gang.Roles[0] = pairs(2, "a", "b")
	l.wantGroups("a spare is no longer wanted, and has pods", 4, 2)
	l.pods = slices.DeleteFunc(l.pods, func(pod *corev1.Pod) bool { return pod.Labels["replica"] == "c" })
	l.wantGroups("its pods are gone", 4)
}

func TestSpareIsNeverMarkedForTheMinimumsGroup(t *testing.T) {
	for name, edit := range map[string]func(*life){
		"suspended": func(l *life) { l.gang.Suspended = true },
		"refused":   func(l *life) { l.gang.Queue = "not a name" },
		"a request has failed": func(l *life) {
			l.gang.Labels = map[string]string{"changed": "true"}
			l.backend.Inject(fake.Fault{Verb: fake.VerbUpdate, Err: errors.New("lost")})
		},
	} {
		l := newLife(t, podgroup.FeatureUpdate)
		l.gang.Roles[0] = pairs(1, "a", "b")
		l.addPods("node", "a")
		l.wantGroups(name, 2, 2)
		edit(l)
		state, _ := l.try()
		template := &corev1.PodTemplateSpec{}
		template.Labels = map[string]string{"replica": "b"}
		if err := state.Decorate(template, "worker"); err != nil || !strings.Contains(template.Annotations[fake.GroupAnnotation], "-spare-") {
			t.Errorf("%s: got %v and %v", name, template.Annotations, err)
		}
	}
}

func TestSpareOfARefusedGangDoesNotWaitForItsSucceededPod(t *testing.T) {
	l := newLife(t, podgroup.FeatureUpdate)
	l.gang.Roles[0] = pairs(1, "a", "b")
	l.addPods("node", "a", "b")
	l.wantGroups("both are bound", 2, 2)
	l.gang.Queue = strings.Repeat("x", 300)
	l.pods[1].Status.Phase = corev1.PodSucceeded
	l.wantGroups("a pod of the spare has succeeded", 2, 1)
}

func TestResumedGangGetsNoPodsWhileASpareOfItsLastRunCouldStartAlone(t *testing.T) {
	l := newLife(t, podgroup.FeatureUpdate)
	l.gang.Roles[0] = pairs(1, "a", "b")
	l.addPods("node", "a", "b")
	l.wantGroups("both are bound", 2, 2)
	l.pods = l.pods[1:2]
	l.pods[0].DeletionTimestamp = new(metav1.NewTime(time.Now().Add(time.Minute)))
	if state := l.wantGroups("a pod of the spare terminates", 2, 2); !state.DelayPodCreation() {
		t.Errorf("got %+v", state.Status)
	}
	l.pods = nil
	l.wantGroups("it is gone", 2)
	if state := l.reconcile(); state.DelayPodCreation() {
		t.Errorf("got %+v", state.Status)
	}
}

func TestRoleThatStopsListingItsReplicasDoesNotWaitForItsBoundSpares(t *testing.T) {
	l := newLife(t, podgroup.FeatureUpdate)
	l.gang.Roles[0] = pairs(1, "a", "b")
	l.addPods("node", "a", "b")
	l.wantGroups("both are bound", 2, 2)
	l.gang.Roles[0] = testjob.Role("worker", 4, "cpu", "1")
	if state := l.wantGroups("all four pods are needed", 2, 2); state.Status.State != podgroup.StateScheduled {
		t.Errorf("got %+v", state.Status)
	}
}

func TestSplitRefusesWhatItCannotKeep(t *testing.T) {
	required := &podgroup.Topology{Level: "zone", Required: true}
	for want, edit := range map[string]func(*podgroup.Gang){
		"operation: topology":        func(g *podgroup.Gang) { g.Topology = required },
		"roles[0].topology":          func(g *podgroup.Gang) { g.Roles[0].Topology = required },
		"roles[0].subgroup.topology": func(g *podgroup.Gang) { g.Roles[0].Subgroup.Topology = required },
	} {
		l := newLife(t, podgroup.FeatureRequiredTopology)
		l.gang.Roles[0] = pairs(1, "a", "b")
		edit(&l.gang)
		_, planErr := l.gangs.Plan(t.Context(), l.job, l.gang)
		if refusal := l.wantGroups(want).Refusal; !errors.Is(refusal, errors.ErrUnsupported) || !strings.Contains(refusal.Error(), want) || planErr == nil {
			t.Errorf("got %v and %v, want %q", refusal, planErr, want)
		}
	}
	l := newLife(t)
	if state, _ := l.gangs.Reconcile(t.Context(), l.job, testjob.Gang(pairs(1, "a", "b")), podgroup.CountsOf(nil)); !errors.Is(state.Refusal, errors.ErrUnsupported) {
		t.Errorf("counts, which do not tell the replicas apart, gave %v", state.Refusal)
	}
}

func TestOnlyWholeReplicasMakeAGangScheduled(t *testing.T) {
	l := newLife(t, podgroup.FeatureSubgroupIndexes)
	l.gang.Roles[0] = pairs(1, "a", "b")
	l.addPods("", "a", "b")
	for i, scheduled := range []bool{false, false, true} { // a, b, a
		if l.pods[i].Spec.NodeName = "node"; (l.reconcile().Status.State == podgroup.StateScheduled) != scheduled {
			t.Errorf("with %d pods bound, got %+v", i+1, l.reconcile().Status)
		}
	}
}

func TestSplitGangIsScheduledByItsWholeReplicasInAnyGroup(t *testing.T) {
	l := newLife(t, podgroup.FeatureUpdate)
	l.gang.Roles[0] = pairs(2, "a", "b", "c")
	l.addPods("", "a", "b", "c")
	bind := func(indexes string) {
		for _, pod := range l.pods {
			index := pod.Labels["replica"]
			pod.Spec.NodeName = ""
			if strings.Contains(indexes, index) {
				pod.Spec.NodeName = "node"
				indexes = strings.Replace(indexes, index, "", 1)
			}
		}
	}
	for _, step := range []struct {
		order, bound string
		scheduled    bool
	}{
		{"a b c", "aabb", true},
		{"a b c", "aacc", true}, // the spare has taken b's room
		{"c a b", "aacc", true},
		{"c a b", "abcc", false}, // any two pods fill the gang's own group
	} {
		l.gang.Roles[0] = pairs(2, strings.Fields(step.order)...)
		bind(step.bound)
		if status := l.reconcile().Status; (status.State == podgroup.StateScheduled) != step.scheduled {
			t.Errorf("%+v: got %+v", step, status)
		}
	}
}

func TestStoredFlatGroupStaysFlat(t *testing.T) {
	l := newLife(t, podgroup.FeatureSubgroupIndexes, podgroup.FeatureUpdate).start()
	l.gang.Roles[0] = pairs(1, "a", "b")
	state := l.wantGroups("replicas are listed", 2)
	if state.Group.Spec.Roles[0].Subgroup != nil || len(state.Warnings) != 1 || state.Status.State != podgroup.StateScheduled {
		t.Errorf("got %+v", state)
	}
}

func TestReplicasNeverWaitWhereThatEvictsTheGang(t *testing.T) {
	l := newLife(t, podgroup.FeatureSubgroupIndexes, podgroup.FeatureUpdate)
	l.gang.Roles[0] = pairs(1, "a", "b")
	must(t, l.backend.Edit(l.reconcile().Group.Key(), func(group *podgroup.PodGroup) { group.EvictsPartial = true }))
	if state := l.reconcile(); fmt.Sprint(state.Group.Spec.Subgroups()[0].Excused) != "map[b:2]" || len(state.Warnings) != 1 {
		t.Errorf("got %+v and %v", state.Group.Spec.Subgroups(), state.Warnings)
	}
}

func TestBadReplicasNameTheirField(t *testing.T) {
	for want, edit := range map[string]func(*podgroup.Gang){
		"roles[0].subgroupIndexes: Invalid value: 1: must have 2": func(g *podgroup.Gang) { g.Roles[0].SubgroupIndexes = []string{"a"} },
		"roles[0].subgroupIndexes[1]: Duplicate":                  func(g *podgroup.Gang) { g.Roles[0].SubgroupIndexes[1] = "a" },
		"roles[0].subgroupIndexes: Too many":                      func(g *podgroup.Gang) { g.Roles[0].SubgroupIndexes = make([]string, 1001) },
		"roles[0].subgroup: Required":                             func(g *podgroup.Gang) { g.Roles[0].Subgroup = nil },
		"minMember: Forbidden":                                    func(g *podgroup.Gang) { g.MinMember = new(int32(2)) },
		"roles[1].subgroup.name: Invalid": func(g *podgroup.Gang) {
			g.Roles = append(g.Roles, pairs(2, "a", "b"))
			g.Roles[1].Name, g.Roles[1].Subgroup.Name = "leader", "worker"
		},
	} {
		for _, features := range [][]podgroup.Feature{nil, {podgroup.FeatureSubgroupIndexes}} {
			l := newLife(t, features...)
			l.gang.Roles[0] = pairs(1, "a", "b")
			if edit(&l.gang); !strings.Contains(fmt.Sprint(l.reconcile().Refusal), want) {
				t.Errorf("got %v, want %q", l.reconcile().Refusal, want)
			}
		}
	}
	l := newLife(t)
	l.gang.Roles[0] = pairs(1, "a", "b")
	if _, err := l.reconcile().NewPod("worker"); !strings.Contains(fmt.Sprint(err), "NewSubgroupPod") {
		t.Errorf("a pod with no index gave %v", err)
	}
}

func gangsNamed(names ...string) (gangs []podgroup.Gang) {
	for _, name := range names {
		gangs = append(gangs, podgroup.Gang{Name: name, Roles: []podgroup.Role{testjob.Role("worker", 1, "cpu", "1")}})
	}
	return gangs
}

func (l *life) reconcileSet(gangs []podgroup.Gang) podgroup.SetResult {
	l.Helper()
	set, err := l.gangs.ReconcileSet(l.Context(), l.job, gangs, podgroup.PodsOf(l.pods, "role"))
	must(l.T, err)
	return set
}

func TestSetHasOneConditionAndAResultForEachGang(t *testing.T) {
	l, gangs := newLife(t), gangsNamed("a", "b", "c")
	gangs[2].Suspended = true
	for i, want := range []string{"False AwaitingPods That is pod group b; 1 of 2 gangs are scheduled.", "True Scheduled to nodes"} {
		pod, err := l.reconcileSet(gangs).Results[i].NewPod("worker")
		must(t, err)
		pod.Spec.NodeName, l.pods = "node", append(l.pods, pod)
		parts, got := strings.SplitN(want, " ", 3), l.reconcileSet(gangs).Condition()
		if string(got.Status) != parts[0] || got.Reason != parts[1] || !strings.HasSuffix(got.Message, parts[2]) {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
	gangs[2].Suspended, gangs[2].Roles[0].Replicas = false, -1
	if set := l.reconcileSet(gangs); set.Status.Reason != podgroup.ReasonInvalid || set.Refusal == nil || set.Results[0].DelayPodCreation() {
		t.Errorf("with one invalid gang, got %+v", set)
	}
}

func TestSetBringsBackAGroupWhoseNameIsReused(t *testing.T) {
	l := newLife(t)
	key := l.reconcileSet(gangsNamed("a")).Results[0].Group.Key()
	must(t, l.backend.Edit(key, func(group *podgroup.PodGroup) { group.Finalizers = []string{"example.com/hold"} }))
	l.reconcileSet(nil)

	// Another controller creates the pod, and does not wait for the old group to go.
	l.pods = []*corev1.Pod{{}}
	must(t, l.gangs.DecoratePod(l.pods[0], podgroup.Member{Group: key, Role: "worker"}))
	l.reconcileSet(gangsNamed("a"))
	must(t, l.backend.Edit(key, func(group *podgroup.PodGroup) { group.Finalizers = nil }))
	if operation := l.reconcileSet(gangsNamed("a")).Results[0].Operation; operation != podgroup.OperationCreated {
		t.Errorf("got %q", operation)
	}
}

func TestBadSetIsRefusedWholeAndKeepsItsGroups(t *testing.T) {
	for want, gangs := range map[string][]podgroup.Gang{"gangs: Too many": make([]podgroup.Gang, 10_001), "gangs[1].name: Duplicate": gangsNamed("b", "b")} {
		l := newLife(t)
		l.reconcileSet(gangsNamed("a"))
		if set := l.reconcileSet(gangs); !strings.Contains(fmt.Sprint(set.Refusal), want) || len(set.Results) != len(gangs) || len(l.backend.Writes()) != 1 {
			t.Errorf("got %v and the writes %v, want %q", set.Refusal, l.backend.Writes(), want)
		}
	}
}

func TestSetKeepsTheSparesOfASplitGang(t *testing.T) {
	l := newLife(t)
	l.gang.Roles[0] = pairs(1, "a", "b")
	l.addPods("node", "a")
	for range 2 {
		l.reconcileSet([]podgroup.Gang{l.gang})
	}
	if writes := l.backend.Writes(); len(writes) != 2 || writes[1].Verb != fake.VerbCreate {
		t.Errorf("got the writes %v", writes)
	}
	if l.pods = nil; len(l.reconcileSet(nil).Results)+len(l.groups()) > 0 {
		t.Errorf("got the groups %v", l.groups())
	}
}

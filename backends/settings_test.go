package backends_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

// ownKeys are each scheduler's ways of setting things, and what they come to in the group.
var ownKeys = []struct{ backend, owner, template, want string }{
	{"volcano", "", "spec: {priorityClassName: high}", "priorityClassName: high"},
	{"volcano", "", "metadata: {annotations: {scheduling.volcano.sh/queue-name: a}}", "queue: a"},
	{"volcano", "labels: {volcano.sh/queue-name: a}", "", "queue: a"},
	{"volcano", `annotations: {volcano.sh/preemptable: "false"}`, "", `labels: volcano.sh/preemptable: "false"`},
	{"volcano", "annotations: {sla-waiting-time: 1h}", "", "sla-waiting-time: 1h"},
	{"volcano", "", `metadata: {annotations: {volcano.sh/jdb-min-available: "2"}}`, `volcano.sh/jdb-min-available: "2"`},
	{"volcano", "", `metadata: {annotations: {volcano.sh/network-topology-highest-tier: "2"}}`, "highestTierAllowed: 2 mode: hard"},
	{"volcano", "labels: {volcano.sh/network-topology-mode: soft}", "", "mode: soft"},
	{"kai", "", "spec: {priorityClassName: high}", "priorityClassName: high"},
	{"kai", "labels: {priorityClassName: high}", "", "priorityClassName: high"},
	{"kai", "", "metadata: {labels: {kai.scheduler/queue: a}}", "queue: a"},
	{"kai", "", "metadata: {labels: {kai.scheduler/preemptibility: non-preemptible}}", "preemptibility: non-preemptible"},
	{"kai", "labels: {kai.scheduler/preemptibility: semi-preemptible}", "", "preemptibility: semi-preemptible queue"},
	{"kai", "", "metadata: {labels: {kai.scheduler/node-pool: gpu}}", "labels: kai.scheduler/node-pool: gpu"},
	{"kai", "annotations: {kai.scheduler/topology: dc, kai.scheduler/topology-required-placement: rack}", "", "requiredTopologyLevel: rack"},
	{"kai", "annotations: {kai.scheduler/preemption-delay: 30s}", "", "preemptionDelay: 30s"},
	{"kai", "annotations: {kai.scheduler/staleness-grace-period: 30s}", "", "stalenessGracePeriod: 30s"},
}

func TestNewGroupGetsWhatTheSchedulersOwnKeysSay(t *testing.T) {
	for _, c := range ownKeys {
		j := newJob(t, c.backend, podgroup.Options{Strict: true})
		j.set(c.owner, "", c.template)
		j.reconcile()
		if state := j.reconcile(); !strings.Contains(j.stored(), c.want) || len(state.Warnings) > 0 || state.Operation != podgroup.OperationNone {
			t.Errorf("%v: got %s, and then %+v", c, j.stored(), state)
		}
	}
}

// The first release ignored those keys, so its groups are like those of a job that has just been given them.
func TestStoredGroupKeepsItsOwnSettings(t *testing.T) {
	for _, c := range ownKeys {
		j := newJob(t, c.backend, podgroup.Options{Strict: true})
		j.start()
		j.reconcile()
		before := j.stored()
		j.set(c.owner, "", c.template)
		if state := j.reconcile(); j.stored() != before || !strings.HasPrefix(warningsOf(state), "StoredKept") || state.DelayPodCreation() {
			t.Errorf("%v: got %s and %v", c, j.stored(), state.Warnings)
		}
	}
}

func TestKeepStoredOutranksTheGang(t *testing.T) {
	for _, backend := range []string{"volcano", "kai", "native"} {
		j := newJob(t, backend, podgroup.Options{})
		j.gang.Queue, j.gang.PriorityClassName = "a", "low"
		j.start()
		j.gang.Queue, j.gang.PriorityClassName, j.gang.Preemptible, j.gang.Roles[1].Replicas = "b", "high", new(false), 7
		state := j.reconcile(podgroup.KeepQueueAndPriority())
		pod, err := state.NewPod("worker")
		j.must(err)
		got := j.stored() + " " + oneLine(pod)
		if strings.Contains(got, "queue: b") || strings.Contains(got, "high") || strings.Contains(got, "preempt") || !strings.Contains(got, ": 8 ") ||
			!strings.Contains(warningsOf(state), "StoredKept priorityClassName") {
			t.Errorf("%s: got %s and %v", backend, got, state.Warnings)
		}
	}
}

func TestSettingThatCannotTakeEffectIsReportedOrRefused(t *testing.T) {
	const always, ifStrict = true, false
	for _, c := range []struct {
		backend, owner, head, worker string
		edit                         func(*podgroup.Gang)
		want                         string
		refused                      bool
	}{
		{backend: "volcano", head: "spec: {priorityClassName: a}", worker: "spec: {priorityClassName: b}", want: "Ignored roles[1].template"},
		{backend: "kai", owner: "labels: {kai.scheduler/queue: a}", edit: func(g *podgroup.Gang) { g.Queue = "b" }, want: "Ignored owner"},
		{backend: "kai", owner: "labels: {project: a}", want: "Ignored owner.metadata.labels[project]"},
		{backend: "volcano", owner: `annotations: {scheduling.volcano.sh/group-min-member: "2"}`, want: "Ignored owner.metadata.annotations[scheduling.volcano.sh/group-min-member]"},
		{backend: "yunikorn", head: "metadata: {annotations: {yunikorn.apache.org/task-groups: x}}", want: "Ignored roles[0].template.metadata.annotations[yunikorn.apache.org/task-groups]"},
		{backend: "scheduler-plugins", edit: func(g *podgroup.Gang) { g.Mode, g.Queue = podgroup.ModeSchedulerOnly, "a" }, want: "Ignored queue", refused: ifStrict},
		{backend: "volcano", edit: func(g *podgroup.Gang) { g.Mode, g.Queue = podgroup.ModeOff, "a" }, want: "Ignored queue"},
		{
			backend: "kai", head: "metadata: {labels: {kai.scheduler/queue: a}}",
			edit: func(g *podgroup.Gang) { g.Mode, g.Queue = podgroup.ModeSchedulerOnly, "b" }, want: "Ignored roles[0].template",
		},
		{
			backend: "kai", want: "Ignored topology", refused: always,
			edit: func(g *podgroup.Gang) {
				g.Mode, g.Topology = podgroup.ModeSchedulerOnly, &podgroup.Topology{Level: "rack", Required: true}
			},
		},
		{
			backend: "kai", owner: "annotations: {kai.scheduler/topology: other, kai.scheduler/topology-required-placement: rack}",
			want: "Ignored owner.metadata.annotations[kai.scheduler/topology-required-placement]", refused: always,
		},
		{
			backend: "volcano", owner: "labels: {volcano.sh/network-topology-highest-tier-allowed: l}",
			want: "Invalid owner.metadata.labels[volcano.sh/network-topology-highest-tier-allowed]", refused: always,
		},
		{backend: "yunikorn", edit: func(g *podgroup.Gang) { g.RunID = "Run_2" }, want: "Invalid runID", refused: always},
		{
			backend: "yunikorn", head: "metadata: {annotations: {yunikorn.apache.org/queue: root.a@b}}",
			want: "Invalid roles[0].template.metadata.annotations[yunikorn.apache.org/queue]", refused: always,
		},
	} {
		for _, strict := range []bool{false, true} {
			for _, running := range []bool{false, true} {
				j := newJob(t, c.backend, podgroup.Options{Strict: strict})
				if running {
					j.start()
				}
				if j.set(c.owner, c.head, c.worker); c.edit != nil {
					c.edit(&j.gang)
				}
				state, refused := j.reconcile(), !running && (strict || c.refused)
				_, field, _ := strings.Cut(c.want, " ")
				if !strings.HasPrefix(warningsOf(state), c.want) || state.DelayPodCreation() != refused || strings.Contains(fmt.Sprint(state.Refusal), field) != refused {
					t.Errorf("%s, strict %t, running %t: got %v and %v", c.want, strict, running, state.Warnings, state.Refusal)
				}
				if _, err := j.gangs.Validate(t.Context(), j.owner, j.gang); (err != nil) != (strict || c.refused) {
					t.Errorf("%s, strict %t: Validate gave %v", c.want, strict, err)
				}
			}
		}
	}
}

func TestPodsWithoutAGangCarryTheSettings(t *testing.T) {
	for backend, want := range map[string]string{
		"volcano": "scheduling.volcano.sh/queue-name: a", "kai": "kai.scheduler/queue: a", "yunikorn": "yunikorn.apache.org/queue: a",
	} {
		j := newJob(t, backend, podgroup.Options{Strict: true})
		j.gang.Mode, j.gang.Queue = podgroup.ModeSchedulerOnly, "a"
		if j.start(); !strings.Contains(oneLine(j.pods[0]), want) {
			t.Errorf("%s: got %s", backend, oneLine(j.pods[0]))
		}
	}
}

func TestSchedulersLimitsAreReported(t *testing.T) {
	const claim = "spec: {resourceClaims: [{name: a, resourceClaimName: shared}]}"
	for _, c := range []struct {
		backend, owner, worker string
		edit                   func(*podgroup.Gang)
		field                  string
	}{
		{backend: "volcano", worker: claim, field: "roles[1].template.spec.resourceClaims[0]"},
		{backend: "scheduler-plugins", worker: claim, field: "roles[1].template.spec.resourceClaims[0]"},
		{backend: "yunikorn", worker: claim, field: "roles[1].template.spec.resourceClaims"},
		{backend: "kai", worker: "spec: {resources: {requests: {cpu: 8}}}", field: "roles[1].template.spec.resources"},
		{backend: "yunikorn", worker: "spec: {runtimeClassName: kata}", field: "roles[1].template.spec.runtimeClassName"},
		{backend: "volcano", owner: "labels: {volcano.sh/network-topology-mode: hard}", field: "topology"},
		{backend: "scheduler-plugins", edit: func(g *podgroup.Gang) { g.ScheduleTimeout = time.Hour }, field: "scheduleTimeout"},
		{
			backend: "volcano", field: "minResources[limits.nvidia.com/gpu]",
			edit: func(g *podgroup.Gang) {
				g.MinResources = testjob.Amounts("limits.nvidia.com/gpu", "1", "count/pods", "1", "limits.cpu", "1", "requests.nvidia.com/gpu", "1")
			},
		},
	} {
		j := newJob(t, c.backend, podgroup.Options{Strict: true})
		if j.set(c.owner, "", c.worker); c.edit != nil {
			c.edit(&j.gang)
		}
		if state := j.reconcile(); warningsOf(state) != "SchedulerLimit "+c.field || state.DelayPodCreation() {
			t.Errorf("%s: %s: got %v and %v", c.backend, c.field, state.Warnings, state.Refusal)
		}
	}
}

func TestTotalTakesExtraAndIgnoredResources(t *testing.T) {
	j := newJob(t, "scheduler-plugins", podgroup.Options{IgnoredResources: []corev1.ResourceName{"example.com/gpumem"}})
	j.gang.Roles[1] = testjob.Role("worker", 2, "cpu", "2", "example.com/gpumem", "4000")
	j.gang.Roles[1].ExtraResources = testjob.Amounts("cpu", "300m", "memory", "1Gi")
	if j.reconcile(); !strings.Contains(j.stored(), "minResources: cpu: 5600m memory: 2Gi") || strings.Contains(j.stored(), "gpumem") {
		t.Errorf("got %s", j.stored())
	}
}

func TestTopologyLevelsAreNamedOrRefused(t *testing.T) {
	j := newJob(t, "volcano", podgroup.Options{TopologyLevels: map[string]string{"rack": "1"}})
	j.gang.Topology = &podgroup.Topology{Level: "l", Required: true}
	if refusal := j.reconcile().Refusal; !errors.Is(refusal, podgroup.ErrInvalid) || !strings.Contains(refusal.Error(), `topology.level: Unsupported value: "l": supported values: "rack"`) {
		t.Errorf("got %v", refusal)
	}
	j.gang.Topology.Level = "rack"
	if j.reconcile(); !strings.Contains(j.stored(), "highestTierAllowed: 1") || j.gang.Topology.Level != "rack" {
		t.Errorf("got %s", j.stored())
	}
}

func TestConventionNamesAGroupAndItsFollowerFindsIt(t *testing.T) {
	for _, omit := range []bool{true, false} {
		j := newJob(t, "volcano", podgroup.Options{Conventions: map[string]podgroup.Convention{
			"volcano": {NamePrefix: "ray-", NameSuffix: "-pg", Mode: new(podgroup.ModeGang)}, "kai": {NamePrefix: "other-"},
		}})
		j.gang.Mode, j.gang.OmitRoleMinimums = podgroup.ModeSchedulerOnly, omit
		j.reconcile()
		child := testjob.New("child")
		child.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(j.owner, j.owner.GroupVersionKind())}
		j.gang.Roles[0].Replicas, j.gang.Roles[1].Replicas = 3, 0
		state, err := j.gangs.Follow(t.Context(), child, j.gang, podgroup.PodsOf(j.pods, "role"), podgroup.WithoutDelay())
		j.must(err)
		pod, err := state.NewPod("head")
		j.must(err)
		if !strings.Contains(oneLine(pod), "scheduling.k8s.io/group-name: ray-job-pg volcano.sh/task-spec: head") ||
			strings.Contains(oneLine(state.Group.Native), "minTaskMember") == omit || (warningsOf(state) == "StoredKept roles[1].replicas") == omit {
			t.Errorf("omit %t: got %s in %s, and %v", omit, oneLine(pod), oneLine(state.Group.Native), state.Warnings)
		}
	}
}

func TestBadConventionsAreRefused(t *testing.T) {
	for want, conventions := range map[string]map[string]podgroup.Convention{
		`unknown backend "kai-scheduler"`: {"kai-scheduler": {}},
		"Conventions[kai].name":           {"kai": {NamePrefix: "Ray_"}},
		"Conventions[kai].mode":           {"kai": {Mode: new(podgroup.Mode("x"))}},
	} {
		if _, err := backends.NewManager(t.Context(), nil, "kai", backends.Options{}, podgroup.Options{Conventions: conventions}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestBackendOnTheFakeClientSeesTheTestsEdits(t *testing.T) {
	for _, backend := range []string{"volcano", "scheduler-plugins", "native", "kai"} {
		j := newJob(t, backend, podgroup.Options{})
		j.reconcile()
		observed, err := j.gangs.Observe(t.Context(), client.ObjectKeyFromObject(j.owner))
		j.must(errors.Join(err, j.client.Delete(t.Context(), observed.Group.Native)))
		operations := []podgroup.Operation{j.reconcile().Operation, j.reconcile().Operation}
		j.gang.Roles[1].Replicas++
		operations = append(operations, j.reconcile().Operation)
		j.gang.Finished = true
		operations = append(operations, j.reconcile().Operation)
		if !slices.Equal(operations, []podgroup.Operation{"Created", "", "Updated", "Released"}) || j.stored() != "" {
			t.Errorf("%s: got %q, which left %s", backend, operations, j.stored())
		}
	}
}

func TestTooManyAnnotationsForTheGroupRefuseOnlyANewJob(t *testing.T) {
	for _, running := range []bool{false, true} {
		j := newJob(t, "volcano", podgroup.Options{})
		j.set("annotations: {volcano.sh/kept: a}")
		if running {
			j.start()
		}
		j.owner.Annotations["volcano.sh/large"] = strings.Repeat("x", 128<<10)
		state := j.reconcile()
		if errors.Is(state.Refusal, podgroup.ErrInvalid) == running || strings.Contains(j.stored(), "volcano.sh/kept: a") != running {
			t.Errorf("running %t: got %v and %.300s", running, state.Refusal, j.stored())
		}
	}
}

func TestKAITopologyComesFromItsOwnAnnotations(t *testing.T) {
	j := newJob(t, "kai", podgroup.Options{})
	j.backendOptions = backends.Options{}
	j.restartOperator()
	j.set("annotations: {kai.scheduler/topology-required-placement: example.com/rack}")
	if err := j.reconcile().Refusal; err == nil || !strings.Contains(err.Error(), "kai.scheduler/topology must name") {
		t.Errorf("got %v", err)
	}
	j.set("annotations: {kai.scheduler/topology: fabric}")
	j.start()
	j.unset()
	j.must(j.reconcile().Refusal)
	if got := j.stored(); !strings.Contains(got, "topologyConstraint: requiredTopologyLevel: example.com/rack topology: fabric") {
		t.Errorf("got %s", got)
	}
}

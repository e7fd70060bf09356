package backends_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/kai"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/volcano"
)

func (j *job) label(key, value string) { metav1.SetMetaDataLabel(&j.owner.ObjectMeta, key, value) }

// quirks are what a new job of a head and a worker can have, in any combination.
var quirks = []struct {
	name  string
	apply func(*job)
}{
	{"Strict", func(j *job) { j.options.Strict = true }},
	{"TopologyLevels", func(j *job) { j.options.TopologyLevels = map[string]string{"rack": "1"} }},
	{"Refuse", func(j *job) { j.options.SchedulerPolicy = decorate.Refuse }},
	{"OmitRoles", func(j *job) {
		j.backendOptions = backends.Options{Volcano: volcano.Options{OmitRoles: true}, KAI: kai.Options{Topology: "dc", OmitRoles: true}}
	}},

	{"ModeOff", func(j *job) { j.gang.Mode = podgroup.ModeOff }},
	{"ModeSchedulerOnly", func(j *job) { j.gang.Mode = podgroup.ModeSchedulerOnly }},
	{"a name", func(j *job) { j.gang.Name = "own" }},
	{"a queue", func(j *job) { j.gang.Queue = "a" }},
	{"a class", func(j *job) { j.gang.PriorityClassName = "high" }},
	{"a total", func(j *job) { j.gang.MinResources = testjob.Amounts("cpu", "9") }},
	{"any two pods", func(j *job) { j.gang.MinMember = new(int32(2)) }},
	{"a preferred rack", func(j *job) { j.gang.Topology = &podgroup.Topology{Level: "rack"} }},
	{"a required zone", func(j *job) { j.gang.Topology = &podgroup.Topology{Level: "zone", Required: true} }},

	{"no workers", func(j *job) { j.gang.Roles[1].Replicas = 0 }},
	{"a spare replica", func(j *job) { j.gang.Roles[1] = pairs(1, "a", "b") }},
	{"only spare replicas", func(j *job) { j.gang.Roles[1] = pairs(0, "a", "b") }},
	{"only needed replicas", func(j *job) { j.gang.Roles[1] = pairs(2, "a", "b") }},
	{"workers in a rack", func(j *job) { j.gang.Roles[1].Topology = &podgroup.Topology{Level: "rack"} }},
	{"a head that is done", func(j *job) { j.gang.Roles[0].Remaining = new(int32(0)) }},
	{"a late head", func(j *job) { j.gang.Roles[0].Late = true }},

	{"a worker's class", func(j *job) { j.gang.Roles[1].Template.Spec.PriorityClassName = "low" }},
	{"a worker's scheduler", func(j *job) { j.gang.Roles[1].Template.Spec.SchedulerName = "other" }},
	{"a head of another group", func(j *job) {
		j.set("", `metadata:
  labels: {scheduling.x-k8s.io/pod-group: other, yunikorn.apache.org/app-id: other}
  annotations: {scheduling.k8s.io/group-name: other, pod-group-name: other}`)
	}},

	{"a run id label", func(j *job) { j.label("yunikorn.apache.org/app-id", "run") }},
	{"a bad run id label", func(j *job) { j.label("yunikorn.apache.org/app-id", "Run_1") }},
	{"queue labels", func(j *job) { j.set("labels: {volcano.sh/queue-name: b, kai.scheduler/queue: b}") }},
	{"topology labels", func(j *job) {
		j.set(`annotations: {volcano.sh/network-topology-highest-tier: "2", kai.scheduler/topology-required-placement: rack}`)
	}},
}

func TestEveryCallGivesOneVerdict(t *testing.T) {
	for _, backend := range backends.Names() {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			const jobs = 2000
			var accepted int
			for seed := range uint64(jobs) {
				j, story := randomJob(t, backend, seed)
				if j.agreedVerdict(story) {
					accepted++
				}
			}
			if accepted < jobs/10 || accepted > jobs*9/10 {
				t.Errorf("%d of %d jobs were accepted, which tests one verdict too seldom", accepted, jobs)
			}
		})
	}
}

func randomJob(t *testing.T, backend string, seed uint64) (j *job, story string) {
	j = &job{T: t, backend: backend, backendOptions: backends.Options{KAI: kai.Options{Topology: "dc"}}, owner: testjob.New("job")}
	j.gang = testjob.Gang(testjob.Role("head", 1, "cpu", "1"), testjob.Role("worker", 2, "cpu", "1"))
	random := rand.New(rand.NewPCG(seed, 1))
	story = fmt.Sprint("seed ", seed)
	for _, quirk := range quirks {
		if random.IntN(7) == 0 {
			quirk.apply(j)
			story += ", " + quirk.name
		}
	}
	return j, story
}

// agreedVerdict fails the test unless all calls refuse the job in the same words, or all accept
// it, store what was planned, and can make each of its pods.
func (j *job) agreedVerdict(story string) (accepted bool) {
	newManager := func() *podgroup.Manager {
		model, err := backends.New(j.Context(), nil, j.backend, j.backendOptions)
		j.must(err)
		gangs, err := podgroup.NewManager(fake.Like(model), j.options)
		j.must(err)
		return gangs
	}
	noPods := podgroup.PodsOf([]corev1.Pod{}, "role")
	warnings, validateErr := newManager().Validate(j.Context(), j.owner, j.gang)
	plan, planErr := newManager().Plan(j.Context(), j.owner, j.gang)
	one, oneErr := newManager().Reconcile(j.Context(), j.owner, j.gang, noPods, podgroup.WithoutDelay())
	set, setErr := newManager().ReconcileSet(j.Context(), j.owner, []podgroup.Gang{j.gang}, noPods, podgroup.WithoutDelay())
	j.must(errors.Join(oneErr, setErr))

	verdicts := []error{validateErr, planErr, one.Refusal, set.Refusal}
	for _, verdict := range verdicts {
		if (verdict == nil) != (validateErr == nil) || (j.backend != "yunikorn" && fmt.Sprint(verdict) != fmt.Sprint(validateErr)) {
			j.Fatalf("%s: Validate, Plan, Reconcile and ReconcileSet gave %q", story, verdicts)
		}
	}
	if validateErr != nil {
		return false
	}
	// That one is about a wait, of which a dry run knows nothing.
	one.Warnings = slices.DeleteFunc(one.Warnings, func(w podgroup.Warning) bool { return w.Reason == podgroup.WarningNoPreemption })
	if fmt.Sprint(warnings) != fmt.Sprint(plan.Warnings) || fmt.Sprint(warnings) != fmt.Sprint(one.Warnings) {
		j.Fatalf("%s: got the warnings %v, %v and %v", story, warnings, plan.Warnings, one.Warnings)
	}
	for _, state := range []podgroup.Result{one, set.Results[0]} {
		if sizeOf(state.Group) != sizeOf(plan.Group) {
			j.Fatalf("%s: planned %s, and got %s", story, sizeOf(plan.Group), sizeOf(state.Group))
		}
		j.mustMakePods(story, state)
	}
	return true
}

func sizeOf(group *podgroup.PodGroup) string {
	if group == nil {
		return "no group"
	}
	return fmt.Sprintf("%s of %d pods and %s cpu", group.Name, group.Spec.MinMember, group.Spec.MinResources.Cpu())
}

func (j *job) mustMakePods(story string, state podgroup.Result) {
	for _, role := range j.gang.Roles {
		if role.Remaining != nil {
			continue // it has no pod left to run
		}
		for i := range role.Replicas {
			if _, err := state.NewSubgroupPod(role.Name, indexOf(role, i)); err != nil {
				j.Fatalf("%s: it is accepted, and a pod cannot be made: %v", story, err)
			}
		}
	}
}

func TestTopologyFromALabelFollowsTheRulesOfTheField(t *testing.T) {
	for tier, refused := range map[string]bool{"1": false, "11": true} {
		j := newJob(t, "volcano", podgroup.Options{TopologyLevels: map[string]string{"rack": "1"}})
		j.set(fmt.Sprintf("annotations: {volcano.sh/network-topology-highest-tier: %q}", tier))
		if refusal := j.reconcile().Refusal; errors.Is(refusal, podgroup.ErrInvalid) != refused {
			t.Errorf("tier %s: got %v", tier, refusal)
		}
	}

	j := splitOnKAI(t)
	j.set("annotations: {kai.scheduler/topology-required-placement: rack}")
	if refusal := j.reconcile().Refusal; !errors.Is(refusal, errors.ErrUnsupported) {
		t.Errorf("a gang in two groups that must share a rack gave %v", refusal)
	}
}

func TestUnknownLevelRefusesANewJobWithoutAGangAndCostsARunningOneNothing(t *testing.T) {
	for _, running := range []bool{false, true} {
		j := newJob(t, "volcano", podgroup.Options{TopologyLevels: map[string]string{"rack": "1"}})
		j.gang.Mode = podgroup.ModeSchedulerOnly
		j.label("volcano.sh/queue-name", "a")
		if running {
			j.start()
		}
		j.gang.Topology = &podgroup.Topology{Level: "rakc"}
		state := j.reconcile()
		if errors.Is(state.Refusal, podgroup.ErrInvalid) == running {
			t.Fatalf("running %t: got %v", running, state.Refusal)
		}
		if pod, _ := state.NewPod("head"); running && !strings.Contains(oneLine(pod), "queue-name: a") {
			t.Errorf("got %s", oneLine(pod))
		}
	}
}

func TestStoppedSplitGangHasNoWarning(t *testing.T) {
	j := newJob(t, "native", podgroup.Options{})
	j.gang.Roles[1] = pairs(1, "a", "b")
	j.gang.Suspended = true
	if warnings := j.reconcile().Warnings; len(warnings) > 0 {
		t.Errorf("got %v", warnings)
	}
}

func (j *job) reconcileSet(gangs ...podgroup.Gang) podgroup.SetResult {
	j.Helper()
	set, err := j.gangs.ReconcileSet(j.Context(), j.owner, gangs, podgroup.PodsOf(j.pods, "role"), podgroup.WithoutDelay())
	j.must(err)
	return set
}

func TestSetWithoutGangsNeedsNoScheduler(t *testing.T) {
	j := newJob(t, "volcano", podgroup.Options{})
	j.intercept(interceptor.Funcs{List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error {
		return &meta.NoKindMatchError{}
	}})
	j.gang.Mode = podgroup.ModeOff
	if j.reconcileSet(j.gang).Results[0].DelayPodCreation() {
		t.Error("pod creation is delayed")
	}
}

func TestSetNoticesPodsFromBeforeItOptedIn(t *testing.T) {
	for name, minimum := range map[string]int32{"": 1, "named": 3} {
		j := newJob(t, "scheduler-plugins", podgroup.Options{})
		j.gang.Name = name
		j.gang.Mode = podgroup.ModeOff
		j.start()
		j.gang.Mode = podgroup.ModeGang
		j.pods = j.pods[:2]
		if state := j.reconcileSet(j.gang).Results[0]; state.Group.Spec.MinMember != minimum || warningsOf(state) != "OutsideGroup pods" {
			t.Errorf("%q: got the minimum %d and %v", name, state.Group.Spec.MinMember, state.Warnings)
		}
	}
}

func TestRefusedSetIsOneEvent(t *testing.T) {
	recorder := events.NewFakeRecorder(10)
	j := newJob(t, "scheduler-plugins", podgroup.Options{Recorder: recorder})
	for wantEvents := 1; wantEvents <= 2; wantEvents++ {
		j.reconcileSet(j.gang, j.gang)
		j.reconcileSet(j.gang, j.gang)
		if len(recorder.Events) != wantEvents {
			t.Fatalf("got %d events, want %d", len(recorder.Events), wantEvents)
		}
		j.reconcileSet(j.gang)
	}
}

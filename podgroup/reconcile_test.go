package podgroup_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/events"

	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/yunikorn"
)

// A life is one job of two workers on the fake, which has no admission.
type life struct {
	*testing.T
	backend *fake.Backend
	events  *events.FakeRecorder
	gangs   *podgroup.Manager
	job     *metav1.PartialObjectMetadata
	gang    podgroup.Gang
	pods    []*corev1.Pod
}

func newLife(t *testing.T, features ...podgroup.Feature) *life {
	l := &life{T: t, job: testjob.New("job"), gang: testjob.Gang(testjob.Role("Worker", 2, "cpu", "1")), events: events.NewFakeRecorder(10)}
	l.backend = fake.New(fake.Options{Features: append(features, podgroup.FeatureStorage)})
	l.gangs = newManager(t, l.backend, podgroup.Options{Recorder: l.events})
	return l
}

func (l *life) try() (podgroup.Result, error) {
	return l.gangs.Reconcile(l.Context(), l.job, l.gang, podgroup.PodsOf(l.pods, "role"))
}

func (l *life) reconcile() podgroup.Result {
	l.Helper()
	state, err := l.try()
	must(l.T, err)
	return state
}

// start creates and binds the pods.
func (l *life) start() *life {
	l.Helper()
	for range 2 {
		pod, err := l.reconcile().NewPod("worker")
		must(l.T, err)
		pod.Spec.NodeName = "node"
		l.pods = append(l.pods, pod)
	}
	return l
}

func TestNewPodIsReadyToBeCreated(t *testing.T) {
	l := newLife(t)
	template := l.gang.Roles[0].Template
	template.Name, template.Labels = "ignored", map[string]string{"app": "x"}
	before := template.DeepCopy()
	pod, err := l.reconcile().NewPod("WORKER")
	must(t, err)
	want := metav1.ObjectMeta{
		Namespace: "ml", GenerateName: "job-worker-",
		Labels:          map[string]string{"app": "x", "role": "worker"},
		Annotations:     map[string]string{fake.GroupAnnotation: "job", fake.RoleAnnotation: "worker"},
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(l.job, l.job.GroupVersionKind())},
	}
	if diff := cmp.Diff(want, pod.ObjectMeta) + cmp.Diff(before, template); diff != "" || pod.Spec.SchedulerName != fake.Name {
		t.Errorf("got the scheduler %q, and (-want +got):\n%s", pod.Spec.SchedulerName, diff)
	}
}

func TestNewPodSaysWhyItCannot(t *testing.T) {
	for want, edit := range map[string]func(*life){
		"delayed: the job is suspended": func(l *life) { l.gang.Suspended = true },
		"delayed: the job has finished": func(l *life) { l.gang.Finished, l.gangs = true, newManager(t, podgroup.Off(), podgroup.Options{}) },
		"delayed: the test has not":     func(l *life) { l.gangs = newManager(t, fake.New(fake.Options{}), podgroup.Options{}) },
		`role: Not found: "worker"`:     func(l *life) { l.gang.Roles[0].Name = "head" },
		"has no template":               func(l *life) { l.gang.Roles[0].Template, l.gang.OmitResources = nil, true },
		"owner: Required":               func(l *life) { l.job.Kind, l.gangs = "", newManager(t, podgroup.Off(), podgroup.Options{}) },
	} {
		l := newLife(t)
		edit(l)
		if pod, err := l.reconcile().NewPod("worker"); pod != nil || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNewPodWithGangSchedulingOffHasNoMarks(t *testing.T) {
	l := newLife(t)
	l.gangs = newManager(t, podgroup.Off(), podgroup.Options{})
	pod := l.start().pods[0]
	if len(pod.Annotations) > 0 || pod.Spec.SchedulerName != "" || pod.Namespace != "ml" || !metav1.IsControlledBy(pod, l.job) {
		t.Errorf("got %+v", pod)
	}
}

type LeaderWorkerSet struct{ metav1.ObjectMeta }

func TestDecorateObject(t *testing.T) {
	state := newLife(t).reconcile()
	pod, template, job := &corev1.Pod{}, &corev1.PodTemplateSpec{}, &batchv1.Job{}
	child, roleless := testjob.New("child"), testjob.New("child")
	for _, object := range []metav1.Object{pod, template, job, child} {
		must(t, state.DecorateObject(object, "worker"))
	}
	must(t, state.DecorateObject(roleless, ""))
	marks := map[string]string{fake.GroupAnnotation: "job", fake.RoleAnnotation: "worker"}
	want := []map[string]string{marks, marks, marks, marks, {fake.GroupAnnotation: "job"}}
	got := []map[string]string{pod.Annotations, template.Annotations, job.Spec.Template.Annotations, child.Annotations, roleless.Annotations}
	if diff := cmp.Diff(want, got); diff != "" || pod.Spec.SchedulerName != fake.Name {
		t.Errorf("got the scheduler %q, and (-want +got):\n%s", pod.Spec.SchedulerName, diff)
	}

	taken := testjob.New("taken")
	taken.Annotations = map[string]string{fake.GroupAnnotation: "other"}
	for name, err := range map[string]error{
		"nil": state.DecorateObject((*corev1.Pod)(nil), "worker"), "a pod of no role": state.DecorateObject(&corev1.Pod{}, ""),
		"a JobSet":                state.DecorateObject(&unstructured.Unstructured{Object: map[string]any{"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet"}}, "worker"),
		"a typed LeaderWorkerSet": state.DecorateObject(&LeaderWorkerSet{}, "worker"),
		"a CronJob":               state.DecorateObject(&batchv1.CronJob{}, "worker"),
		"an unstructured Job":     state.DecorateObject(&unstructured.Unstructured{Object: map[string]any{"apiVersion": "batch/v1", "kind": "Job"}}, "worker"),
		"another group's child":   state.DecorateObject(taken, ""), "the zero Result": podgroup.Result{}.DecorateObject(child, ""),
	} {
		if err == nil || taken.Annotations[fake.GroupAnnotation] != "other" {
			t.Errorf("%s is accepted, or was changed", name)
		}
	}
}

func TestBadPodsAreRefusedByField(t *testing.T) {
	gang := testjob.Gang(testjob.Role("head", 1), testjob.Role("worker", 1))
	for want, pods := range map[string]podgroup.Pods{
		"pods.roleLabel: Required": podgroup.PodsOf([]corev1.Pod{}, ""),
		"pods.roleLabel: Invalid":  podgroup.PodsOf([]corev1.Pod{}, "not a key"),
		"pods[head]: Invalid":      podgroup.CountsOf(map[string]podgroup.PodCounts{"head": {Live: -1}}),
		"pods[worker]: Invalid":    podgroup.CountsOf(map[string]podgroup.PodCounts{"worker": {Live: 1, Bound: 2}}),
	} {
		l := newLife(t)
		state, err := l.gangs.Reconcile(t.Context(), l.job, gang, pods)
		if err != nil || !strings.Contains(fmt.Sprint(state.Refusal), want) || !state.DelayPodCreation() || state.RequeueAfter != 0 || len(l.backend.Writes()) > 0 {
			t.Errorf("got %v and the refusal %v, want %q", err, state.Refusal, want)
		}
	}
}

func TestPodsThatDoNotBelongAreOneWarning(t *testing.T) {
	for want, edit := range map[podgroup.WarningReason]func(*corev1.Pod){
		podgroup.WarningUnknownRole:  func(pod *corev1.Pod) { pod.Labels["role"] = "wroker" },
		podgroup.WarningOutsideGroup: func(pod *corev1.Pod) { pod.Annotations = nil },
	} {
		l := newLife(t).start()
		for _, pod := range l.pods {
			edit(pod)
			if warnings := l.reconcile().Warnings; len(warnings) != 1 || warnings[0].Reason != want || len(l.events.Events) != 1 {
				t.Errorf("got %v and %d events, want one %s", warnings, len(l.events.Events), want)
			}
		}
	}
}

func TestPodWithoutItsRoleMarkIsAWarning(t *testing.T) {
	l := newLife(t, podgroup.FeatureRoleMinimums).start()
	delete(l.pods[0].Annotations, fake.RoleAnnotation)
	if warnings := l.reconcile().Warnings; len(warnings) != 1 || warnings[0].Reason != podgroup.WarningUnknownRole {
		t.Errorf("got %v", warnings)
	}
}

func TestOptOutKeepsAllButTheMinimum(t *testing.T) {
	l := newLife(t, podgroup.FeatureUpdate, podgroup.FeaturePriority)
	l.gang.PriorityClassName, l.gang.Annotations = "high", map[string]string{"preemptable": "false"}
	key := l.start().reconcile().Group.Key()
	l.gang = podgroup.Gang{Mode: podgroup.ModeOff}
	l.reconcile()
	l.reconcile()
	group, err := l.backend.Get(t.Context(), podgroup.GetRequest{Key: key})
	if err != nil || group.Spec.MinMember != 1 || group.Spec.PriorityClassName != "high" || len(group.Annotations) != 1 || len(l.backend.Writes()) != 2 {
		t.Errorf("got %+v and %v, after %v", group, err, l.backend.Writes())
	}
}

func TestTemplateThatWasMarkedWhileSuspendedKeepsItsRunID(t *testing.T) {
	l := newLife(t)
	backend, err := yunikorn.New(nil, yunikorn.Options{})
	must(t, err)
	l.gangs, l.gang.Suspended = newManager(t, backend, podgroup.Options{}), true
	must(t, l.reconcile().Decorate(l.gang.Roles[0].Template, "worker"))
	l.gang.Suspended, l.job.Generation = false, 2
	if id := l.start().pods[1].Labels["yunikorn.apache.org/app-id"]; id != "uid-job" {
		t.Errorf("got %q", id)
	}
}

func TestPodsOfAnEarlierJobOfTheNameDoNotCount(t *testing.T) {
	l := newLife(t).start()
	if got := l.reconcile().Status.Reason; got != podgroup.ReasonScheduled {
		t.Fatalf("got %s", got)
	}
	l.pods[0].OwnerReferences[0].UID = "earlier"
	if got := l.reconcile().Status.Reason; got != podgroup.ReasonAwaitingPods {
		t.Errorf("got %s", got)
	}
}

func TestRunningGangGetsReplacementsWhenAChangeDoesNotTake(t *testing.T) {
	outage := fake.Fault{Verb: fake.VerbUpdate, Err: podgroup.ErrUnavailable}
	for name, c := range map[string]struct {
		edit         func(*life)
		held, failed bool
		reason       podgroup.Reason
	}{
		"invalid":     {edit: func(l *life) { l.gang.Queue = strings.Repeat("x", 300) }, reason: podgroup.ReasonInvalid},
		"unsupported": {edit: func(l *life) { l.gang.Topology = &podgroup.Topology{Level: "rack", Required: true} }, reason: podgroup.ReasonUnsupported},
		"immutable":   {edit: func(l *life) { l.gang.PriorityClassName = "high" }, reason: podgroup.ReasonImmutable},
		"an outage": {
			edit:   func(l *life) { l.gang.Labels = map[string]string{"a": "b"}; l.backend.Inject(outage) },
			failed: true, reason: podgroup.ReasonAwaitingPods,
		},
		"an outage, and it only grows": {
			edit: func(l *life) {
				l.pods, l.gang.Roles[0].Replicas = l.pods[:2], 4
				l.backend.Inject(outage)
			},
			failed: true, held: true, reason: podgroup.ReasonAwaitingPods,
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLife(t, podgroup.FeaturePriority).start()
			l.pods = l.pods[:1]
			c.edit(l)
			state, err := l.try()
			pod, podErr := state.NewPod("worker")
			if (err != nil) != c.failed || (state.Refusal != nil) == c.failed || state.Status.Reason != c.reason || state.RequeueAfter != 0 {
				t.Errorf("got %v, the refusal %v, %+v and a requeue after %s", err, state.Refusal, state.Status, state.RequeueAfter)
			}
			if (podErr != nil) != c.held || (!c.held && pod.Annotations[fake.GroupAnnotation] != "job") {
				t.Errorf("got the pod %v and %v", pod, podErr)
			}
		})
	}
}

func TestGangThatOnceRanIsRefusedInOneWording(t *testing.T) {
	l := newLife(t).start()
	must(t, l.backend.Edit(l.reconcile().Group.Key(), func(group *podgroup.PodGroup) { group.Status = podgroup.ScheduledStatus() }))
	l.pods[1].Spec.NodeName = ""
	for _, wording := range []string{"no room", "still no room", "room: none"} {
		l.pods[1].Status = refusedPod("", "Unschedulable", wording).Status
		if got := l.reconcile().Condition().Message; got != "no room. The gang holds nodes meanwhile, and its role worker has 1 of 2 pods bound." {
			t.Errorf("got %q", got)
		}
	}
}

func TestFollowerWaitsForTheGroupAndAnswersForItsOwnPods(t *testing.T) {
	l, follower := newLife(t), testjob.New("follower")
	follower.Generation = 7
	follow := func(name string, counts podgroup.PodCounts) podgroup.Result {
		gang := podgroup.Gang{Name: name, Queue: "not used", Roles: []podgroup.Role{{Name: "guest", Replicas: 1}}}
		state, err := l.gangs.Follow(t.Context(), follower, gang, podgroup.CountsOf(map[string]podgroup.PodCounts{"Guest": counts}))
		must(t, err)
		return state
	}
	if state := follow("", podgroup.PodCounts{}); !strings.Contains(fmt.Sprint(state.Refusal), "name: Required") {
		t.Errorf("got the refusal %v", state.Refusal)
	}
	if state := follow("job", podgroup.PodCounts{}); !state.DelayPodCreation() || state.Status.Reason != podgroup.ReasonGroupNotFound || state.RequeueAfter != 10*time.Second {
		t.Errorf("got %+v, and a requeue after %s", state.Status, state.RequeueAfter)
	}
	l.start()
	state := follow("job", podgroup.PodCounts{Live: 1, Bound: 1})
	if condition := state.Condition(); condition.Status != metav1.ConditionTrue || condition.ObservedGeneration != 7 || len(state.Warnings) > 0 || len(l.backend.Writes()) != 1 {
		t.Errorf("got %+v, the warnings %v and the writes %v", condition, state.Warnings, l.backend.Writes())
	}
}

func TestErrorAboutManyLongFieldsIsShortAndSteady(t *testing.T) {
	l := newLife(t)
	l.gang.Queue, l.gang.MinResources = strings.Repeat("q", 500_000), corev1.ResourceList{}
	for i := range 8000 {
		l.gang.MinResources[corev1.ResourceName(fmt.Sprint("!", i, strings.Repeat("x", 200)))] = resource.MustParse("1")
	}
	first, second := l.reconcile().Refusal, l.reconcile().Refusal
	if invalid, ok := errors.AsType[*podgroup.InvalidError](first); !ok || len(invalid.Fields) != 32 || len(first.Error()) > 16<<10 || first.Error() != second.Error() {
		t.Errorf("got %d bytes: %.300s", len(first.Error()), first)
	}
}

func TestReconcileAllocatesNothingForAPod(t *testing.T) {
	allocations := func(pods int, edit func(*corev1.Pod)) float64 {
		l := newLife(t).start()
		l.gang.Roles[0].Replicas, l.pods[0].Labels["role"] = int32(pods), "Worker"
		edit(l.pods[0])
		l.pods = slices.Repeat(l.pods[:1], pods)
		return testing.AllocsPerRun(20, func() { l.reconcile() })
	}
	for state, edit := range map[string]func(*corev1.Pod){
		"bound": func(*corev1.Pod) {},
		"refused": func(pod *corev1.Pod) {
			pod.Spec.NodeName, pod.Status = "", refusedPod("", "Unschedulable", "no room").Status
		},
	} {
		if few, many := allocations(8, edit), allocations(8000, edit); many > few+5 {
			t.Errorf("%s: %v allocations for 8 pods, and %v for 8,000", state, few, many)
		}
	}
}

func TestStoppedJobIsRequeuedUntilItsGroupIsReleased(t *testing.T) {
	l := newLife(t).start()
	l.gang.Finished = true
	kept := l.reconcile()
	l.pods = nil
	if released := l.reconcile(); kept.RequeueAfter == 0 || released.RequeueAfter != 0 || released.Operation != podgroup.OperationReleased {
		t.Errorf("got %+v, and then %+v", kept, released)
	}
}

func TestFinishedJobThatKeepsItsPodsIsSeldomRequeued(t *testing.T) {
	l := newLife(t).start()
	l.gang.Finished = true
	kept := l.reconcile()
	l.pods[0].DeletionTimestamp = new(metav1.Now())
	if leaving := l.reconcile(); kept.RequeueAfter != 2*time.Minute || leaving.RequeueAfter != 10*time.Second {
		t.Errorf("got %s, and %s once a pod is being deleted", kept.RequeueAfter, leaving.RequeueAfter)
	}
}

func TestSuspendedGangSaysWhyItCannotDecorate(t *testing.T) {
	l := newLife(t)
	l.gang.Suspended, l.gang.MinMember = true, new(int32(99))
	if err := l.reconcile().Decorate(&corev1.PodTemplateSpec{}, "worker"); !errors.Is(err, podgroup.ErrInvalid) || !strings.Contains(err.Error(), "minMember") {
		t.Errorf("got %v", err)
	}
}

// controller-runtime's fake client gives a pod no creation time.
func TestPodWithNoCreationTimeIsNew(t *testing.T) {
	l := newLife(t).start()
	for i := range l.pods {
		l.pods[i].Spec.NodeName, l.pods[i].CreationTimestamp = "", metav1.Time{}
	}
	if got := l.reconcile().Status; got.Reason != podgroup.ReasonAdmitted || got.Message != "Waiting for the scheduler to try the pods." {
		t.Errorf("got %+v", got)
	}
}

func TestRefusalIsOneEvent(t *testing.T) {
	l := newLife(t)
	l.gang.Roles[0].Replicas = -1
	l.reconcile()
	if l.reconcile(); len(l.events.Events) != 1 {
		t.Fatalf("got %d events", len(l.events.Events))
	}
	if event := <-l.events.Events; !strings.Contains(event, "Warning GangInvalid") || !strings.Contains(event, "roles[0].replicas") {
		t.Errorf("got %q", event)
	}
}

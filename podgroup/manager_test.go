package podgroup_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

func TestMain(m *testing.M) {
	// The fuzzing engine listens for signals.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.loop"), goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1"))
}

// reconcileNew is for a job that has no pods, and must be accepted.
func reconcileNew(t *testing.T, gangs *podgroup.Manager, owner client.Object, gang podgroup.Gang) podgroup.Result {
	t.Helper()
	result, err := testjob.Reconcile(t.Context(), gangs, owner, gang)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestZeroValuesDelay(t *testing.T) {
	var result podgroup.Result
	if condition := result.Condition(); !result.DelayPodCreation() || condition.Status != metav1.ConditionFalse || condition.Reason == "" {
		t.Errorf("got the condition %+v", condition)
	}
	if result.Decorate(testjob.Template(), "worker") == nil || (podgroup.Plan{}).Decorate(testjob.Template(), "worker") == nil {
		t.Error("a zero value decorated a pod")
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	for name, options := range map[string]podgroup.Options{
		"SchedulerPolicy": {SchedulerPolicy: "Maybe"},
		"OwnerKind":       {OwnerKind: schema.GroupVersionKind{Kind: "Job"}},
	} {
		if _, err := podgroup.NewManager(podgroup.Off(), options); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if _, err := podgroup.NewManager((*fake.Backend)(nil), podgroup.Options{}); err == nil {
		t.Error("a nil backend is accepted")
	}
}

func TestOffRunsTheSameCodeAndDoesNothing(t *testing.T) {
	gangs, job := newManager(t, podgroup.Off(), podgroup.Options{Strict: true}), &corev1.Pod{}
	gang := podgroup.Gang{Queue: "team-a", MinMember: new(int32(-1))}
	result := reconcileNew(t, gangs, job, gang)
	template := &corev1.PodTemplateSpec{}
	released, releaseErr := gangs.Release(t.Context(), job)
	_, validateErr := gangs.Validate(t.Context(), job, gang)
	must(t, errors.Join(releaseErr, validateErr, result.Decorate(template, "worker"), gangs.Decorate(template, podgroup.Member{}),
		gangs.Source(job).Start(t.Context(), nil), gangs.Check(t.Context(), podgroup.CheckRequest{})))
	condition := result.Condition()
	if result.DelayPodCreation() || released || template.Size() != (&corev1.PodTemplateSpec{}).Size() || condition.Status != metav1.ConditionTrue ||
		!strings.Contains(condition.Message, "queue: has no effect") {
		t.Errorf("got %+v, %+v and %+v", result, template, condition)
	}
}

func TestOwnersOwnKindOutranksTheOption(t *testing.T) {
	option := schema.GroupVersionKind{Group: "example.com", Version: "v2", Kind: "Option"}
	pod := &corev1.Pod{ObjectMeta: testjob.New("leader").ObjectMeta}
	for want, c := range map[string]struct {
		owner  client.Object
		scheme *runtime.Scheme
	}{
		"example.com/v1 Job":    {testjob.New("job"), scheme.Scheme},
		"v1 Pod":                {pod, scheme.Scheme},
		"example.com/v2 Option": {pod, runtime.NewScheme()},
	} {
		gangs := newManager(t, fake.New(fake.Options{}), podgroup.Options{OwnerKind: option, Scheme: c.scheme})
		owner := reconcileNew(t, gangs, c.owner, workers(1)).Group.OwnerReferences[0]
		if got := owner.APIVersion + " " + owner.Kind; got != want || !*owner.Controller || !*owner.BlockOwnerDeletion {
			t.Errorf("got %+v, want a controller reference to %s", owner, want)
		}
	}
}

func TestMemberOfFollowsTheConvention(t *testing.T) {
	job := testjob.New("job")
	gangs := newManager(t, fake.New(fake.Options{}), podgroup.Options{Conventions: map[string]podgroup.Convention{"fake": {NamePrefix: "spark-", NameSuffix: "-pg"}}})
	renamed := podgroup.MemberOf(job, "worker")
	renamed.Group.Name = "own"
	for want, member := range map[string]podgroup.Member{reconcileNew(t, gangs, job, workers(1)).Group.Name: podgroup.MemberOf(job, "worker"), "own": renamed} {
		var pod corev1.Pod
		must(t, gangs.DecoratePod(&pod, member))
		if got := pod.Annotations[fake.GroupAnnotation]; got != want {
			t.Errorf("got the group %q, want %q", got, want)
		}
	}
}

func TestOrphanedGroupIsNotAdopted(t *testing.T) {
	backend, job := fake.New(fake.Options{}), testjob.New("job")
	gangs := newManager(t, backend, podgroup.Options{})
	must(t, backend.Edit(reconcileNew(t, gangs, job, workers(1)).Group.Key(), func(group *podgroup.PodGroup) { group.OwnerReferences = nil }))
	if result, err := testjob.Reconcile(t.Context(), gangs, job, workers(2)); err != nil || result.Status.Reason != podgroup.ReasonNotOwned {
		t.Errorf("got %v and %+v", err, result.Status)
	}
}

func TestLostRaceIsRetriedOnceAndOtherErrorsPassThrough(t *testing.T) {
	backend, job := fake.New(fake.Options{}), testjob.New("job")
	gangs := newManager(t, backend, podgroup.Options{})
	reconcileNew(t, gangs, job, workers(1))
	conflict := fake.Fault{Verb: fake.VerbUpdate, Err: apierrors.NewConflict(schema.GroupResource{}, "job", errors.New("stale"))}
	backend.Inject(conflict)
	if result := reconcileNew(t, gangs, job, workers(2)); result.Operation != podgroup.OperationUpdated {
		t.Errorf("got %+v", result)
	}
	backend.Inject(conflict)
	backend.Inject(conflict)
	result, err := testjob.Reconcile(t.Context(), gangs, job, workers(3), podgroup.WithoutDelay())
	if !apierrors.IsConflict(err) || !result.DelayPodCreation() || result.Decorate(testjob.Template(), "worker") == nil {
		t.Errorf("got %v and %+v", err, result)
	}
}

func TestWarningsMakeOneEventUntilTheyChange(t *testing.T) {
	recorder := events.NewFakeRecorder(10)
	gangs := newManager(t, fake.New(fake.Options{Features: []podgroup.Feature{}}), podgroup.Options{Recorder: recorder})
	gang := workers(1)
	gang.Queue = "100%s"
	for _, class := range []string{"", "", "high", "high"} {
		gang.PriorityClassName = class
		gang.Roles[0].Replicas++
		reconcileNew(t, gangs, testjob.New("job"), gang)
	}
	if len(recorder.Events) != 2 {
		t.Fatalf("got %d events, want 2", len(recorder.Events))
	}
	if got, want := <-recorder.Events, "Warning GangUnsupported queue: the fake backend does not support Queue"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRequiredTopologyOfASubgroupIsNeverDropped(t *testing.T) {
	backend := fake.New(fake.Options{Features: []podgroup.Feature{podgroup.FeatureStorage, podgroup.FeatureRequiredTopology}})
	gang := workers(2)
	gang.Roles[0].Subgroup = &podgroup.Subgroup{Size: 2, IndexLabel: "i", Topology: &podgroup.Topology{Level: "rack", Required: true}}
	if _, err := testjob.Reconcile(t.Context(), newManager(t, backend, podgroup.Options{}), testjob.New("job"), gang); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
}

func TestDroppingASettingLeavesTheGangAlone(t *testing.T) {
	backend := fake.New(fake.Options{Features: []podgroup.Feature{podgroup.FeatureStorage, podgroup.FeatureMinResources, podgroup.FeatureSubgroups}})
	gang := workers(2)
	gang.MinResources = testjob.Amounts("cpu", "2", "requests.cpu", "2", "count/pods", "2")
	gang.Roles[0].Subgroup = &podgroup.Subgroup{Size: 2, IndexLabel: "i", Topology: &podgroup.Topology{}}
	result := reconcileNew(t, newManager(t, backend, podgroup.Options{}), testjob.New("job"), gang)
	if spec := result.Group.Spec; len(result.Warnings) != 2 || len(spec.MinResources) != 1 || spec.Roles[0].Subgroup.Topology != nil {
		t.Errorf("got the warnings %v and the spec %+v", result.Warnings, spec)
	}
	if len(gang.MinResources) != 3 || gang.Roles[0].Subgroup.Topology == nil {
		t.Errorf("the gang changed to %+v", gang)
	}
}

func TestRefusingAnotherScheduler(t *testing.T) {
	gang := workers(1)
	gang.Roles[0].Template.Spec.SchedulerName = "other"
	gangs := newManager(t, fake.New(fake.Options{}), podgroup.Options{SchedulerPolicy: decorate.Refuse})
	if _, err := testjob.Reconcile(t.Context(), gangs, testjob.New("job"), gang); !errors.Is(err, decorate.ErrConflict) || !strings.Contains(err.Error(), "spec.schedulerName") {
		t.Errorf("got %v", err)
	}
}

func TestDecorateRefusesAnUnknownRole(t *testing.T) {
	result := reconcileNew(t, newManager(t, fake.New(fake.Options{}), podgroup.Options{}), testjob.New("job"), workers(1))
	if err := result.Decorate(testjob.Template(), "wroker"); !errors.Is(err, podgroup.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}

func TestLongMessageFitsAnEvent(t *testing.T) {
	backend, job := fake.New(fake.Options{}), testjob.New("job")
	gangs := newManager(t, backend, podgroup.Options{})
	must(t, backend.Refuse(reconcileNew(t, gangs, job, workers(1)).Group.Key(), podgroup.ReasonOverCapacity, strings.Repeat("é", 40000)))
	if message := reconcileNew(t, gangs, job, workers(1)).Condition().Message; len(message) > 1024 || len(message) < 1000 || !utf8.ValidString(message) {
		t.Errorf("got a message of %d bytes", len(message))
	}
}

func TestSourcesEnqueueTheRightObjects(t *testing.T) {
	backend := fake.New(fake.Options{})
	gangs, job, otherKind := newManager(t, backend, podgroup.Options{}), testjob.New("job"), testjob.New("other")
	otherKind.Kind = "Other"
	start := func(s source.Source) workqueue.TypedRateLimitingInterface[reconcile.Request] {
		queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
		t.Cleanup(queue.ShutDown)
		must(t, s.Start(t.Context(), queue))
		return queue
	}
	owned := start(gangs.Source(job))
	mapped := start(gangs.MappedSource(func(_ context.Context, event podgroup.Event) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: event.Key}}
	}))
	gang := workers(1)
	gang.Name = "group"
	groups := []*podgroup.PodGroup{reconcileNew(t, gangs, job, gang).Group, reconcileNew(t, gangs, otherKind, workers(1)).Group}
	if owned.Len() != 0 || mapped.Len() != 2 {
		t.Fatalf("the creates gave %d owned and %d mapped requests, want 0 and 2", owned.Len(), mapped.Len())
	}
	for _, group := range groups {
		must(t, backend.Admit(group.Key()))
	}
	if owned.Len() != 1 || mapped.Len() != 2 {
		t.Fatalf("got %d owned and %d mapped requests, want 1 and 2", owned.Len(), mapped.Len())
	}
	if request, _ := owned.Get(); request.NamespacedName != (types.NamespacedName{Namespace: "ml", Name: "job"}) {
		t.Errorf("got the request %v", request)
	}
}

func TestOptedOutJobIsNotDelayedByAFailedRelease(t *testing.T) {
	backend, job, gang := fake.New(fake.Options{}), testjob.New("job"), workers(1)
	gangs := newManager(t, backend, podgroup.Options{})
	reconcileNew(t, gangs, job, gang)
	gang.Mode = podgroup.ModeOff
	backend.Inject(fake.Fault{Verb: fake.VerbGet, Err: podgroup.ErrUnavailable})
	if result, err := testjob.Reconcile(t.Context(), gangs, job, gang); err == nil || result.DelayPodCreation() || result.Decorate(testjob.Template(), "worker") != nil {
		t.Errorf("got %v and %+v", err, result.Status)
	}
	if _, err := testjob.Reconcile(t.Context(), gangs, job, gang, podgroup.CreateOnly()); err != nil || len(backend.Writes()) != 1 {
		t.Errorf("CreateOnly gave %v and the writes %v", err, backend.Writes())
	}
}

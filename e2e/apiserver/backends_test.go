package apiserver_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
	"volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/kai"
	"github.com/gangkit/gangkit/native"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/schedulerplugins"
	"github.com/gangkit/gangkit/volcano"
)

func TestVolcanoPhases(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "volcano")
	o.reconcile(harness.Workers(2))
	const stale = `"conditions":[{"type":"Unschedulable","status":"True","message":"1/2 tasks. Origin reason is job-worker-1: no room"}]`
	for _, step := range []struct {
		status string
		delay  bool
		reason podgroup.Reason
	}{
		{`{}`, true, podgroup.ReasonAwaitingScheduler},
		{`{"phase":"Pending"}`, true, podgroup.ReasonAwaitingAdmission},
		{`{"phase":"Inqueue"}`, false, podgroup.ReasonAdmitted},
		{`{"phase":"Inqueue",` + stale + `}`, false, podgroup.ReasonUnschedulable},
		{`{"phase":"Inqueue","conditions":[{"type":"Unschedulable","status":"True","message":"2/0 tasks in gang unschedulable"}]}`, false, podgroup.ReasonAdmitted},
		{`{"phase":"Inqueue",` + strings.Replace(stale, "no room", "Task job-worker-1 with role spec worker has already predicated failed, skip", 1) + `}`, false, podgroup.ReasonUnschedulable},
		{`{"phase":"Running"}`, false, podgroup.ReasonScheduled},
		{`{"phase":"Unknown"}`, false, podgroup.ReasonUnschedulable},
		{`{"phase":"Completed"}`, false, podgroup.ReasonScheduled},
		{`{"phase":"Completed","failed":2}`, false, podgroup.ReasonAdmitted},
	} {
		o.setStatus(step.status)
		result := o.reconcile(harness.Workers(2))
		if status := result.Group.Status; result.DelayPodCreation() != step.delay || status.Reason != step.reason || strings.Contains(status.Message, "job-worker-1") {
			t.Errorf("%s: got the delay %t and %+v", step.status, result.DelayPodCreation(), status)
		}
	}
}

func TestVolcanoExplainIsBoundedAndDegrades(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "volcano")
	gang := harness.Workers(2)
	gang.Queue = o.key.Namespace
	harness.Must(t, local.SetVolcanoQueue(t.Context(), gang.Queue, "Open"))
	group := o.reconcile(gang).Group
	o.setStatus(`{"phase":"Pending"}`)
	for age, event := range []corev1.Event{
		{Type: corev1.EventTypeWarning, Message: "the same for every cause"},
		{Type: corev1.EventTypeNormal, Message: "queue resource quota insufficient"},
		{Type: corev1.EventTypeNormal, Message: "an earlier cause"},
	} {
		event.ObjectMeta = metav1.ObjectMeta{Namespace: o.key.Namespace, GenerateName: "job-"}
		event.InvolvedObject = corev1.ObjectReference{Namespace: group.Namespace, Name: group.Name, UID: group.UID}
		event.Reason, event.LastTimestamp = "Unschedulable", metav1.NewTime(time.Now().Add(-time.Duration(age)*time.Minute))
		harness.Must(t, local.Client.Create(t.Context(), &event))
	}
	o.restart()
	requests := o.wire.During(func() {
		harness.Eventually(t, func() error {
			got := o.reconcile(gang).Status
			return harness.Unless(got.Reason == podgroup.ReasonOverCapacity && got.Message == "queue resource quota insufficient", "got %+v", got)
		})
	})
	if len(requests) != 2 {
		t.Errorf("got the requests %v, want one for the queue and one for the events", requests)
	}

	groupsOnly := slices.DeleteFunc(o.backend.Describe().Rules, func(rule rbacv1.PolicyRule) bool { return rule.Resources[0] != "podgroups" })
	blind := managerAs(t, harness.User(t, local, groupsOnly), "volcano")
	if got, err := testjob.Reconcile(t.Context(), blind, o.job, gang); err != nil || got.Status.Reason != podgroup.ReasonAwaitingAdmission || got.RequeueAfter == 0 {
		t.Errorf("without rights: got %+v and %v", got.Status, err)
	}

	o.setStatus(`{"phase":"Running"}`)
	o.pods = podgroup.CountsOf(map[string]podgroup.PodCounts{"worker": {Live: 2, Bound: 2}})
	o.restart()
	if requests := o.wire.During(func() { o.reconcile(gang) }); len(requests) > 0 {
		t.Errorf("a scheduled gang made the requests %v", requests)
	}
}

func TestNudgesAreBounded(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "scheduler-plugins")
	o.reconcile(harness.Workers(1))
	harness.Must(t, o.EditMetadata(t.Context(), local.Client, o.key, func(meta *metav1.ObjectMeta) {
		meta.Annotations["gangkit.github.io/nudged-at"] = time.Now().Add(-time.Hour).Format(time.RFC3339)
	}))
	o.restart()
	nudge := func(pod corev1.Pod) (after time.Duration) {
		harness.Must(t, o.gangs.DecoratePod(&pod, podgroup.MemberOf(o.job, "worker")))
		o.pods = podgroup.PodsOf([]corev1.Pod{pod}, "")
		for range 20 {
			after = o.reconcile(harness.Workers(1)).RequeueAfter
		}
		return after
	}
	o.wantRequests(0, "a bound gang", func() {
		if after := nudge(corev1.Pod{Spec: corev1.PodSpec{NodeName: "node"}}); after != 0 {
			t.Errorf("a bound gang is due again after %s", after)
		}
	})
	refused := corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse}}}}
	o.wantRequests(1, "a refused gang", func() {
		if after := nudge(refused); after <= 0 || after > 10*time.Second {
			t.Errorf("a refused gang is due again after %s", after)
		}
	})
}

func TestNativeFieldsAreSetReadAndRemoved(t *testing.T) {
	extensions := []podgroup.Extension{
		volcano.Customize(func(spec *v1beta1.PodGroupSpec) {
			spec.SubGroupPolicy = []v1beta1.SubGroupPolicySpec{{Name: "custom"}} // the server fills in two defaults
		}),
		schedulerplugins.Customize(func(spec *v1alpha1.PodGroupSpec) { spec.ScheduleTimeoutSeconds = new(int32(0)) }),
		native.Customize(func(spec *native.PodGroupSpec) { spec.DisruptionMode = &native.DisruptionMode{All: &struct{}{}} }),
		kai.Customize(func(spec *kai.PodGroupSpec) { spec.Preemptibility = "non-preemptible" }),
	}
	isSet := map[string]func(*podgroup.PodGroup) (bool, error){
		"volcano": func(g *podgroup.PodGroup) (bool, error) {
			object, err := volcano.Object(g)
			return err == nil && len(object.Spec.SubGroupPolicy) == 1, err
		},
		"scheduler-plugins": func(g *podgroup.PodGroup) (bool, error) {
			object, err := schedulerplugins.Object(g)
			return err == nil && object.Spec.ScheduleTimeoutSeconds != nil, err
		},
		"native": func(g *podgroup.PodGroup) (bool, error) {
			object, err := native.Object(g)
			return err == nil && object.Spec.DisruptionMode.All != nil, err
		},
		"kai": func(g *podgroup.PodGroup) (bool, error) {
			object, err := kai.Object(g)
			return err == nil && object.Spec.Preemptibility == "non-preemptible", err
		},
	}
	forEachStoring(t, func(t *testing.T, o *operator) {
		wantSet := func(want bool) {
			t.Helper()
			observed, err := o.gangs.Observe(t.Context(), o.key)
			harness.Must(t, err)
			if got, err := isSet[o.Backend](observed.Group); got != want || err != nil {
				t.Errorf("the native field is set: %t, %v; want %t", got, err, want)
			}
		}
		gang := harness.Workers(2)
		gang.Extensions = extensions
		o.wantRequests(1, "two passes", func() { o.reconcile(gang); o.reconcile(gang) })
		wantSet(true)
		_, err := testjob.Reconcile(t.Context(), o.gangs, o.job, harness.Workers(2))
		if immutable := o.Backend == "native"; errors.Is(err, podgroup.ErrImmutable) != immutable {
			t.Fatalf("dropping the extension gave %v", err)
		}
		wantSet(err != nil)
	})
}

func TestKAIReasons(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "kai")
	o.reconcile(harness.Workers(2))
	wantYAML(t, o.live().Object["spec"].(map[string]any)["queue"], "default-queue")
	o.pods = podgroup.CountsOf(map[string]podgroup.PodCounts{"worker": {Live: 2}})
	for cause, want := range map[string]podgroup.Reason{
		"QueueDoesNotExist": podgroup.ReasonQueueNotFound, "OverLimit": podgroup.ReasonOverCapacity,
		"NonPreemptibleOverQuota": podgroup.ReasonOverCapacity, "PreemptionDelayNotElapsed": podgroup.ReasonUnschedulable,
	} {
		o.setStatus(`{"schedulingConditions":[{"type":"UnschedulableOnNodePool","status":"True","message":"why","reasons":[{"reason":"` + cause + `"}]}]}`)
		if result := o.reconcile(harness.Workers(2)); result.Status.Reason != want || result.Status.Message != "why" || result.DelayPodCreation() {
			t.Errorf("%s: got %+v", cause, result.Status)
		}
	}
}

func TestOwnershipRecordFromElsewhere(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "volcano")
	o.reconcile(harness.Workers(2))
	setRecord := func(text string) {
		harness.Must(t, o.EditMetadata(t.Context(), local.Client, o.key, func(meta *metav1.ObjectMeta) { meta.Annotations["gangkit.github.io/owned"] = text }))
		o.setStatus(`{"phase":"Running"}`)
	}
	for i, mangled := range []string{"", "{", `{"v":1,"fields":{"status":{},"metadata":{"ownerReferences":{},"labels":{}}}}`} {
		setRecord(mangled)
		replicas := int32(3 + i)
		o.reconcile(harness.Workers(replicas))
		live := o.live()
		if tasks, _, _ := unstructured.NestedInt64(live.Object, "spec", "minTaskMember", "worker"); tasks != int64(replicas) ||
			len(live.GetOwnerReferences()) != 1 || live.Object["status"] == nil {
			t.Errorf("after the record %q: got %v", mangled, live)
		}
	}
	setRecord(`{"v":2,"fields":[]}`)
	if _, err := testjob.Reconcile(t.Context(), o.gangs, o.job, harness.Workers(9)); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("a newer record gave %v", err)
	}
	if !o.release() {
		t.Error("a group with a newer record cannot be released")
	}
}

func TestKAIRefusesANameFromAnotherNamespace(t *testing.T) {
	t.Parallel()
	first, second := harness.Owner(harness.Namespace(t, local.Client), "twin"), harness.Owner(harness.Namespace(t, local.Client), "twin")
	creator, restarted := managerAs(t, userOf(t, "kai"), "kai"), managerAs(t, userOf(t, "kai"), "kai")
	_, err := testjob.Reconcile(t.Context(), creator, first, harness.Workers(2))
	harness.Must(t, err)
	for _, gangs := range []*podgroup.Manager{creator, restarted} {
		state, err := testjob.Reconcile(t.Context(), gangs, second, harness.Workers(2))
		if err != nil || state.Status.Reason != podgroup.ReasonNotOwned || strings.Contains(state.Status.Message, first.Namespace) {
			t.Errorf("got %v and %+v", err, state.Status)
		}
	}
	_, err = creator.Release(t.Context(), first)
	harness.Must(t, err)
	if state, err := testjob.Reconcile(t.Context(), creator, second, harness.Workers(2)); state.Operation != podgroup.OperationCreated {
		t.Errorf("once the name is free, got %v and %+v", err, state.Status)
	}
}

func TestKAIThatTellsNamespacesApartTakesANameTwice(t *testing.T) {
	t.Parallel()
	own := harness.StartCluster(t, localcluster.Options{Backends: []string{"kai"}})
	crd := &unstructured.Unstructured{}
	crd.SetAPIVersion("apiextensions.k8s.io/v1")
	crd.SetKind("CustomResourceDefinition")
	crd.SetName("podgroups.scheduling.run.ai")
	const asInV018 = `[{"op": "add", "value": "semi-preemptible", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/preemptibility/enum/-"}]`
	harness.Must(t, own.Client.Patch(t.Context(), crd, client.RawPatch(types.JSONPatchType, []byte(asInV018))))

	owner := func() client.Object { return harness.Owner(harness.Namespace(t, own.Client), "twin") }
	var gangs *podgroup.Manager
	var wire *harness.Wire
	harness.Eventually(t, func() error { // until the server goes by the new CRD
		wire = &harness.Wire{}
		gangs = managerAs(t, wire.Wrap(own.Config), "kai")
		_, firstErr := testjob.Reconcile(t.Context(), gangs, owner(), harness.Workers(2))
		state, err := testjob.Reconcile(t.Context(), gangs, owner(), harness.Workers(2))
		return errors.Join(firstErr, err, harness.Unless(state.Operation == podgroup.OperationCreated, "got %+v", state.Status))
	})
	third := owner()
	requests := wire.During(func() {
		_, err := testjob.Reconcile(t.Context(), gangs, third, harness.Workers(2))
		harness.Must(t, err)
	})
	groups := &unstructured.UnstructuredList{}
	groups.SetGroupVersionKind(harness.SchedulerOf("kai").Object().GroupVersionKind())
	harness.Must(t, own.Client.List(t.Context(), groups))
	if len(requests) != 1 || slices.ContainsFunc(groups.Items, func(group unstructured.Unstructured) bool { return group.GetName() != "twin" }) {
		t.Errorf("one more namesake cost the requests %v, and the groups are %v", requests, groups.Items)
	}
}

func TestOnlyAnImmutableFieldIsErrImmutable(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "native")
	gang := harness.Workers(2)
	gang.Name = "immutable-db"
	gang.Extensions = []podgroup.Extension{native.Customize(func(spec *native.PodGroupSpec) { spec.SchedulingPolicy.Gang.MinCount = -1 })}
	if _, err := testjob.Reconcile(t.Context(), o.gangs, o.job, gang); !apierrors.IsInvalid(err) || errors.Is(err, podgroup.ErrImmutable) {
		t.Errorf("got %v", err)
	}
}

func TestNativeRefusesAnEditThatMixesSchedulers(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "native")
	gang := harness.Workers(2)
	o.reconcile(gang)
	other := harness.Workers(1).Roles[0]
	other.Name, other.Template.Spec.SchedulerName = "other", "other"
	gang.Roles = append(gang.Roles, other)
	if _, err := testjob.Reconcile(t.Context(), o.gangs, o.job, gang); !errors.Is(err, podgroup.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}

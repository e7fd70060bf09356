package apiserver_test

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/kai"
	"github.com/gangkit/gangkit/podgroup"
)

func (o *operator) reconcileWith(gang podgroup.Gang, pods []*corev1.Pod, options ...podgroup.EnsureOption) podgroup.Result {
	o.t.Helper()
	state, err := o.gangs.Reconcile(o.t.Context(), o.job, gang, podgroup.PodsOf(pods, ""), options...)
	harness.Must(o.t, err)
	return state
}

// boundPods returns the gang's pods as they would be once bound. They are not stored.
func (o *operator) boundPods(gang podgroup.Gang) (pods []*corev1.Pod) {
	o.t.Helper()
	state := o.reconcileWith(gang, nil, podgroup.WithoutDelay())
	for range gang.Roles[0].Replicas {
		pod, err := state.NewPod("worker")
		harness.Must(o.t, err)
		pod.Spec.NodeName = "node"
		pods = append(pods, pod)
	}
	return pods
}

func TestRunningJobCostsNoRequestUntilItsPodsAreGone(t *testing.T) {
	forEachStoring(t, func(t *testing.T, o *operator) {
		gang := harness.Workers(2)
		pods := o.boundPods(gang)
		o.setStatus(`{"phase":"Running"}`)
		o.wantRequests(0, "running", func() {
			if state := o.reconcileWith(gang, pods); state.Status.Reason != podgroup.ReasonScheduled || state.RequeueAfter != 0 {
				t.Errorf("got %+v, and a requeue after %s", state.Status, state.RequeueAfter)
			}
		})
		gang.Suspended, pods[0].DeletionTimestamp = true, new(metav1.Now())
		o.wantRequests(0, "suspended, with a pod left", func() { o.reconcileWith(gang, pods[:1]) })
		o.wantRequests(1, "suspended", func() { o.reconcileWith(gang, nil); o.reconcileWith(gang, nil) })
		o.wantGone()
	})
}

func TestKAIGroupThatEvictsNeverAsksForMoreThanIsBound(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "kai")
	gang := harness.Workers(4)
	gang.Extensions = []podgroup.Extension{kai.Customize(func(spec *kai.PodGroupSpec) { spec.StalenessGracePeriod = nil })}
	pods := o.boundPods(gang)
	gang.Roles[0].Replicas = 6
	if state := o.reconcileWith(gang, pods); state.DelayPodCreation() || len(state.Warnings) != 1 || state.Status.Reason != podgroup.ReasonAwaitingPods {
		t.Errorf("got %+v and the warnings %v", state.Status, state.Warnings)
	}
	wantYAML(t, o.live().Object["spec"], `{minMember: 4, queue: default-queue, subGroups: [{name: worker, minMember: 4}]}`)

	// Such is a group of the first release. It grows once eviction has been turned off.
	gang.Extensions = nil
	o.reconcileWith(gang, pods)
	o.reconcileWith(gang, pods)
	wantYAML(t, o.live().Object["spec"], `{minMember: 6, queue: default-queue, stalenessGracePeriod: -1s, subGroups: [{name: worker, minMember: 6}]}`)
}

func TestKAIRefusesAPodOfARoleThatTheGroupLacks(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "kai")
	o.reconcile(harness.Workers(2))
	observed, err := o.gangs.Observe(t.Context(), o.key)
	harness.Must(t, errors.Join(err, observed.Decorate(&corev1.PodTemplateSpec{}, "worker")))
	if err := observed.Decorate(&corev1.PodTemplateSpec{}, "head"); !errors.Is(err, podgroup.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}

func TestNativeRefusesAPodWhoseClassIsNotTheStoredGroups(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "native")
	gang := harness.Workers(2)
	o.reconcile(gang)
	gang.Roles[0].Template.Spec.PriorityClassName = "high"
	if state := o.reconcileWith(gang, nil, podgroup.CreateOnly()); !errors.Is(state.Refusal, decorate.ErrConflict) || !state.DelayPodCreation() {
		t.Errorf("got the refusal %v", state.Refusal)
	}
}

func TestNativeReplacementKeepsItsGangsClassAfterAnEditOfTheTemplate(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "native")
	gang := harness.Workers(2)
	pods := o.boundPods(gang)
	gang.Roles[0].Template.Spec.PriorityClassName = "high"
	state := o.reconcileWith(gang, pods[:1])
	if pod, err := state.NewPod("worker"); err != nil || pod.Spec.PriorityClassName != "" || !errors.Is(state.Refusal, podgroup.ErrImmutable) {
		t.Errorf("got %v and the refusal %v", err, state.Refusal)
	}
}

func TestEnsureRestoresATakenOverGroupThatIsDeleted(t *testing.T) {
	for _, backend := range []string{"volcano", "kai"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			o := newOperator(t, backend)
			legacy := o.Object()
			legacy.SetNamespace(o.key.Namespace)
			legacy.SetName(o.key.Name)
			legacy.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(o.job, o.job.GroupVersionKind())})
			legacy.Object["spec"] = map[string]any{"minMember": int64(4), "queue": "team-a"}
			harness.Must(t, local.Client.Create(t.Context(), legacy))
			o.catchUp()
			gang := harness.Workers(4)
			o.pods = podgroup.CountsOf(map[string]podgroup.PodCounts{"worker": {Live: 4}})
			o.reconcile(gang)

			harness.Must(t, local.Client.Delete(t.Context(), legacy))
			harness.Eventually(t, func() error {
				return harness.Unless(o.reconcile(gang).Group.UID != legacy.GetUID(), "the deletion has not been seen")
			})
			spec, _, _ := unstructured.NestedMap(o.live().Object, "spec")
			if spec["queue"] != "team-a" || spec["minTaskMember"] != nil || spec["subGroups"] != nil {
				t.Errorf("got %v", spec)
			}
		})
	}
}

func TestStartWakesTheJobAndNamesWhatIsMissing(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "volcano")
	woken := make(chan cache.ObjectName, 10)
	options := backends.StartOptions{Namespace: o.key.Namespace}
	wantError := func(want string) {
		t.Helper()
		if _, err := backends.Start(t.Context(), harness.User(t, local, nil), "volcano", options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	wantError("options.Enqueue")
	options.Enqueue = func(job cache.ObjectName) { woken <- job }
	wantError("options.Manager.OwnerKind")
	options.Manager.OwnerKind = o.job.GroupVersionKind()
	wantError("missing the RBAC permission to list")

	_, err := backends.Start(t.Context(), userOf(t, "volcano"), "volcano", options)
	harness.Must(t, err)
	o.reconcile(harness.Workers(2))
	harness.Eventually(t, func() error { return harness.Unless(len(woken) > 0, "no job is woken") })
	if job := <-woken; job.AsNamespacedName() != o.key {
		t.Errorf("got %v", job)
	}
}

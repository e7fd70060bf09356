package apiserver_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

func TestEachChangeCostsOneRequestAndNoChangeNone(t *testing.T) {
	forEachStoring(t, func(_ *testing.T, o *operator) {
		o.wantRequests(1, "create", func() { o.reconcile(harness.Workers(2)) })
		o.wantRequests(0, "unchanged", func() { o.reconcile(harness.Workers(2)) })
		o.wantRequests(1, "change", func() { o.reconcile(harness.Workers(3)) })
		o.restart()
		o.wantRequests(0, "unchanged after a restart", func() { o.reconcile(harness.Workers(3)) })
		o.wantRequests(1, "release", func() { o.release() })
		o.wantRequests(0, "released", func() { o.release() })
	})
}

func TestOwnWritesCoverAStaleCache(t *testing.T) {
	forEachStoring(t, func(_ *testing.T, o *operator) {
		o.wire.HoldWatches(true)
		o.wantRequests(3, "create, repeat, change, repeat and release", func() {
			o.reconcile(harness.Workers(2))
			o.reconcile(harness.Workers(2))
			o.reconcile(harness.Workers(3))
			o.reconcile(harness.Workers(3))
			o.release()
		})
		o.wantGone()
	})
}

func (o *operator) wantGone() {
	o.t.Helper()
	if object, err := o.Get(o.t.Context(), local.Client, o.key); !apierrors.IsNotFound(err) && object.GetDeletionTimestamp() == nil {
		o.t.Errorf("the group remains (%v)", err)
	}
}

func TestResumedJobIsAdmittedAfreshWhileTheCacheShowsTheOldGroup(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "volcano")
	old := o.reconcile(harness.Workers(2)).Group.UID
	o.setStatus(`{"phase":"Running"}`)
	o.wire.HoldWatches(true)
	o.release()
	if result := o.reconcile(harness.Workers(4)); !result.DelayPodCreation() || result.Group.UID == old {
		t.Errorf("got %+v, want a new group that delays", result)
	}
}

func loseReplies(request *http.Request, send func(*http.Request) (*http.Response, error)) (*http.Response, error) {
	response, err := send(request)
	if err != nil {
		return nil, err
	}
	return nil, errors.Join(response.Body.Close(), context.DeadlineExceeded)
}

func TestReleaseFindsAGroupWhoseCreateGotNoReply(t *testing.T) {
	forEachStoring(t, func(t *testing.T, o *operator) {
		o.wire.HoldWatches(true)
		o.wire.SetFault(loseReplies)
		result, err := testjob.Reconcile(t.Context(), o.gangs, o.job, harness.Workers(2))
		if !errors.Is(err, podgroup.ErrUnavailable) || !result.DelayPodCreation() {
			t.Fatalf("got %v and %+v, want ErrUnavailable and a delay", err, result)
		}
		o.wire.SetFault(nil)
		if !o.release() {
			t.Error("nothing was released")
		}
		o.wantGone()
	})
}

func TestStaleCacheNeverLeadsToAWriteOnAnotherOwnersGroup(t *testing.T) {
	for name, write := range map[string]func(*operator) error{
		"update": func(o *operator) error {
			state, err := testjob.Reconcile(t.Context(), o.gangs, o.job, harness.Workers(5))
			if state.Status.Reason == podgroup.ReasonNotOwned {
				return podgroup.ErrNotOwned
			}
			return err
		},
		"delete": func(o *operator) error {
			_, err := o.gangs.Release(t.Context(), o.job)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			forEachStoring(t, func(t *testing.T, o *operator) {
				o.reconcile(harness.Workers(2))
				harness.Must(t, o.EditMetadata(t.Context(), local.Client, o.key, func(meta *metav1.ObjectMeta) { meta.Finalizers = nil }))
				o.catchUp()
				o.wire.HoldWatches(true)
				replacement := o.live()
				harness.Must(t, local.Client.Delete(t.Context(), replacement))
				other := harness.Owner(o.key.Namespace, "other")
				replacement.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(other, other.GroupVersionKind())})
				replacement.SetResourceVersion("")
				harness.Must(t, local.Client.Create(t.Context(), replacement))

				if err := write(o); !errors.Is(err, podgroup.ErrNotOwned) && !apierrors.IsConflict(err) {
					t.Errorf("got %v, want ErrNotOwned or Conflict", err)
				}
				if o.live().GetResourceVersion() != replacement.GetResourceVersion() {
					t.Error("the other owner's group was changed")
				}
			})
		})
	}
}

func TestPodCountsWakeNoOwner(t *testing.T) {
	t.Parallel()
	for _, scheduler := range harness.Storing() {
		if scheduler.StatusNoise == "" {
			continue // its status has no counts
		}
		t.Run(scheduler.Backend, func(t *testing.T) {
			o := newOperator(t, scheduler.Backend)
			o.reconcile(harness.Workers(2))
			o.setStatus(`{"phase":"Running"}`)
			o.restart()
			var wakes atomic.Int32
			harness.Must(t, o.gangs.Watch(t.Context(), func(podgroup.Event) { wakes.Add(1) }))
			for pods := range 5 {
				o.setStatus(fmt.Sprintf(`{%q:%d}`, scheduler.StatusNoise, pods+1))
				o.wantRequests(0, "a pass after a status write", func() { o.reconcile(harness.Workers(2)) })
			}
			if wakes.Load() != 0 {
				t.Errorf("got %d wakes for pod counts", wakes.Load())
			}
			harness.Must(t, o.SetMinMember(t.Context(), local.Client, o.key, 1))
			harness.Eventually(t, func() error { return harness.Unless(wakes.Load() == 1, "an edit did not wake the owner") })
		})
	}
}

func TestVolcanosChoiceOfAPodToQuoteWakesNoOwner(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "volcano")
	o.reconcile(harness.Workers(2))
	const status = `{"phase":"Inqueue","conditions":[{"type":"Unschedulable","status":"True","message":"%s tasks. Origin reason is %s"}]}`
	o.setStatus(fmt.Sprintf(status, "2/3", "job-head-0: no memory"))
	o.restart()
	var wakes atomic.Int32
	harness.Must(t, o.gangs.Watch(t.Context(), func(podgroup.Event) { wakes.Add(1) }))
	o.setStatus(fmt.Sprintf(status, "2/3", "job-worker-1: no GPU"))
	o.setStatus(fmt.Sprintf(status, "2/3", "job-head-0: no memory"))
	if wakes.Load() != 0 {
		t.Errorf("got %d wakes", wakes.Load())
	}
	o.setStatus(fmt.Sprintf(status, "1/3", "job-head-0: no memory"))
	harness.Eventually(t, func() error { return harness.Unless(wakes.Load() == 1, "news did not wake the owner") })
}

func TestForeignSpecFieldsSurvive(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "volcano")
	gang := harness.Workers(2)
	gang.Roles = append(gang.Roles, harness.Role("head", 1, "example.com/dropped"))
	o.reconcile(gang)
	harness.Must(t, o.Edit(t.Context(), local.Client, o.key, func(object *unstructured.Unstructured) error {
		return errors.Join(
			unstructured.SetNestedField(object.Object, "team-a", "spec", "queue"),
			unstructured.SetNestedField(object.Object, "high", "spec", "priorityClassName"),
			unstructured.SetNestedField(object.Object, "9", "spec", "minResources", "example.com/theirs"),
			unstructured.SetNestedField(object.Object, "2000m", "spec", "minResources", "cpu"))
	}))
	o.setStatus(`{"phase":"Running","running":2}`)
	o.wantRequests(0, "a pass after foreign additions and a respelt amount", func() { o.reconcile(gang) })
	o.reconcile(harness.Workers(3))
	wantYAML(t, o.live().Object["spec"], `{minMember: 3, minTaskMember: {worker: 3}, queue: team-a, priorityClassName: high,
		minResources: {cpu: "3", example.com/theirs: "9"}}`)
	wantYAML(t, o.live().Object["status"], `{phase: Running, running: 2}`)
}

func wantYAML(t *testing.T, got any, want string) {
	t.Helper()
	text, err := yaml.Marshal(got)
	harness.Must(t, err)
	var gotValue, wantValue any
	harness.Must(t, errors.Join(yaml.Unmarshal(text, &gotValue), yaml.Unmarshal([]byte(want), &wantValue)))
	if diff := cmp.Diff(wantValue, gotValue); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

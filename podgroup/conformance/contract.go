package conformance

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/podgroup"
)

func contractCases() []testCase[*env] {
	return []testCase[*env]{
		{name: "CreateTwice", rule: "A second create of one name is AlreadyExists.", needs: needsStorage, run: createTwice},
		{name: "AbsentGroup", rule: "Get, Update and Delete of an absent group are NotFound.", needs: needsStorage, run: absentGroup},
		{name: "UpdateChecksUID", rule: "An update with another UID is a Conflict and changes nothing.", needs: needsStorage, run: updateChecksUID},
		{name: "DeleteChecksUID", rule: "A delete with another UID, or none, is a Conflict and deletes nothing.", needs: needsStorage, run: deleteChecksUID},
		{name: "ZeroMinimum", rule: "A minimum of zero is never written.", needs: needsStorage, run: zeroMinimum},
		{name: "ListByOwner", rule: "List selects by namespace, owner and name, in order.", needs: needsStorage, run: listByOwner},
		{name: "NothingIsShared", rule: "A backend neither changes nor keeps its arguments, nor hands out what it keeps.", needs: needsStorage, run: nothingIsShared},
		{name: "WatchEnds", rule: "A watch ends with its context.", needs: needsStorage, run: watchEnds},
		{name: "ConcurrentUse", rule: "Concurrent reconciles leave one right group.", needs: needsStorage, run: concurrentUse},
		{name: "NilDelays", rule: "No group means no pods.", run: func(e *env) {
			e.check(e.backend.DelayPodCreation(nil), "DelayPodCreation(nil) is false")
		}},
	}
}

func (e *env) create() *podgroup.PodGroup {
	e.Helper()
	group := e.newGroup()
	written, err := e.backend.Create(e.ctx, group)
	e.must(err)
	e.check(written.UID != "" && written.Changed, "Create returned %+v, want a UID and Changed", written)
	group.UID = written.UID
	return group
}

func createTwice(e *env) {
	e.create()
	_, err := e.backend.Create(e.ctx, e.newGroup())
	e.check(apierrors.IsAlreadyExists(err), "got %v, want AlreadyExists", err)
}

func absentGroup(e *env) {
	group := e.newGroup()
	group.UID = "absent"
	_, getErr := e.backend.Get(e.ctx, podgroup.GetRequest{Key: e.key})
	_, updateErr := e.backend.Update(e.ctx, group)
	deleteErr := e.backend.Delete(e.ctx, podgroup.DeleteRequest{Key: e.key, UID: group.UID})
	for call, err := range map[string]error{"Get": getErr, "Update": updateErr, "Delete": deleteErr} {
		e.check(apierrors.IsNotFound(err), "%s: got %v, want NotFound", call, err)
	}
}

func updateChecksUID(e *env) {
	group := e.create()
	group.UID, group.Spec.MinMember = "another", 7
	_, err := e.backend.Update(e.ctx, group)
	e.check(apierrors.IsConflict(err), "got %v, want Conflict", err)
	e.check(e.stored().Spec.MinMember == 2, "the minimum changed")
}

func deleteChecksUID(e *env) {
	e.create()
	for _, request := range []podgroup.DeleteRequest{{Key: e.key, UID: "another"}, {Key: e.key}} {
		err := e.backend.Delete(e.ctx, request)
		e.check(apierrors.IsConflict(err), "UID %q: got %v, want Conflict", request.UID, err)
		e.check(!e.isGone(e.key.Name), "UID %q: the group was deleted", request.UID)
	}
}

func zeroMinimum(e *env) {
	group := e.newGroup()
	group.Spec = podgroup.Spec{}
	_, err := e.backend.Create(e.ctx, group)
	e.check(errors.Is(err, podgroup.ErrInvalid), "got %v, want ErrInvalid", err)
}

func listByOwner(e *env) {
	for _, name := range []string{"b", "a"} {
		gang := workers(1)
		gang.Name = e.name(name)
		e.reconcile(gang)
	}
	_, err := e.try(e.newOwner("Job", e.name("c")), workers(1))
	e.must(err)
	for request, want := range map[podgroup.ListRequest]string{
		{Namespace: e.namespace}:                          "abc",
		{Namespace: e.namespace, OwnerUID: e.job.UID}:     "ab",
		{OwnerUID: e.job.UID}:                             "ab",
		{Namespace: e.namespace, NamePrefix: e.name("b")}: "b",
		{Namespace: "elsewhere", OwnerUID: e.job.UID}:     "",
		{Namespace: e.namespace, OwnerUID: "another-uid"}: "",
	} {
		groups, err := e.backend.List(e.ctx, request)
		e.must(err)
		var got string
		for _, group := range groups {
			got += strings.TrimPrefix(group.Name, e.name(""))
		}
		e.check(got == want, "List(%+v) gave the groups %q, want %q", request, got, want)
	}
}

func nothingIsShared(e *env) {
	group := e.newGroup()
	group.Labels = map[string]string{"team": "a"}
	before := group.DeepCopy()
	_, err := e.backend.Create(e.ctx, group)
	e.must(err)
	e.check(equality.Semantic.DeepEqual(group, before), "Create changed its argument to %+v", group)

	for _, held := range []*podgroup.PodGroup{group, e.stored()} {
		held.Labels["team"], held.OwnerReferences[0].UID, *held.OwnerReferences[0].Controller = "b", "another", false
	}
	after := e.stored()
	e.check(after.Labels["team"] == "a" && metav1.IsControlledBy(after, e.job), "a caller's edit reached the backend: %+v", after.ObjectMeta)
}

func watchEnds(e *env) {
	var afterEnd, open atomic.Int32
	ctx, stop := context.WithCancel(e.ctx)
	count := func(events *atomic.Int32) func(podgroup.Event) {
		return func(event podgroup.Event) {
			if event.Key == e.key {
				events.Add(1)
			}
		}
	}
	e.must(e.backend.Watch(ctx, count(&afterEnd)))
	e.must(e.backend.Watch(e.ctx, count(&open)))
	stop()
	e.create()
	e.eventually("an event for the create", func() bool { return open.Load() > 0 })
	e.must(e.target.SetMinMember(e.ctx, e.key, 5))
	e.eventually("an event for the edit", func() bool { return open.Load() > 1 })
	e.check(afterEnd.Load() == 0, "a handler was called after its context had ended")
}

func concurrentUse(e *env) {
	var passes sync.WaitGroup
	for replicas := range int32(6) {
		passes.Go(func() {
			_, err := e.try(e.job, workers(replicas+1))
			if err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
				e.Errorf("a pass failed with more than a lost race: %v", err)
			}
		})
	}
	passes.Wait()
	e.reconcile(workers(9))
	e.check(e.stored().Spec.MinMember == 9, "got the minimum %d, want 9", e.stored().Spec.MinMember)
}

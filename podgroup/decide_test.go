package podgroup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// These describe the kinds of scheduler that the steps tell apart.
var (
	likeVolcano      = Description{Features: AllFeatures(), CountsSucceededPods: true}
	likeCoscheduling = Description{Features: []Feature{FeatureStorage, FeatureMinResources}, SiblingPhrases: []string{"rejection in"}}
	likeKAI          = Description{Features: []Feature{FeatureStorage, FeatureRoleMinimums}}
	likeYuniKorn     = Description{Features: []Feature{FeatureRoleMinimums}}

	testTime = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
)

type described struct {
	Objectless
	description Description
}

func (b described) Describe() Description                        { return b.description }
func (described) Decorate(*corev1.PodTemplateSpec, Member) error { return nil }

// wantedOn compiles a job of four workers with one CPU each, after edit.
func wantedOn(backend Description, edit func(*request)) wanted {
	owner := &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "example.com/v1", Kind: "Job"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "job", UID: "uid", Generation: 3},
	}
	oneCPU := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
	r := request{owner: owner, pods: &Pods{roleLabel: "role"}, gang: &Gang{Roles: []Role{{Name: "worker", Replicas: 4, PodResources: oneCPU}}}}
	if edit != nil {
		edit(&r)
	}
	m, _ := NewManager(described{description: backend}, Options{})
	return m.compile(context.Background(), r)
}

func workersAre(pods headcount) Census {
	census := Census{source: fromPods, readsMarks: true}
	census.add("worker", pods)
	return census
}

func running(pods int32) headcount { return headcount{live: pods, ungated: pods, bound: pods} }

func (c Census) with(edit func(*Census)) Census {
	edit(&c)
	return c
}

// storedAs returns the job's admitted group of four workers, after edits.
func storedAs(edits ...func(*PodGroup)) *PodGroup {
	group := &PodGroup{
		ObjectMeta: metav1.ObjectMeta{Name: "job", UID: "group", CreationTimestamp: metav1.NewTime(testTime), OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "example.com/v1", Kind: "Job", Name: "job", UID: "uid"},
		}},
		Spec:   Spec{MinMember: 4, Roles: []RoleSpec{{Name: "worker", MinMember: 4}}},
		Status: AdmittedStatus(),
	}
	for _, edit := range edits {
		edit(group)
	}
	return group
}

func (d decision) String() string {
	var words []string
	add := func(holds bool, word string) {
		if holds {
			words = append(words, word)
		}
	}
	add(d.claims, "claim")
	add(d.verb != "", string(d.verb))
	if d.verb == verbCreate || d.verb == verbUpdate || d.verb == verbResize {
		spec := d.group.Spec
		add(true, fmt.Sprintf("min=%d share=%d cpu=%s", spec.MinMember, spec.Roles[0].MinMember, spec.MinResources.Cpu()))
		add(spec.Adopted, "adopted")
	}
	add(d.markAs != nil, "as-stored")
	add(d.verb == "" && d.group != nil && d.markAs == nil, "run="+cmp.Or(d.group, &PodGroup{}).Spec.RunID)
	add(d.status.Reason != "", string(d.status.Reason))
	add(strings.Contains(d.status.Message, "is kept"), "kept")
	add(d.skipsAdmission && !d.holdsPods, "unheld")
	add(len(d.warnings) > 0, "warning")
	add(d.err != nil, "error="+string(reasonFor(d.err)))
	return strings.Join(words, " ")
}

func TestDecide(t *testing.T) {
	var (
		pending     = func(g *PodGroup) { g.Status = Status{State: StatePending} }
		started     = func(g *PodGroup) { g.Started = true }
		evicts      = func(g *PodGroup) { g.EvictsPartial = true }
		adopted     = func(g *PodGroup) { g.Spec.Adopted, g.Spec.Roles = true, nil }
		terminating = func(g *PodGroup) { g.DeletionTimestamp = &metav1.Time{} }
		earlier     = func(g *PodGroup) { g.OwnerReferences[0].UID = "earlier" }
		orphaned    = func(g *PodGroup) { g.OwnerReferences = nil }
		foreign     = func(g *PodGroup) { g.OwnerReferences[0].UID, g.OwnerReferences[0].Name = "other", "other" }

		grow      = func(r *request) { r.gang.Roles[0].Replicas = 6 }
		suspend   = func(r *request) { r.gang.Suspended = true }
		claim     = func(r *request) { r.option = ClaimOrphan() }
		optOut    = func(r *request) { r.gang.Mode = ModeOff }
		spoil     = func(r *request) { r.gang.MinMember = new(int32(9)) }
		follow    = func(r *request) { r.follows, r.gang.Name = true, "job" }
		remaining = func(n int32) func(*request) { return func(r *request) { r.gang.Roles[0].Remaining = &n } }

		onlyLive = workersAre(headcount{live: 3}).with(func(c *Census) { c.source, c.readsMarks = fromRoles, false })
		leaving  = func(d time.Duration) Census {
			return workersAre(headcount{terminating: 2}).with(func(c *Census) { c.nodesFreeAt = testTime.Add(d) })
		}
		outside = headcount{live: 3, ungated: 3, bound: 3, liveOutside: 3, boundOutside: 3}
	)
	for _, c := range []struct {
		name    string
		backend Description
		edit    func(*request)
		facts   facts
		want    string
	}{
		{"a new job", likeVolcano, nil, facts{}, "create min=4 share=4 cpu=4"},
		{"a waiting job", likeVolcano, nil, facts{stored: storedAs(pending)}, "update min=4 share=4 cpu=4"},
		{"an unreadable group", likeVolcano, nil, facts{err: ErrUnavailable}, "error=RequestFailed"},
		{"another owner's group", likeVolcano, nil, facts{stored: storedAs(foreign), pods: workersAre(running(4))}, "error=NotOwned"},
		{"a group of no owner", likeVolcano, nil, facts{stored: storedAs(orphaned)}, "error=NotOwned"},
		{"the same, claimed", likeVolcano, claim, facts{stored: storedAs(orphaned)}, "claim update min=4 share=4 cpu=4"},
		{"another owner's, claimed", likeVolcano, claim, facts{stored: storedAs(foreign)}, "error=NotOwned"},
		{"an earlier job's group", likeVolcano, nil, facts{stored: storedAs(earlier)}, "PreviousGroupExists"},
		{"a deleted job", likeVolcano, func(r *request) { r.owner.SetDeletionTimestamp(new(metav1.Now())) }, facts{}, "OwnerDeleted"},
		{"CreateOnly", likeVolcano, func(r *request) { r.option = CreateOnly() }, facts{stored: storedAs()}, "as-stored"},

		{"growth", likeKAI, grow, facts{stored: storedAs(), pods: workersAre(running(4))}, "update min=6 share=6 cpu=0 unheld"},
		{"growth that would evict", likeKAI, grow, facts{stored: storedAs(evicts), pods: workersAre(running(4))}, "update min=4 share=4 cpu=0 unheld warning"},
		{"the same, partly bound", likeKAI, grow, facts{stored: storedAs(evicts), pods: workersAre(running(5))}, "update min=5 share=5 cpu=0 unheld warning"},
		{"the same, adopted", likeKAI, grow, facts{stored: storedAs(evicts, adopted), pods: workersAre(running(4))}, "update min=4 share=6 cpu=0 unheld warning"},
		{"the same, by Role.Live", likeKAI, grow, facts{stored: storedAs(evicts, started), pods: onlyLive}, "update min=4 share=4 cpu=0 unheld warning"},
		{"growth with nothing to evict", likeKAI, grow, facts{stored: storedAs(evicts), pods: workersAre(headcount{live: 4})}, "update min=6 share=6 cpu=0 unheld"},

		{"admission taken back", likeVolcano, nil, facts{stored: storedAs(pending), pods: workersAre(running(3))}, "update min=4 share=4 cpu=0 unheld"},
		{"the same, by Role.Live", likeVolcano, nil, facts{stored: storedAs(pending, started), pods: onlyLive}, "update min=4 share=4 cpu=0 unheld"},
		{"admitted again", likeVolcano, nil, facts{stored: storedAs(), pods: workersAre(running(3))}, "update min=4 share=4 cpu=4 unheld"},
		{"pods ahead of admission", likeVolcano, nil, facts{stored: storedAs(pending), pods: onlyLive}, "update min=4 share=4 cpu=4 unheld"},

		{"a success that is forgotten", likeCoscheduling, nil, facts{stored: storedAs(), pods: workersAre(headcount{live: 3, succeeded: 1})}, "update min=3 share=3 cpu=3 unheld"},
		{"a success that is counted", likeVolcano, nil, facts{stored: storedAs(), pods: workersAre(headcount{live: 3, succeeded: 1})}, "update min=4 share=4 cpu=3 unheld"},
		{"a given total after a success", likeCoscheduling, func(r *request) { r.gang.MinResources = corev1.ResourceList{"cpu": resource.MustParse("9")} },
			facts{stored: storedAs(), pods: workersAre(headcount{live: 3, succeeded: 1})}, "update min=3 share=3 cpu=0 unheld"},
		{"a second wave, unannounced", likeCoscheduling, nil, facts{stored: storedAs(), pods: workersAre(headcount{live: 4, succeeded: 4})}, "update min=4 share=4 cpu=4 unheld"},
		{"before the second wave", likeCoscheduling, remaining(6), facts{stored: storedAs(), pods: workersAre(headcount{succeeded: 4})}, "update min=4 share=4 cpu=4"},
		{"the same, counted", likeVolcano, remaining(6), facts{stored: storedAs(), pods: workersAre(headcount{succeeded: 4})}, "update min=8 share=8 cpu=4"},
		{"the last wave", likeCoscheduling, remaining(2), facts{stored: storedAs(), pods: workersAre(headcount{succeeded: 8})}, "update min=2 share=2 cpu=2"},
		{"the same, with a given total", likeCoscheduling, func(r *request) {
			remaining(2)(r)
			r.gang.MinResources = corev1.ResourceList{"cpu": resource.MustParse("4")}
		},
			facts{stored: storedAs()}, "update min=2 share=2 cpu=0"},
		{"no wave left", likeCoscheduling, remaining(0), facts{stored: storedAs(), pods: workersAre(headcount{succeeded: 10})}, "delete NotRequired"},

		{"opting out", likeVolcano, optOut, facts{stored: storedAs(), pods: workersAre(running(4))}, "resize min=1 share=0 cpu=0 NotRequired kept"},
		{"the same, with no roles", likeVolcano, func(r *request) { r.gang = &Gang{Mode: ModeOff} }, facts{stored: storedAs(), pods: workersAre(running(4))}, "resize min=1 share=0 cpu=0 NotRequired kept"},
		{"opted out, with no pod left in the group", likeVolcano, optOut, facts{stored: storedAs(), pods: workersAre(outside)}, "delete NotRequired"},
		{"opted out, and the group is lost", likeVolcano, optOut, facts{pods: workersAre(running(4))}, "create min=1 share=0 cpu=0 NotRequired"},
		{"never opted in", likeVolcano, optOut, facts{pods: onlyLive}, "NotRequired"},
		{"opted out of a scheduler that is not there", likeVolcano, optOut, facts{err: ErrNotInstalled, pods: onlyLive}, "NotRequired"},
		{"opting in", likeCoscheduling, nil, facts{pods: workersAre(outside)}, "create min=1 share=1 cpu=1 unheld"},

		{"a terminating group", likeKAI, nil, facts{stored: storedAs(terminating)}, "GroupTerminating"},
		{"the same, with pods", likeKAI, nil, facts{stored: storedAs(terminating), pods: workersAre(running(3))}, "update min=4 share=4 cpu=0 unheld"},
		{"a lost group", likeVolcano, nil, facts{pods: workersAre(running(4))}, "create min=4 share=4 cpu=0 unheld"},
		{"the same, and pods name no role", likeKAI, nil, facts{pods: workersAre(running(4)).with(func(c *Census) { c.hasUnnamedRoles = true })}, "create min=4 share=4 cpu=0 adopted unheld"},

		{"suspended", likeVolcano, suspend, facts{stored: storedAs(), pods: leaving(time.Minute)}, "Suspended kept"},
		{"its pods are gone", likeVolcano, suspend, facts{stored: storedAs(), pods: workersAre(headcount{succeeded: 1})}, "delete Suspended"},
		{"suspended, invalid and CreateOnly", likeVolcano, func(r *request) { suspend(r); spoil(r); r.option = CreateOnly() }, facts{stored: storedAs()}, "delete Suspended"},
		{"suspended, with another owner's group", likeVolcano, suspend, facts{stored: storedAs(foreign)}, "Suspended"},
		{"finished", likeVolcano, func(r *request) { r.gang = &Gang{Finished: true} }, facts{stored: storedAs()}, "delete Finished"},
		{"scaled to zero", likeVolcano, func(r *request) { r.gang.Roles[0].Replicas = 0 }, facts{stored: storedAs(), pods: onlyLive}, "NotRequired kept"},
		{"resumed at once", likeCoscheduling, nil, facts{stored: storedAs(), pods: leaving(time.Minute)}, "update min=4 share=4 cpu=4 PodsTerminating"},
		{"the same, with a pod that never goes", likeCoscheduling, nil, facts{stored: storedAs(), pods: leaving(-time.Minute)}, "update min=4 share=4 cpu=4"},

		{"invalid", likeVolcano, spoil, facts{stored: storedAs()}, "error=Invalid"},
		{"invalid and running", likeVolcano, spoil, facts{stored: storedAs(), pods: workersAre(running(3))}, "as-stored unheld error=Invalid"},
		{"invalid and growing", likeVolcano, func(r *request) { grow(r); spoil(r) }, facts{stored: storedAs(), pods: workersAre(running(4))}, "as-stored error=Invalid"},
		{"invalid and shrinking", likeKAI, func(r *request) { r.gang.Roles[0].Replicas = 2; spoil(r) }, facts{stored: storedAs(), pods: workersAre(running(1))}, "resize min=2 share=2 cpu=0 as-stored unheld error=Invalid"},
		{"invalid, after a success", likeKAI, spoil, facts{stored: storedAs(), pods: workersAre(running(2).plus(headcount{succeeded: 1}))}, "resize min=3 share=3 cpu=0 as-stored unheld error=Invalid"},
		{"the same, counted", likeVolcano, spoil, facts{stored: storedAs(), pods: workersAre(running(2).plus(headcount{succeeded: 1}))}, "as-stored unheld error=Invalid"},
		{"invalid, and a role has no pod", likeCoscheduling, func(r *request) { r.gang.Roles = append(r.gang.Roles, Role{Name: "master", Replicas: 1}) },
			facts{stored: storedAs(), pods: workersAre(running(4))}, "as-stored unheld error=Invalid"},
		{"invalid, and spare pods hide a missing one", likeKAI, func(r *request) { r.gang.Roles = append(r.gang.Roles, Role{Name: "spare", Replicas: 2}) },
			facts{stored: storedAs(), pods: workersAre(running(3)).with(func(c *Census) { c.add("spare", running(2)) })}, "as-stored unheld error=Invalid"},
		{"invalid replicas", likeKAI, func(r *request) { r.gang.Roles[0].Replicas = -1 }, facts{stored: storedAs(), pods: workersAre(running(3))}, "as-stored unheld error=Invalid"},
		{"invalid, in another owner's group", likeVolcano, spoil, facts{stored: storedAs(foreign), pods: workersAre(running(3))}, "error=Invalid"},

		{"following", likeVolcano, follow, facts{stored: storedAs(foreign)}, "as-stored"},
		{"following nothing", likeVolcano, follow, facts{}, "GroupNotFound"},
		{"a suspended follower", likeVolcano, func(r *request) { follow(r); suspend(r) }, facts{stored: storedAs()}, "Suspended"},
		{"following with no run id", likeYuniKorn, follow, facts{}, "error=Unsupported"},

		{"a new run", likeYuniKorn, nil, facts{pods: workersAre(headcount{})}, "run=uid-3"},
		{"a run that goes on", likeYuniKorn, nil, facts{pods: workersAre(running(1)).with(func(c *Census) { c.runID = "uid" })}, "run=uid"},
		{"a run id that is given", likeYuniKorn, func(r *request) { r.gang.RunID = "own" }, facts{pods: workersAre(headcount{})}, "run=own"},
		{"a run without its pods", likeYuniKorn, nil, facts{pods: onlyLive}, "run=uid"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := wantedOn(c.backend, c.edit)
			group, asGang, stored := w.group.DeepCopy(), w.asGang.DeepCopy(), c.facts.stored.DeepCopy()
			c.facts.now = testTime
			if got := decide(c.backend, w, c.facts).String(); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if !equality.Semantic.DeepEqual([]*PodGroup{group, asGang, stored}, []*PodGroup{w.group, w.asGang, c.facts.stored}) {
				t.Error("an earlier step's value was changed")
			}
		})
	}
}

func TestOnlyAnErrorThatARetryCanHelpIsReturned(t *testing.T) {
	for _, c := range []struct {
		err              error
		refusal, retried bool
		requeue          time.Duration
	}{
		{err: ErrInvalid, refusal: true},
		{err: ErrImmutable, refusal: true},
		{err: errors.ErrUnsupported, refusal: true},
		{err: apierrors.NewInvalid(schema.GroupKind{}, "job", nil), refusal: true},
		{err: &RefusedError{Reason: ReasonQueueClosed, Err: errors.New("closed")}, requeue: 10 * time.Second},
		{err: ErrNotOwned, requeue: 10 * time.Second},
		{err: ErrNotInstalled, retried: true},
		{err: ErrUnavailable, retried: true},
		{err: apierrors.NewForbidden(schema.GroupResource{}, "job", errors.New("no")), retried: true},
	} {
		result, err := settle(Result{}, c.err)
		if (result.Refusal != nil) != c.refusal || (err != nil) != c.retried || result.RequeueAfter != c.requeue {
			t.Errorf("%v: got the refusal %v, the error %v and a requeue after %s", c.err, result.Refusal, err, result.RequeueAfter)
		}
	}
}

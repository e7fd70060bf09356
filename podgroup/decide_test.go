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

	"github.com/gangkit/gangkit/internal/census"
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

func (described) ReadMember(*corev1.Pod) (group, role string) { return "", "" }

// wantedOn compiles a job of four workers with one CPU each, after edit.
func wantedOn(backend Description, source census.Source, edit func(*request)) (*Manager, *wanted) {
	owner := &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "example.com/v1", Kind: "Job"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "job", UID: "uid", Generation: 3},
	}
	oneCPU := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
	r := request{owner: owner, gangs: []Gang{{Roles: []Role{{Name: "worker", Replicas: 4, PodResources: oneCPU}}}}}
	if source == census.FromCounts {
		r.pods = CountsOf(nil)
	}
	if edit != nil {
		edit(&r)
	}
	m, _ := NewManager(described{description: backend}, Options{})
	return m, m.compile(context.Background(), r).gangs[0]
}

func workersAre(counts ...census.Count) *census.Gang {
	pods := census.NewGang(census.FromPods, census.Layout{})
	for _, count := range counts {
		pods.Whole.Add("worker", count)
	}
	return pods
}

func running(pods int32) census.Count { return census.Count{Live: pods, Ungated: pods, Bound: pods} }

func with(pods *census.Gang, edit func(*census.Census)) *census.Gang {
	edit(&pods.Whole)
	return pods
}

// given are a test's facts.
type given struct {
	stored *PodGroup
	pods   *census.Gang
	err    error
}

func (g given) facts() facts {
	return facts{storedGroups: storedGroups{stored: g.stored, err: g.err}, name: "job", pods: cmp.Or(g.pods, workersAre()), now: testTime}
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
	add(d.decorateAs != nil, "as-stored")
	add(d.verb == "" && d.group != nil && d.decorateAs == nil, "run="+cmp.Or(d.group, &PodGroup{}).Spec.RunID)
	add(d.status.Reason != "", string(d.status.Reason))
	add(strings.Contains(d.status.Message, "is kept"), "kept")
	add(d.skipsAdmission && !d.delaysPods, "undelayed")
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

		grow      = func(r *request) { r.gangs[0].Roles[0].Replicas = 6 }
		suspend   = func(r *request) { r.gangs[0].Suspended = true }
		claim     = func(r *request) { r.option = ClaimOrphan() }
		optOut    = func(r *request) { r.gangs[0].Mode = ModeOff }
		spoil     = func(r *request) { r.gangs[0].MinMember = new(int32(9)) }
		follow    = func(r *request) { r.follows, r.gangs[0].Name = true, "job" }
		remaining = func(n int32) func(*request) { return func(r *request) { r.gangs[0].Roles[0].Remaining = &n } }

		onlyLive = with(workersAre(census.Count{Live: 3}), func(c *census.Census) { c.Source = census.FromCounts })
		leaving  = func(d time.Duration) *census.Gang {
			return with(workersAre(census.Count{Terminating: 2}), func(c *census.Census) {
				c.Leaver = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{Time: testTime.Add(d)}}}
			})
		}
		outside = census.Count{Live: 3, Ungated: 3, Bound: 3, LiveOutside: 3, BoundOutside: 3}
	)
	for _, c := range []struct {
		name    string
		backend Description
		edit    func(*request)
		given   given
		want    string
	}{
		{"a new job", likeVolcano, nil, given{}, "create min=4 share=4 cpu=4"},
		{"a waiting job", likeVolcano, nil, given{stored: storedAs(pending)}, "update min=4 share=4 cpu=4"},
		{"an unreadable group", likeVolcano, nil, given{err: ErrUnavailable}, "error=RequestFailed"},
		{"another owner's group", likeVolcano, nil, given{stored: storedAs(foreign), pods: workersAre(running(4))}, "error=NotOwned"},
		{"a group of no owner", likeVolcano, nil, given{stored: storedAs(orphaned)}, "error=NotOwned"},
		{"the same, claimed", likeVolcano, claim, given{stored: storedAs(orphaned)}, "claim update min=4 share=4 cpu=4"},
		{"another owner's, claimed", likeVolcano, claim, given{stored: storedAs(foreign)}, "error=NotOwned"},
		{"an earlier job's group", likeVolcano, nil, given{stored: storedAs(earlier)}, "PreviousGroupExists"},
		{"a deleted job", likeVolcano, func(r *request) { r.owner.SetDeletionTimestamp(new(metav1.Now())) }, given{}, "OwnerDeleted"},
		{"CreateOnly", likeVolcano, func(r *request) { r.option = CreateOnly() }, given{stored: storedAs()}, "as-stored"},

		{"growth", likeKAI, grow, given{stored: storedAs(), pods: workersAre(running(4))}, "update min=6 share=6 cpu=0 undelayed"},
		{"growth that would evict", likeKAI, grow, given{stored: storedAs(evicts), pods: workersAre(running(4))}, "update min=4 share=4 cpu=0 undelayed warning"},
		{"the same, partly bound", likeKAI, grow, given{stored: storedAs(evicts), pods: workersAre(running(5))}, "update min=5 share=5 cpu=0 undelayed warning"},
		{"the same, adopted", likeKAI, grow, given{stored: storedAs(evicts, adopted), pods: workersAre(running(4))}, "update min=4 share=6 cpu=0 undelayed warning"},
		{"the same, by counts", likeKAI, grow, given{stored: storedAs(evicts, started), pods: onlyLive}, "update min=4 share=4 cpu=0 undelayed warning"},
		{"growth with nothing to evict", likeKAI, grow, given{stored: storedAs(evicts), pods: workersAre(census.Count{Live: 4})}, "update min=6 share=6 cpu=0 undelayed"},

		{"admission taken back", likeVolcano, nil, given{stored: storedAs(pending), pods: workersAre(running(3))}, "update min=4 share=4 cpu=0 undelayed"},
		{"the same, by counts", likeVolcano, nil, given{stored: storedAs(pending, started), pods: onlyLive}, "update min=4 share=4 cpu=0 undelayed"},
		{"admitted again", likeVolcano, nil, given{stored: storedAs(), pods: workersAre(running(3))}, "update min=4 share=4 cpu=4 undelayed"},
		{"pods ahead of admission", likeVolcano, nil, given{stored: storedAs(pending), pods: onlyLive}, "update min=4 share=4 cpu=4 undelayed"},

		{"a success that is forgotten", likeCoscheduling, nil, given{stored: storedAs(), pods: workersAre(census.Count{Live: 3, Succeeded: 1})}, "update min=3 share=3 cpu=3 undelayed"},
		{"a success that is counted", likeVolcano, nil, given{stored: storedAs(), pods: workersAre(census.Count{Live: 3, Succeeded: 1})}, "update min=4 share=4 cpu=3 undelayed"},
		{"a given total after a success", likeCoscheduling, func(r *request) { r.gangs[0].MinResources = corev1.ResourceList{"cpu": resource.MustParse("9")} },
			given{stored: storedAs(), pods: workersAre(census.Count{Live: 3, Succeeded: 1})}, "update min=3 share=3 cpu=0 undelayed"},
		{"a second wave, unannounced", likeCoscheduling, nil, given{stored: storedAs(), pods: workersAre(census.Count{Live: 4, Succeeded: 4})}, "update min=4 share=4 cpu=4 undelayed"},
		{"before the second wave", likeCoscheduling, remaining(6), given{stored: storedAs(), pods: workersAre(census.Count{Succeeded: 4})}, "update min=4 share=4 cpu=4"},
		{"the same, counted", likeVolcano, remaining(6), given{stored: storedAs(), pods: workersAre(census.Count{Succeeded: 4})}, "update min=8 share=8 cpu=4"},
		{"the last wave", likeCoscheduling, remaining(2), given{stored: storedAs(), pods: workersAre(census.Count{Succeeded: 8})}, "update min=2 share=2 cpu=2"},
		{"the same, with a given total", likeCoscheduling, func(r *request) {
			remaining(2)(r)
			r.gangs[0].MinResources = corev1.ResourceList{"cpu": resource.MustParse("4")}
		},
			given{stored: storedAs()}, "update min=2 share=2 cpu=0"},
		{"no wave left", likeCoscheduling, remaining(0), given{stored: storedAs(), pods: workersAre(census.Count{Succeeded: 10})}, "delete NotRequired"},

		{"opting out", likeVolcano, optOut, given{stored: storedAs(), pods: workersAre(running(4))}, "resize min=1 share=0 cpu=0 NotRequired kept"},
		{"the same, with no roles", likeVolcano, func(r *request) { r.gangs[0] = Gang{Mode: ModeOff} }, given{stored: storedAs(), pods: workersAre(running(4))}, "resize min=1 share=0 cpu=0 NotRequired kept"},
		{"opted out, with no pod left in the group", likeVolcano, optOut, given{stored: storedAs(), pods: workersAre(outside)}, "delete NotRequired"},
		{"opted out, and the group is lost", likeVolcano, optOut, given{pods: workersAre(running(4))}, "create min=1 share=0 cpu=0 NotRequired"},
		{"never opted in", likeVolcano, optOut, given{pods: onlyLive}, "NotRequired"},
		{"opted out of a scheduler that is not there", likeVolcano, optOut, given{err: ErrNotInstalled, pods: onlyLive}, "NotRequired"},
		{"opting in", likeCoscheduling, nil, given{pods: workersAre(outside)}, "create min=1 share=1 cpu=1 undelayed"},

		{"a terminating group", likeKAI, nil, given{stored: storedAs(terminating)}, "GroupTerminating"},
		{"the same, with pods", likeKAI, nil, given{stored: storedAs(terminating), pods: workersAre(running(3))}, "update min=4 share=4 cpu=0 undelayed"},
		{"a lost group", likeVolcano, nil, given{pods: workersAre(running(4))}, "create min=4 share=4 cpu=0 undelayed"},
		{"the same, and pods name no role", likeKAI, nil, given{pods: with(workersAre(running(4)), func(c *census.Census) { c.HasUnnamedRoles = true })}, "create min=4 share=4 cpu=0 adopted undelayed"},

		{"suspended", likeVolcano, suspend, given{stored: storedAs(), pods: leaving(time.Minute)}, "Suspended kept"},
		{"its pods are gone", likeVolcano, suspend, given{stored: storedAs(), pods: workersAre(census.Count{Succeeded: 1})}, "delete Suspended"},
		{"suspended, invalid and CreateOnly", likeVolcano, func(r *request) { suspend(r); spoil(r); r.option = CreateOnly() }, given{stored: storedAs()}, "delete Suspended"},
		{"suspended, with another owner's group", likeVolcano, suspend, given{stored: storedAs(foreign)}, "Suspended"},
		{"finished", likeVolcano, func(r *request) { r.gangs[0] = Gang{Finished: true} }, given{stored: storedAs()}, "delete Finished"},
		{"scaled to zero", likeVolcano, func(r *request) { r.gangs[0].Roles[0].Replicas = 0 }, given{stored: storedAs(), pods: onlyLive}, "NotRequired kept"},
		{"resumed at once", likeCoscheduling, nil, given{stored: storedAs(), pods: leaving(time.Minute)}, "update min=4 share=4 cpu=4 PodsTerminating"},
		{"the same, with a pod that never goes", likeCoscheduling, nil, given{stored: storedAs(), pods: leaving(-time.Minute)}, "update min=4 share=4 cpu=4"},

		{"invalid", likeVolcano, spoil, given{stored: storedAs()}, "error=Invalid"},
		{"invalid and running", likeVolcano, spoil, given{stored: storedAs(), pods: workersAre(running(3))}, "as-stored undelayed error=Invalid"},
		{"invalid and growing", likeVolcano, func(r *request) { grow(r); spoil(r) }, given{stored: storedAs(), pods: workersAre(running(4))}, "as-stored error=Invalid"},
		{"invalid and shrinking", likeKAI, func(r *request) { r.gangs[0].Roles[0].Replicas = 2; spoil(r) }, given{stored: storedAs(), pods: workersAre(running(1))}, "resize min=2 share=2 cpu=0 as-stored undelayed error=Invalid"},
		{"invalid, after a success", likeKAI, spoil, given{stored: storedAs(), pods: workersAre(running(2), census.Count{Succeeded: 1})}, "resize min=3 share=3 cpu=0 as-stored undelayed error=Invalid"},
		{"the same, counted", likeVolcano, spoil, given{stored: storedAs(), pods: workersAre(running(2), census.Count{Succeeded: 1})}, "as-stored undelayed error=Invalid"},
		{"invalid, and a role has no pod", likeCoscheduling, func(r *request) { r.gangs[0].Roles = append(r.gangs[0].Roles, Role{Name: "master", Replicas: 1}) },
			given{stored: storedAs(), pods: workersAre(running(4))}, "as-stored undelayed error=Invalid"},
		{"invalid, and spare pods hide a missing one", likeKAI, func(r *request) { r.gangs[0].Roles = append(r.gangs[0].Roles, Role{Name: "spare", Replicas: 2}) },
			given{stored: storedAs(), pods: with(workersAre(running(3)), func(c *census.Census) { c.Add("spare", running(2)) })}, "as-stored undelayed error=Invalid"},
		{"invalid replicas", likeKAI, func(r *request) { r.gangs[0].Roles[0].Replicas = -1 }, given{stored: storedAs(), pods: workersAre(running(3))}, "as-stored undelayed error=Invalid"},
		{"invalid, in another owner's group", likeVolcano, spoil, given{stored: storedAs(foreign), pods: workersAre(running(3))}, "error=Invalid"},

		{"following", likeVolcano, follow, given{stored: storedAs(foreign)}, "as-stored"},
		{"following nothing", likeVolcano, follow, given{}, "GroupNotFound"},
		{"a suspended follower", likeVolcano, func(r *request) { follow(r); suspend(r) }, given{stored: storedAs()}, "Suspended"},
		{"following with no run id", likeYuniKorn, follow, given{}, "error=Unsupported"},

		{"a new run", likeYuniKorn, nil, given{pods: workersAre(census.Count{})}, "run=uid-3"},
		{"a run that goes on", likeYuniKorn, nil, given{pods: with(workersAre(running(1)), func(c *census.Census) { c.Group = "uid" })}, "run=uid"},
		{"a run id that is given", likeYuniKorn, func(r *request) { r.gangs[0].RunID = "own" }, given{pods: workersAre(census.Count{})}, "run=own"},
		{"a run without its pods", likeYuniKorn, nil, given{pods: onlyLive}, "run=uid"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := c.given.facts()
			m, w := wantedOn(c.backend, f.pods.Whole.Source, c.edit)
			before := []*PodGroup{w.group.DeepCopy(), f.stored.DeepCopy()}
			d := m.decide(w, f).own
			if d.err != nil && f.pods.Whole.All.Members() > 0 {
				d = m.decideRefusal(w, f, d.err).own
			}
			if got := d.String(); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if !equality.Semantic.DeepEqual(before, []*PodGroup{w.group, f.stored}) {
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

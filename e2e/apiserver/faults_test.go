package apiserver_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

var faultSteps = flag.Int("fault-steps", 0, "go on with further seeds until the fault model has taken this many steps in all")

// TestLifecycleSurvivesFaults runs random histories of one job against the real API
// server. RAPID_CHECKS is the number of histories for each seed.
func TestLifecycleSurvivesFaults(t *testing.T) {
	t.Parallel()
	for _, scheduler := range harness.Storing() {
		t.Run(scheduler.Backend, func(t *testing.T) {
			namespace, histories, tally := harness.Namespace(t, local.Client), 0, map[string]int{}
			history := func(t *rapid.T) {
				histories++
				m := &model{Scheduler: scheduler, wire: &harness.Wire{}, tally: tally, foreign: map[string]bool{}}
				m.job = harness.Owner(namespace, fmt.Sprint("job-", histories))
				m.key = client.ObjectKeyFromObject(m.job)
				m.gang = harness.Workers(2)
				m.wire.SetFault(m.inject)
				m.restart(t)
				t.Repeat(m.actions())
				m.converge(t)
			}
			for seed := 1; seed == 1 || tally["steps"] < *faultSteps/len(harness.Storing()); seed++ {
				harness.Must(t, flag.Set("rapid.seed", fmt.Sprint(seed*1_000_003)))
				rapid.Check(t, history)
			}
			t.Logf("%d histories: %v", histories, tally)
		})
	}
}

// A model is a job, its operator, and what the test knows to be true of them.
type model struct {
	harness.Scheduler
	wire  *harness.Wire
	tally map[string]int
	key   types.NamespacedName
	job   *metav1.PartialObjectMetadata
	// earlier is the job's previous incarnation, which a slow worker may still release.
	earlier *metav1.PartialObjectMetadata
	gang    podgroup.Gang

	backend podgroup.Backend
	gangs   *podgroup.Manager
	stop    func()

	// foreign holds the labels that others have put on the present group.
	foreign map[string]bool
	// admitted holds every group that the scheduler has admitted, and its owner.
	admitted []grant
	// deletedByUs holds the groups whose deletion this process asked for and the server carried out.
	deletedByUs []types.UID

	// stripsRecord does a webhook's part.
	stripsRecord atomic.Bool
	// lostRecord is set once a record may have been stripped or mangled.
	lostRecord atomic.Bool

	mu     sync.Mutex
	faults []string
}

type grant struct{ group, owner types.UID }

func grantOf(group *unstructured.Unstructured) grant {
	return grant{group.GetUID(), ptr.Deref(metav1.GetControllerOf(group), metav1.OwnerReference{}).UID}
}

func (m *model) actions() map[string]func(*rapid.T) {
	actions := map[string]func(*rapid.T){
		"ensure":          m.ensure,
		"ensure again":    m.ensure,
		"resize":          m.resize,
		"release":         func(t *rapid.T) { m.release(t, m.job) },
		"late release":    func(t *rapid.T) { m.release(t, m.earlier) },
		"owner recreated": func(*rapid.T) { m.earlier, m.job = m.job, harness.Owner(m.key.Namespace, m.key.Name) },
		"collect garbage": m.collectGarbage,
		"foreign edit":    m.editAsOthers,
		"foreign delete":  m.deleteAsOthers,
		"status write":    m.writeStatus,
		"edited record":   m.editRecord,
		"odd amount":      m.setOddAmount,
		"restore":         m.restore,
		"record stripper": func(t *rapid.T) { m.stripsRecord.Store(rapid.Bool().Draw(t, "strips")) },
		"restart":         m.restart,
		"stale cache":     func(t *rapid.T) { m.wire.HoldWatches(rapid.Bool().Draw(t, "stale")) },
	}
	for name, action := range actions {
		actions[name] = func(t *rapid.T) { m.tally["steps"]++; action(t) }
	}
	return actions
}

func (m *model) inject(request *http.Request, send func(*http.Request) (*http.Response, error)) (*http.Response, error) {
	m.mu.Lock()
	fault := "none"
	if len(m.faults) > 0 {
		fault, m.faults = m.faults[0], m.faults[1:]
		m.tally[fault]++
	}
	m.mu.Unlock()
	if m.stripsRecord.Load() {
		m.lostRecord.Store(true)
		request = withoutRecord(request)
	}
	refuse := func(code int, reason metav1.StatusReason) (*http.Response, error) {
		body := fmt.Sprintf(`{"kind":"Status","apiVersion":"v1","status":"Failure","code":%d,"reason":%q,"message":"injected"}`, code, reason)
		return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body))}, nil
	}
	switch fault {
	case "conflict":
		return refuse(http.StatusConflict, metav1.StatusReasonConflict)
	case "429":
		return refuse(http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests)
	case "500":
		return refuse(http.StatusInternalServerError, metav1.StatusReasonInternalError)
	case "timeout":
		return nil, context.DeadlineExceeded
	case "lost reply":
		return loseReplies(request, send)
	case "500 after the write":
		_, _ = loseReplies(request, send)
		return refuse(http.StatusInternalServerError, metav1.StatusReasonInternalError)
	}
	return send(request)
}

func (m *model) setFaults(faults []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.faults = faults
}

// call runs one call of the library under random faults, and checks what must hold
// whatever it returned.
func (m *model) call(t *rapid.T, owner client.Object, call func()) (after *unstructured.Unstructured) {
	kinds := []string{"none", "conflict", "429", "500", "timeout", "lost reply", "500 after the write"}
	m.setFaults(rapid.SliceOfN(rapid.SampledFrom(kinds), 0, 2).Draw(t, "faults"))
	before := m.live(t)
	call()
	m.setFaults(nil)
	after = m.live(t)
	if before == nil {
		return after
	}
	sameGroup := after != nil && after.GetUID() == before.GetUID()
	if len(before.GetOwnerReferences()) == 0 && sameGroup && metav1.IsControlledBy(after, m.job) && owner == m.job {
		m.tally["claims"]++
		if slices.ContainsFunc(m.admitted, func(g grant) bool { return g.group == after.GetUID() }) {
			m.admitted = append(m.admitted, grant{after.GetUID(), m.job.UID})
		}
	} else if !metav1.IsControlledBy(before, owner) && (!sameGroup || after.GetResourceVersion() != before.GetResourceVersion()) {
		t.Fatalf("another owner's group was changed from %v to %v", before, after)
	}
	if !sameGroup || (before.GetDeletionTimestamp() == nil && after.GetDeletionTimestamp() != nil) {
		m.deletedByUs = append(m.deletedByUs, before.GetUID())
	}
	if sameGroup {
		for label := range m.foreign {
			if after.GetLabels()[label] == "" {
				t.Fatalf("the foreign label %s was lost", label)
			}
		}
		if fmt.Sprint(after.Object["status"], after.GetFinalizers()) != fmt.Sprint(before.Object["status"], before.GetFinalizers()) {
			t.Fatalf("the status or finalizers changed from %v to %v", before, after)
		}
	}
	return after
}

// live returns the group as the server has it, or nil.
func (m *model) live(t *rapid.T) *unstructured.Unstructured {
	object, err := m.Get(context.Background(), local.Client, m.key)
	if apierrors.IsNotFound(err) {
		clear(m.foreign)
		return nil
	}
	harness.Must(t, err)
	return object
}

func (m *model) ensure(t *rapid.T) {
	var result podgroup.Result
	var err error
	before := m.live(t)
	after := m.call(t, m.job, func() {
		result, err = testjob.Reconcile(context.Background(), m.gangs, m.job, m.gang, podgroup.ClaimOrphan())
	})
	if before != nil && (after == nil || after.GetUID() != before.GetUID()) {
		t.Fatalf("Reconcile deleted the group")
	}
	if after != nil && m.Backend != "volcano" { // the others admit every group
		m.admitted = append(m.admitted, grantOf(after))
	}
	if result.DelayPodCreation() {
		return
	}
	m.tally["go-aheads"]++
	// Others' writes may not have reached the cache, but the caller's own must count.
	if err != nil || !slices.Contains(m.admitted, grant{result.Group.UID, m.job.UID}) || slices.Contains(m.deletedByUs, result.Group.UID) {
		t.Fatalf("pods may be created without a live admitted group of this owner: %+v, %v", result.Group, err)
	}
}

func (m *model) resize(t *rapid.T) {
	m.gang = harness.Workers(rapid.Int32Range(1, 4).Draw(t, "workers"))
	if rapid.Bool().Draw(t, "with a head") {
		m.gang.Roles = append(m.gang.Roles, harness.Role("head", 1, "example.com/gpu"))
		m.gang.Labels = map[string]string{"has-head": "true"}
	}
	m.ensure(t)
}

func (m *model) release(t *rapid.T, owner *metav1.PartialObjectMetadata) {
	if owner == nil {
		return
	}
	var err error
	after := m.call(t, owner, func() { _, err = m.gangs.Release(context.Background(), owner) })
	if err == nil && after != nil && metav1.IsControlledBy(after, owner) && after.GetDeletionTimestamp() == nil {
		t.Fatalf("Release succeeded and left %v", after)
	}
}

func (m *model) restart(t *rapid.T) {
	if m.stop != nil {
		m.stop()
	}
	m.wire.HoldWatches(false)
	m.deletedByUs = nil
	connection, stop := connect(t, m.wire.Wrap(userOf(t, m.Backend)), m.key.Namespace, rapid.IntRange(0, 3).Draw(t, "cache transform") == 0)
	m.backend, m.stop = harness.Backend(t, connection, m.Backend), stop
	m.gangs = harness.Manager(t, m.backend, podgroup.Options{})
	_, err := m.backend.List(context.Background(), podgroup.ListRequest{})
	harness.Must(t, err)
}

// converge ends the faults, and allows three passes to reach the job's group and three to release it.
func (m *model) converge(t *rapid.T) {
	m.collectGarbage(t)
	m.wire.HoldWatches(false)
	m.awaitCache(t)
	var want int32
	for _, role := range m.gang.Roles {
		want += role.Replicas
	}
	withinThreePasses(t, func() error {
		result, err := testjob.Reconcile(context.Background(), m.gangs, m.job, m.gang)
		live := m.live(t)
		if err != nil || live == nil || result.Group == nil {
			return fmt.Errorf("got %+v, %w", result.Status, errors.Join(err, errors.New("no group")))
		}
		minMember, _, _ := unstructured.NestedInt64(live.Object, m.MinMember...)
		total, hasTotal, _ := unstructured.NestedStringMap(live.Object, "spec", "minResources")
		ours := maps.Clone(live.GetLabels())
		maps.DeleteFunc(ours, func(label, _ string) bool { return m.foreign[label] })
		// Only the record tells what to remove.
		exact := maps.Equal(ours, m.gang.Labels) && (!hasTotal || len(total) == len(m.gang.Roles))
		return harness.Unless(minMember == int64(want) && metav1.IsControlledBy(live, m.job) && (exact || m.lostRecord.Load()) &&
			(!hasTotal || total[string(corev1.ResourceCPU)] == fmt.Sprint(m.gang.Roles[0].Replicas)), "got %v", live)
	})
	requests := m.wire.During(func() { _, _ = testjob.Reconcile(context.Background(), m.gangs, m.job, m.gang) })
	// The warning of a lost record is sent in the background, as a create or as a patch of an earlier one.
	requests = slices.DeleteFunc(requests, func(r harness.Request) bool { return strings.HasPrefix(r.Path, "/apis/events.k8s.io/") })
	if len(requests) > 0 {
		t.Fatalf("the converged job still costs %v", requests)
	}
	withinThreePasses(t, func() error {
		_, err := m.gangs.Release(context.Background(), m.job)
		live := m.live(t)
		return errors.Join(err, harness.Unless(live == nil || live.GetDeletionTimestamp() != nil, "the released group remains"))
	})
	m.deleteAsOthers(t)
}

// awaitCache waits until the cache has had every event so far: they come in order, so
// a new group's comes last.
func (m *model) awaitCache(t *rapid.T) {
	plan, err := m.gangs.Plan(context.Background(), harness.Owner(m.key.Namespace, m.key.Name+"-marker"), harness.Workers(1))
	harness.Must(t, err)
	objects, err := plan.Objects()
	harness.Must(t, err)
	harness.Must(t, local.Client.Create(context.Background(), objects[0]))
	key := plan.Group.Key()
	harness.Eventually(t, func() error {
		_, err := m.backend.Get(context.Background(), podgroup.GetRequest{Key: key, Brief: true})
		return err
	})
	harness.Must(t, m.EditMetadata(context.Background(), local.Client, key, func(meta *metav1.ObjectMeta) { meta.Finalizers = nil }))
	harness.Must(t, local.Client.Delete(context.Background(), objects[0]))
}

func withinThreePasses(t *rapid.T, pass func() error) {
	var err error
	for range 3 {
		if err = pass(); err == nil {
			return
		}
	}
	t.Fatalf("no convergence in three passes: %v", err)
}

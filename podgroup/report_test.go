package podgroup_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

func TestMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend, registry := fake.New(fake.Options{}), prometheus.NewPedanticRegistry()
		gangs := newManager(t, backend, podgroup.Options{Metrics: registry})
		groups := map[string]*podgroup.PodGroup{}
		for _, name := range []string{"pending", "refused", "admitted", "released", "collected"} {
			groups[name] = reconcileNew(t, gangs, testjob.New(name), workers(1)).Group
		}
		time.Sleep(5 * time.Second)
		must(t, backend.Refuse(groups["refused"].Key(), podgroup.ReasonOverCapacity, ""))
		must(t, backend.Admit(groups["admitted"].Key()))
		must(t, backend.Delete(t.Context(), podgroup.DeleteRequest{Key: groups["collected"].Key(), UID: groups["collected"].UID}))
		reconcileNew(t, gangs, testjob.New("refused"), workers(2))
		reconcileNew(t, gangs, testjob.New("admitted"), workers(1))
		// It runs, falls back and is admitted again, which is no second admission.
		must(t, backend.Refuse(groups["admitted"].Key(), podgroup.ReasonOverCapacity, ""))
		reconcileWith(t, gangs, testjob.New("admitted"), workers(2), corev1.Pod{})
		must(t, backend.Admit(groups["admitted"].Key()))
		reconcileWith(t, gangs, testjob.New("admitted"), workers(2), corev1.Pod{})
		_, err := gangs.Release(t.Context(), testjob.New("released"))
		must(t, err)
		if _, err := testjob.Reconcile(t.Context(), gangs, testjob.New("invalid"), workers(-1)); err == nil {
			t.Fatal("an invalid gang is accepted")
		}

		must(t, testutil.GatherAndCompare(registry, strings.NewReader(`
# HELP gangkit_groups_waiting Groups that wait, by reason.
# TYPE gangkit_groups_waiting gauge
gangkit_groups_waiting{backend="fake",reason="AwaitingAdmission"} 1
gangkit_groups_waiting{backend="fake",reason="AwaitingPods"} 1
gangkit_groups_waiting{backend="fake",reason="OverCapacity"} 1
# HELP gangkit_operations_total Calls of ensure, release and nudge, and each give-way, by what they did or why they failed.
# TYPE gangkit_operations_total counter
gangkit_operations_total{backend="fake",operation="ensure",outcome="Created"} 5
gangkit_operations_total{backend="fake",operation="ensure",outcome="Invalid"} 1
gangkit_operations_total{backend="fake",operation="ensure",outcome="OK"} 2
gangkit_operations_total{backend="fake",operation="ensure",outcome="Updated"} 2
gangkit_operations_total{backend="fake",operation="release",outcome="Released"} 1
`), "gangkit_groups_waiting", "gangkit_operations_total"))
		families, err := registry.Gather()
		must(t, err)
		if admission := families[0].GetMetric()[0].GetHistogram(); admission.GetSampleCount() != 1 || admission.GetSampleSum() != 5 {
			t.Errorf("got %s: %v, want one admission after 5 seconds", families[0].GetName(), admission)
		}
	})
}

func TestGangThatIsRefusedNoLongerCountsAsWaiting(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	gangs := newManager(t, fake.New(fake.Options{}), podgroup.Options{Metrics: registry})
	for _, step := range []struct{ replicas, want int32 }{{1, 1}, {-1, 0}, {1, 1}} {
		_, err := gangs.Reconcile(t.Context(), testjob.New("job"), workers(step.replicas), podgroup.Pods{})
		got, gatherErr := testutil.GatherAndCount(registry, "gangkit_groups_waiting")
		must(t, errors.Join(err, gatherErr))
		if got != int(step.want) {
			t.Errorf("with %d replicas, got %d series, want %d", step.replicas, got, step.want)
		}
	}
}

func TestManagersOfOneBackendShareTheirSeries(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	for _, backend := range []podgroup.Backend{fake.New(fake.Options{}), podgroup.Off(), fake.New(fake.Options{})} {
		reconcileNew(t, newManager(t, backend, podgroup.Options{Metrics: registry}), testjob.New("job"), workers(1))
	}
	must(t, testutil.GatherAndCompare(registry, strings.NewReader(`
# HELP gangkit_groups_waiting Groups that wait, by reason.
# TYPE gangkit_groups_waiting gauge
gangkit_groups_waiting{backend="fake",reason="AwaitingAdmission"} 2
`), "gangkit_groups_waiting"))
}

func TestNothingIsKeptForAJobThatIsGone(t *testing.T) {
	job := testjob.New("job")
	collect := func(t *testing.T, backend *fake.Backend, group *podgroup.PodGroup) {
		must(t, backend.Delete(t.Context(), podgroup.DeleteRequest{Key: group.Key(), UID: group.UID}))
	}
	anotherJobRunsLater := func(t *testing.T, gangs *podgroup.Manager) {
		time.Sleep(2 * time.Hour)
		reconcileNew(t, gangs, testjob.New("another"), workers(0))
	}
	for name, c := range map[string]struct {
		features []podgroup.Feature
		end      func(*testing.T, *fake.Backend, *podgroup.Manager, *podgroup.PodGroup)
	}{
		"released": {end: func(t *testing.T, _ *fake.Backend, gangs *podgroup.Manager, _ *podgroup.PodGroup) {
			_, err := gangs.Release(t.Context(), job)
			must(t, err)
		}},
		"collected": {end: func(t *testing.T, backend *fake.Backend, gangs *podgroup.Manager, group *podgroup.PodGroup) {
			must(t, gangs.Watch(t.Context(), func(podgroup.Event) {}))
			collect(t, backend, group)
		}},
		"collected with no watch": {end: func(t *testing.T, backend *fake.Backend, gangs *podgroup.Manager, group *podgroup.PodGroup) {
			collect(t, backend, group)
			anotherJobRunsLater(t, gangs)
		}},
		"deleted, with no stored group": {features: []podgroup.Feature{}, end: func(t *testing.T, _ *fake.Backend, gangs *podgroup.Manager, _ *podgroup.PodGroup) {
			anotherJobRunsLater(t, gangs)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				backend := fake.New(fake.Options{Features: c.features})
				gangs := newManager(t, backend, podgroup.Options{})
				group := reconcileNew(t, gangs, job, testjob.Gang(testjob.Role("a", 1, "memory", "512m"))).Group
				if gangs.Remembered() != 1 {
					t.Fatal("a job with a warning is not remembered")
				}
				if c.end(t, backend, gangs, group); gangs.Remembered() != 0 {
					t.Error("the job is still remembered")
				}
			})
		})
	}
}

func TestGaugeForgetsJobsThatAreGone(t *testing.T) {
	for name, c := range map[string]struct {
		features []podgroup.Feature
		// kept is for the first job, whose group is still there.
		kept  int
		leave func(*testing.T, *fake.Backend, *podgroup.Manager, *podgroup.PodGroup)
	}{
		"its group is orphaned": {leave: func(t *testing.T, backend *fake.Backend, _ *podgroup.Manager, group *podgroup.PodGroup) {
			must(t, backend.Edit(group.Key(), func(group *podgroup.PodGroup) { group.OwnerReferences = nil }))
		}},
		"its successors wait for its group, and go": {kept: 1, leave: func(t *testing.T, _ *fake.Backend, gangs *podgroup.Manager, _ *podgroup.PodGroup) {
			for i := range 100 {
				successor := testjob.New("job")
				successor.UID += types.UID(strconv.Itoa(i))
				reconcileNew(t, gangs, successor, workers(1))
			}
			time.Sleep(6 * time.Minute)
		}},
		"it has no stored group": {features: []podgroup.Feature{}, leave: func(*testing.T, *fake.Backend, *podgroup.Manager, *podgroup.PodGroup) {
			time.Sleep(6 * time.Minute)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				backend, registry := fake.New(fake.Options{Features: c.features}), prometheus.NewPedanticRegistry()
				gangs := newManager(t, backend, podgroup.Options{Metrics: registry})
				state, err := gangs.Reconcile(t.Context(), testjob.New("job"), workers(1), podgroup.Pods{})
				before, gatherErr := testutil.GatherAndCount(registry, "gangkit_groups_waiting")
				must(t, errors.Join(err, gatherErr))
				c.leave(t, backend, gangs, state.Group)
				if after, err := testutil.GatherAndCount(registry, "gangkit_groups_waiting"); err != nil || before != 1 || after != 0 || gangs.Remembered() != c.kept {
					t.Errorf("got %d series and then %d, %v, and %d entries", before, after, err, gangs.Remembered())
				}
			})
		})
	}
}

package apiserver_test

import (
	"context"
	"errors"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

func managerAs(t *testing.T, user *rest.Config, backend string) *podgroup.Manager {
	t.Helper()
	connection, err := podgroup.Connect(t.Context(), user, "")
	harness.Must(t, err)
	return harness.Manager(t, harness.Backend(t, connection, backend), podgroup.Options{})
}

func TestCheckPassesWithThePublishedRightsAlone(t *testing.T) {
	t.Parallel()
	for _, backend := range backends.Names() {
		// The cache is not started: the check is for before the manager runs.
		connection, err := cluster.New(userOf(t, backend))
		harness.Must(t, err)
		if err := harness.Manager(t, harness.Backend(t, connection, backend), podgroup.Options{}).Check(t.Context(), podgroup.CheckRequest{}); err != nil {
			t.Errorf("%s: %v", backend, err)
		}
	}
}

func TestMissingRightIsNamedAndHoldsPods(t *testing.T) {
	t.Parallel()
	for _, verb := range []string{"create", "list"} {
		rule := rbacv1.PolicyRule{APIGroups: []string{"scheduling.x-k8s.io"}, Resources: []string{"podgroups"}, Verbs: []string{"create", "patch", "delete"}}
		if verb == "create" {
			rule.Verbs = []string{"list", "watch", "patch", "delete"}
		}
		gangs := managerAs(t, harness.User(t, local, []rbacv1.PolicyRule{rule}), "scheduler-plugins")
		result, reconcileErr := testjob.Reconcile(t.Context(), gangs, harness.Owner("default", "forbidden"), harness.Workers(2))
		for call, err := range map[string]error{"Check": gangs.Check(t.Context(), podgroup.CheckRequest{}), "Reconcile": reconcileErr} {
			if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), verb) || !strings.Contains(err.Error(), "podgroups.scheduling.x-k8s.io") {
				t.Errorf("%s without %s: got %v", call, verb, err)
			}
		}
		if !result.DelayPodCreation() || result.Status.Reason != podgroup.ReasonForbidden {
			t.Errorf("without %s: got %+v", verb, result.Status)
		}
	}
}

func TestUnreachableServerIsUnavailable(t *testing.T) {
	t.Parallel()
	closed := httptest.NewServer(nil)
	closed.Close()
	gangs := managerAs(t, &rest.Config{Host: closed.URL}, "volcano")
	harness.Must(t, gangs.Watch(t.Context(), func(podgroup.Event) {})) // an outage must not stop the operator
	err := gangs.Check(t.Context(), podgroup.CheckRequest{})
	if !errors.Is(err, podgroup.ErrUnavailable) || errors.Is(err, podgroup.ErrNotInstalled) {
		t.Errorf("got %v, want ErrUnavailable", err)
	}
}

func TestCacheThatNeverSyncsIsAnError(t *testing.T) {
	t.Parallel()
	neverStarted, err := cluster.New(local.Config)
	harness.Must(t, err)
	gangs := harness.Manager(t, harness.Backend(t, neverStarted, "volcano"), podgroup.Options{})
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	_, err = testjob.Reconcile(ctx, gangs, harness.Owner("default", "unsynced"), harness.Workers(2))
	if !errors.Is(err, podgroup.ErrUnavailable) || !strings.Contains(err.Error(), "has not synced") {
		t.Errorf("got %v, want ErrUnavailable", err)
	}
}

func TestMissingNamespaceIsNotTakenForAMissingScheduler(t *testing.T) {
	t.Parallel()
	_, err := testjob.Reconcile(t.Context(), managerAs(t, local.Config, "volcano"), harness.Owner("no-such-namespace", "job"), harness.Workers(2))
	if !apierrors.IsNotFound(err) || errors.Is(err, podgroup.ErrNotInstalled) {
		t.Errorf("got %v, want NotFound", err)
	}
}

func TestAutoListsTheCandidates(t *testing.T) {
	t.Parallel()
	connection, _ := harness.Connect(t, userOf(t, "volcano"))
	_, err := backends.New(t.Context(), connection, backends.Auto, backends.Options{})
	if err == nil || !strings.HasSuffix(err.Error(), "volcano, scheduler-plugins, native, kai") {
		t.Errorf("got %v", err)
	}
}

// TestOlderCluster runs in order, on a cluster that starts with no scheduler's CRD and
// with Kubernetes' topology gate off.
func TestOlderCluster(t *testing.T) {
	t.Parallel()
	older := harness.StartCluster(t, localcluster.Options{WithoutTopologyGate: true})

	t.Run("AutoFindsTheOnlyKind", func(t *testing.T) {
		connection, _ := harness.Connect(t, older.Config)
		backend, err := backends.New(t.Context(), connection, backends.Auto, backends.Options{})
		if err != nil || backend.Describe().Name != "native" {
			t.Errorf("got %v, %v", backend, err)
		}
	})

	t.Run("DroppedRequiredTopologyIsRefused", func(t *testing.T) {
		gang := harness.Workers(2)
		gang.Topology = &podgroup.Topology{Level: "zone", Required: true}
		gangs, job := managerAs(t, older.Config, "native"), harness.Owner("default", "gated")
		for _, option := range []podgroup.EnsureOption{{}, {}, podgroup.CreateOnly()} {
			result, err := testjob.Reconcile(t.Context(), gangs, job, gang, option)
			if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "spec.schedulingConstraints") || !result.DelayPodCreation() {
				t.Errorf("got %v and %+v", err, result.Status)
			}
		}
		// A group that is only created is as an observer sees it between Reconcile's two writes.
		applied := harness.Owner("default", "applied")
		plan, err := gangs.Plan(t.Context(), applied, gang)
		harness.Must(t, err)
		objects, err := plan.Objects()
		harness.Must(t, err)
		harness.Must(t, older.Client.Create(t.Context(), objects[0]))
		observer := managerAs(t, older.Config, "native")
		for _, owner := range []client.Object{job, applied} {
			if result, err := observer.Observe(t.Context(), client.ObjectKeyFromObject(owner)); !errors.Is(err, errors.ErrUnsupported) || !result.DelayPodCreation() {
				t.Errorf("observing %s gave %v and %+v", owner.GetName(), err, result.Status)
			}
		}
	})

	t.Run("NotInstalledUntilItIs", func(t *testing.T) {
		installCRD(t, older, "podgroups.scheduling.x-k8s.io", func(crd *unstructured.Unstructured) {
			crd.SetName("podgroups.scheduling.sigs.k8s.io")
			harness.Must(t, unstructured.SetNestedField(crd.Object, "scheduling.sigs.k8s.io", "spec", "group"))
		})
		gangs, job := managerAs(t, older.Config, "scheduler-plugins"), harness.Owner("default", "early")
		var woken atomic.Bool
		harness.Must(t, gangs.Watch(t.Context(), func(podgroup.Event) { woken.Store(true) }))
		result, reconcileErr := testjob.Reconcile(t.Context(), gangs, job, harness.Workers(2))
		for _, err := range []error{reconcileErr, gangs.Check(t.Context(), podgroup.CheckRequest{})} {
			if !errors.Is(err, podgroup.ErrNotInstalled) || apierrors.IsNotFound(err) || !strings.Contains(err.Error(), "scheduling.x-k8s.io/v1alpha1") {
				t.Errorf("got %v", err)
			}
		}
		if !result.DelayPodCreation() || result.Status.Reason != podgroup.ReasonNotInstalled {
			t.Errorf("got %+v", result.Status)
		}
		if released, err := gangs.Release(t.Context(), job); released || err != nil {
			t.Errorf("Release gave %t, %v", released, err)
		}

		crd := installCRD(t, older, "podgroups.scheduling.x-k8s.io", func(*unstructured.Unstructured) {})
		harness.Eventually(t, func() error {
			_, err := testjob.Reconcile(t.Context(), gangs, job, harness.Workers(2))
			return errors.Join(err, harness.Unless(woken.Load(), "the early watch has not started"))
		})

		harness.Must(t, older.Client.Delete(t.Context(), crd))
		harness.Eventually(t, func() error {
			_, err := testjob.Reconcile(t.Context(), gangs, job, harness.Workers(2))
			return harness.Unless(errors.Is(err, podgroup.ErrNotInstalled), "after the CRD's removal: %v", err)
		})
	})

	t.Run("PrunedFieldIsReportedAndNotRewritten", func(t *testing.T) { testPrunedField(t, older) })
}

func testPrunedField(t *testing.T, older *localcluster.Cluster) {
	installCRD(t, older, "podgroups.scheduling.volcano.sh", func(crd *unstructured.Unstructured) {
		// As in Volcano v1.13.
		version := crd.Object["spec"].(map[string]any)["versions"].([]any)[0].(map[string]any)
		spec := []string{"schema", "openAPIV3Schema", "properties", "spec", "properties"}
		unstructured.RemoveNestedField(version, append(spec, "subGroupPolicy")...)
		unstructured.RemoveNestedField(version, append(spec, "networkTopology", "properties", "highestTierName")...)
		harness.Must(t, unstructured.SetNestedField(version, int64(1), append(spec, "networkTopology", "properties", "highestTierAllowed", "default")...))
	})
	wire, job, gang := &harness.Wire{}, harness.Owner("default", "pruned"), harness.Workers(4)
	gang.Roles[0].Subgroup = &podgroup.Subgroup{Size: 2, IndexLabel: "replica"}
	gang.Topology = &podgroup.Topology{}
	var gangs *podgroup.Manager
	for range 2 {
		gangs = managerAs(t, wire.Wrap(older.Config), "volcano")
		for range 3 {
			result, err := testjob.Reconcile(t.Context(), gangs, job, gang)
			harness.Must(t, err)
			if len(result.Warnings) != 1 || result.Warnings[0].Field != "spec.subGroupPolicy" || result.Warnings[0].Feature != podgroup.FeatureSubgroups {
				t.Errorf("got the warnings %v", result.Warnings)
			}
		}
	}
	if writes := wire.GroupWrites("default"); writes != 2 {
		t.Errorf("got %d writes, want the create and the record of what was pruned", writes)
	}

	observed, err := gangs.Observe(t.Context(), client.ObjectKeyFromObject(job))
	if err != nil || len(observed.Warnings) != 1 {
		t.Errorf("Observe gave %v and the warnings %v", err, observed.Warnings)
	}

	_, err = testjob.Reconcile(t.Context(), gangs, job, harness.Workers(4))
	harness.Must(t, err)
	group, err := harness.SchedulerOf("volcano").Get(t.Context(), older.Client, client.ObjectKeyFromObject(job))
	harness.Must(t, err)
	// The defaulted tier must go with the topology, or it would be a hard constraint.
	wantYAML(t, group.Object["spec"], `{minMember: 4, minTaskMember: {worker: 4}, minResources: {cpu: "4"}, queue: default}`)

	rack := &podgroup.Topology{Level: "rack", Required: true}
	for field, topologies := range map[string][2]*podgroup.Topology{"networkTopology": {rack, nil}, "subGroupPolicy": {nil, rack}} {
		gang.Topology, gang.Roles[0].Subgroup.Topology = topologies[0], topologies[1]
		_, reconcileErr := testjob.Reconcile(t.Context(), gangs, job, gang)
		observed, observeErr := gangs.Observe(t.Context(), client.ObjectKeyFromObject(job))
		for _, err := range []error{reconcileErr, observeErr} {
			if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), field) || !observed.DelayPodCreation() {
				t.Errorf("a required tier pruned from %s gave %v", field, err)
			}
		}
		group, err := harness.SchedulerOf("volcano").Get(t.Context(), older.Client, client.ObjectKeyFromObject(job))
		harness.Must(t, err)
		if record := group.GetAnnotations()["gangkit.github.io/owned"]; !strings.Contains(record, `"unkept":{"spec":{`) {
			t.Errorf("got the record %s", record)
		}
	}
}

// installCRD copies a CRD from the main cluster.
func installCRD(t *testing.T, to *localcluster.Cluster, name string, edit func(*unstructured.Unstructured)) *unstructured.Unstructured {
	t.Helper()
	crd := &unstructured.Unstructured{}
	crd.SetGroupVersionKind(schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"})
	harness.Must(t, local.Client.Get(t.Context(), client.ObjectKey{Name: name}, crd))
	crd.SetResourceVersion("")
	edit(crd)
	harness.Must(t, to.Client.Create(t.Context(), crd))
	harness.Eventually(t, func() error {
		fresh, err := client.New(to.Config, client.Options{})
		if err != nil {
			return err
		}
		_, group, _ := strings.Cut(crd.GetName(), ".")
		_, err = fresh.RESTMapper().RESTMapping(schema.GroupKind{Group: group, Kind: "PodGroup"})
		return err
	})
	return crd
}

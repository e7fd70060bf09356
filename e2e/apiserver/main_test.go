// Package apiserver_test is the API-server tier: etcd and kube-apiserver with the real
// CRDs, and no scheduler or garbage collector.
package apiserver_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/podgroup"
)

var local *localcluster.Cluster

func TestMain(m *testing.M) {
	harness.Main(m, "apiserver", "make test", func(ctx context.Context, tests func() int) (code int, err error) {
		if local, err = localcluster.Start(ctx, localcluster.Options{Backends: backends.Names(), JobCRDs: true}); err != nil {
			return 1, err
		}
		defer harness.ExitOnInterrupt(ctx)()
		return tests(), errors.Join(local.Err(), local.Stop())
	})
}

var users struct {
	sync.Mutex
	byBackend map[string]*rest.Config
}

// userOf returns a user with exactly the rights that a Manager on the backend publishes.
func userOf(t harness.T, backend string) *rest.Config {
	users.Lock()
	defer users.Unlock()
	if users.byBackend == nil {
		users.byBackend = map[string]*rest.Config{}
	}
	if users.byBackend[backend] == nil {
		rules := harness.Manager(t, harness.Backend(t, nil, backend), podgroup.Options{}).Describe().Rules
		users.byBackend[backend] = harness.User(t, local, rules)
	}
	return users.byBackend[backend]
}

// An operator has one job, in a namespace of its own.
type operator struct {
	harness.Scheduler
	t       *testing.T
	wire    *harness.Wire
	backend podgroup.Backend
	gangs   *podgroup.Manager
	job     *metav1.PartialObjectMetadata
	key     types.NamespacedName
	pods    podgroup.Pods
}

func newOperator(t *testing.T, backend string) *operator {
	t.Helper()
	o := &operator{Scheduler: harness.SchedulerOf(backend), t: t, wire: &harness.Wire{}}
	o.job = harness.Owner(harness.Namespace(t, local.Client), "job")
	o.key = types.NamespacedName{Namespace: o.job.Namespace, Name: o.job.Name}
	o.restart()
	return o
}

// restart returns once the new cache has synced.
func (o *operator) restart() {
	o.t.Helper()
	connection, _ := harness.Connect(o.t, o.wire.Wrap(userOf(o.t, o.Backend)), o.key.Namespace)
	o.backend = harness.Backend(o.t, connection, o.Backend)
	o.gangs = harness.Manager(o.t, o.backend, podgroup.Options{})
	_, err := o.backend.List(o.t.Context(), podgroup.ListRequest{Namespace: o.key.Namespace})
	harness.Must(o.t, err)
}

func (o *operator) reconcile(gang podgroup.Gang) podgroup.Result {
	o.t.Helper()
	result, err := o.gangs.Reconcile(o.t.Context(), o.job, gang, o.pods)
	harness.Must(o.t, errors.Join(err, result.Refusal))
	return result
}

func (o *operator) release() bool {
	o.t.Helper()
	released, err := o.gangs.Release(o.t.Context(), o.job)
	harness.Must(o.t, err)
	return released
}

func (o *operator) live() *unstructured.Unstructured {
	o.t.Helper()
	object, err := o.Get(o.t.Context(), local.Client, o.key)
	harness.Must(o.t, err)
	return object
}

// catchUp waits until the backend shows the group as the server has it.
func (o *operator) catchUp() {
	o.t.Helper()
	version := o.live().GetResourceVersion()
	harness.Eventually(o.t, func() error {
		group, err := o.backend.Get(o.t.Context(), podgroup.GetRequest{Key: o.key})
		return harness.Unless(err == nil && group.ResourceVersion == version, "the cache is behind: %v", err)
	})
}

func (o *operator) setStatus(status string) {
	o.t.Helper()
	harness.Must(o.t, o.PatchStatus(o.t.Context(), local.Client, o.key, status))
	o.catchUp()
}

// wantRequests leaves out the reads that explain a wait on Volcano, which all jobs share.
func (o *operator) wantRequests(want int, during string, action func()) {
	o.t.Helper()
	if got := slices.DeleteFunc(o.wire.During(action), isSharedRead); len(got) != want {
		o.t.Errorf("%s: got the requests %v, want %d", during, got, want)
	}
}

func isSharedRead(request harness.Request) bool {
	return request.Method == http.MethodGet && (strings.Contains(request.Path, "/queues/") || strings.HasSuffix(request.Path, "/events"))
}

func forEachStoring(t *testing.T, test func(*testing.T, *operator)) {
	t.Parallel()
	for _, scheduler := range harness.Storing() {
		t.Run(scheduler.Backend, func(t *testing.T) { test(t, newOperator(t, scheduler.Backend)) })
	}
}

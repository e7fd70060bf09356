package apiserver_test

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

// TestNoGoroutineOutlivesItsContext is not parallel, so it sees only its own goroutines.
func TestNoGoroutineOutlivesItsContext(t *testing.T) {
	namespace := harness.Namespace(t, local.Client)
	config := withoutIdleConnections(local.Config)
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	connection, err := podgroup.Connect(ctx, config, namespace)
	harness.Must(t, err)
	for _, scheduler := range harness.Schedulers() {
		gangs := harness.Manager(t, harness.Backend(t, connection, scheduler.Backend), podgroup.Options{Lookups: connection.GetCache()})
		harness.Must(t, gangs.Watch(ctx, func(podgroup.Event) {}))
		job := harness.Owner(namespace, namespace)
		_, err := testjob.Reconcile(ctx, gangs, job, harness.Workers(2))
		harness.Must(t, err)
		_, err = gangs.Release(ctx, job)
		harness.Must(t, err)
	}
}

func TestConnectionThatEndsWhileItSyncsLeavesNoGoroutine(t *testing.T) {
	namespace := harness.Namespace(t, local.Client)
	config := withoutIdleConnections(local.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &coldTransport{next: next} })
	before := goleak.IgnoreCurrent()

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	connection, err := podgroup.Connect(ctx, config, namespace)
	harness.Must(t, err)
	_, err = connection.GetCache().GetInformer(ctx, harness.SchedulerOf("volcano").Object(), cache.BlockUntilSynced(false))
	harness.Must(t, err)
	cancel()
	harness.Eventually(t, func() error { return goleak.Find(before) })
}

// coldTransport answers the first watch as the API server does while it fills its cache of a CRD.
type coldTransport struct {
	next http.RoundTripper
	warm atomic.Bool
}

func (c *coldTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Query().Get("watch") != "true" || c.warm.Swap(true) {
		return c.next.RoundTrip(request)
	}
	return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"1"}}, Body: http.NoBody}, nil
}

// withoutIdleConnections is for finding leaks, as an idle connection's goroutines look like one.
func withoutIdleConnections(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.NextProtos = []string{"http/1.1"}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return closingTransport{next} })
	return config
}

type closingTransport struct{ next http.RoundTripper }

func (c closingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Close = true
	return c.next.RoundTrip(request)
}

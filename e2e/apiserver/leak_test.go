package apiserver_test

import (
	"context"
	"net/http"
	"testing"

	"go.uber.org/goleak"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/podgroup"
)

// TestNoGoroutineOutlivesItsContext is not parallel, so it sees only its own goroutines.
func TestNoGoroutineOutlivesItsContext(t *testing.T) {
	namespace := harness.Namespace(t, local.Client)
	config := rest.CopyConfig(local.Config)
	config.NextProtos = []string{"http/1.1"}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return closingTransport{next} })
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	connection, err := podgroup.Connect(ctx, config, namespace)
	harness.Must(t, err)
	for _, scheduler := range harness.Schedulers() {
		gangs := harness.Manager(t, harness.Backend(t, connection, scheduler.Backend), podgroup.Options{Lookups: connection.GetCache()})
		harness.Must(t, gangs.Watch(ctx, func(podgroup.Event) {}))
		job := harness.Owner(namespace, namespace)
		result, err := gangs.Ensure(ctx, job, harness.Workers(2))
		harness.Must(t, err)
		gangs.Explain(ctx, result, podgroup.Census{})
		_, err = gangs.Release(ctx, job)
		harness.Must(t, err)
	}
}

func TestConnectionThatEndsWhileItSyncsLeavesNoGoroutine(t *testing.T) {
	namespace := harness.Namespace(t, local.Client)
	config := rest.CopyConfig(local.Config)
	config.NextProtos = []string{"http/1.1"}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return closingTransport{next} })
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

// closingTransport keeps no idle connection, whose goroutines would look like a leak.
type closingTransport struct{ next http.RoundTripper }

func (c closingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Close = true
	return c.next.RoundTrip(request)
}

package podgroup

import (
	"context"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
)

// A Cluster is what a backend needs of a controller-runtime manager.Manager or
// cluster.Cluster; [Connect] makes one. Its scheme need not know the scheduler's types.
//
// Its cache must show every group that the operator writes: with a label selector, put
// the labels in [Gang.Labels]. A backend stays subscribed to the cache until that stops,
// so make one for each scheduler, not for each job.
type Cluster interface {
	GetClient() client.Client
	GetAPIReader() client.Reader
	GetCache() cache.Cache
}

// stopGrace outlasts the API server's "retry after a second", which is its answer to the first watch of a CRD.
const stopGrace = 10 * time.Second

// Connect returns a [Cluster] for an operator that has no controller-runtime manager.
// Its cache covers one namespace, or all for "", and runs until ctx ends. Its scheme is
// client-go's, so such an operator also sets [Options.OwnerKind]. The cache logs through
// controller-runtime's global logger, so call that module's log.SetLogger first.
//
// If ctx ends while an informer is syncing, the cache runs for up to 10 more seconds. controller-runtime leaks the goroutines
// that wait for a namespace's informer if that never syncs.
func Connect(ctx context.Context, config *rest.Config, namespace string) (Cluster, error) {
	connection, err := cluster.New(config, func(options *cluster.Options) {
		options.Logger = klog.FromContext(ctx)
		if namespace != "" {
			options.Cache.DefaultNamespaces = map[string]cache.Config{namespace: {}}
		}
	})
	if err != nil {
		return nil, err
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() {
		defer stop()
		// A cache for a namespace leaks goroutines if it is stopped while an informer is syncing.
		grace, cancel := context.WithTimeout(running, stopGrace)
		defer cancel()
		connection.GetCache().WaitForCacheSync(grace)
	})
	go func() {
		if err := connection.Start(running); err != nil {
			klog.FromContext(ctx).Error(err, "The cache of pod groups has stopped")
		}
	}()
	if !connection.GetCache().WaitForCacheSync(ctx) {
		return nil, ctx.Err()
	}
	return connection, nil
}

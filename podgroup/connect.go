package podgroup

import (
	"context"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
)

// Connect returns a [Cluster] for an operator that has no controller-runtime manager.
// Its cache covers one namespace, or all for "", and runs until ctx ends. Its scheme is
// client-go's, so such an operator also sets [Options.OwnerKind].
func Connect(ctx context.Context, config *rest.Config, namespace string) (Cluster, error) {
	connection, err := cluster.New(config, func(options *cluster.Options) {
		options.Logger = klog.FromContext(ctx)
		options.Cache.DefaultNamespaces = map[string]cache.Config{namespace: {}}
	})
	if err != nil {
		return nil, err
	}
	go func() {
		if err := connection.Start(ctx); err != nil {
			klog.FromContext(ctx).Error(err, "The cache of pod groups has stopped")
		}
	}()
	if !connection.GetCache().WaitForCacheSync(ctx) {
		return nil, ctx.Err()
	}
	return connection, nil
}

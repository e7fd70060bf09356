package backends

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/gangkit/gangkit/podgroup"
)

// StartOptions configure [Start]. Enqueue and Manager.OwnerKind are required.
type StartOptions struct {
	// Namespace is empty for all namespaces.
	Namespace string
	// Enqueue gets a job's key when its group changes. Pass the work queue's Add.
	Enqueue func(cache.ObjectName)

	Backends Options
	Manager  podgroup.Options
}

// Start is all of the set-up for an operator that has client-go and no controller-runtime
// manager. It picks the backend as [New] does, runs [podgroup.Manager.Check], and watches the
// groups until ctx ends.
//
// Enqueue is not called for the creation of a group by this operator. If the controller's constructor makes the
// queue, call Start after that, and before the workers run.
//
// Its informer logs through controller-runtime's global logger, so call that module's log.SetLogger first.
func Start(ctx context.Context, config *rest.Config, value string, options StartOptions) (_ *podgroup.Manager, err error) {
	switch {
	case config == nil:
		return nil, errors.New("config: must not be nil")
	case options.Enqueue == nil:
		return nil, errors.New("options.Enqueue: must be set, or no job is enqueued when its group is admitted")
	case options.Manager.OwnerKind.Empty():
		return nil, errors.New("options.Manager.OwnerKind: must be set to the job's kind")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		if err != nil {
			cancel()
		}
	}()
	cluster, err := podgroup.Connect(ctx, config, options.Namespace)
	if err != nil {
		return nil, err
	}
	gangs, err := NewManager(ctx, cluster, value, options.Backends, options.Manager)
	if err != nil {
		return nil, err
	}
	if err := gangs.Check(ctx, podgroup.CheckRequest{Namespace: options.Namespace}); err != nil {
		return nil, err
	}
	wake := func(job types.NamespacedName) { options.Enqueue(cache.NamespacedNameAsObjectName(job)) }
	if err := gangs.WatchOwners(ctx, &metav1.PartialObjectMetadata{}, wake); err != nil {
		return nil, err
	}
	return gangs, nil
}

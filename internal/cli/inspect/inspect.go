// Package inspect reads a cluster's gangs, whoever wrote them, and works out why they wait. It
// never writes. The kubectl plugin is its command line.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/internal/ability"
	"github.com/gangkit/gangkit/internal/options"
	"github.com/gangkit/gangkit/internal/paged"
	"github.com/gangkit/gangkit/podgroup"
)

// An Inspector reads one namespace, or all. It is not for concurrent use.
type Inspector struct {
	// Unread says what the user may not read. Each answer does without it.
	Unread []string
	// IsBlind is set if an answer lacks what it is mostly made of: all the groups, or the nodes.
	IsBlind bool
	// Options are those of the cluster's controller.
	Options options.Cluster

	config     *rest.Config
	namespace  string
	discovery  discovery.DiscoveryInterface
	connection podgroup.Cluster
	lookups    *lookups
}

// New connects until ctx ends. An empty namespace means all.
func New(ctx context.Context, config *rest.Config, namespace string) (*Inspector, error) {
	in := &Inspector{config: config, namespace: namespace}
	discoverer, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	if _, err := discoverer.RESTClient().Get().AbsPath("/api").DoRaw(ctx); apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("the server at %s did not accept your credentials: %w", config.Host, err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot reach the server at %s: %w", config.Host, err)
	}
	in.discovery = discoverer
	if in.connection, err = podgroup.Connect(ctx, config, namespace); err != nil {
		return nil, err
	}
	in.lookups = &lookups{in: in, limitRanges: map[string]*corev1.LimitRangeList{}, classes: map[string]classLookup{}}
	return in, nil
}

// Backend returns the name that a flag's value stands for, such as "auto".
func (in *Inspector) Backend(ctx context.Context, value string) (string, error) {
	backend, err := backends.New(ctx, in.connection, value, backends.Options{})
	if err != nil {
		return "", fmt.Errorf("--backend %s: %w", value, err)
	}
	return backend.Describe().Name, nil
}

// Manager returns one that plans with the cluster's options and defaults.
func (in *Inspector) Manager(ctx context.Context, backend string) (*podgroup.Manager, error) {
	settings := in.Options.Manager
	settings.Lookups = in.lookups
	return backends.NewManager(ctx, nil, backend, in.Options.Backends, settings)
}

// A scheduler is a backend whose groups the cluster serves.
type scheduler struct {
	podgroup.Backend
	podgroup.MemberReader
	name    string
	manager *podgroup.Manager
}

func (in *Inspector) schedulers(ctx context.Context) (served []*scheduler, _ error) {
	for _, name := range backends.Names() {
		backend, err := backends.New(ctx, in.connection, name, backends.Options{})
		if err != nil {
			return nil, err
		}
		members, ok := ability.Of[podgroup.MemberReader](backend)
		if !ok || !backend.Describe().Has(podgroup.FeatureStorage) {
			continue
		}
		_, err = backend.List(ctx, podgroup.ListRequest{Namespace: in.namespace, Brief: true})
		if errors.Is(err, podgroup.ErrNotInstalled) || in.isForbidden(err, "the pod groups of "+name) {
			continue
		} else if err != nil {
			return nil, err
		}
		manager, err := podgroup.NewManager(backend, podgroup.Options{})
		if err != nil {
			return nil, err
		}
		served = append(served, &scheduler{backend, members, name, manager})
	}
	if len(served) == 0 && len(in.Unread) == 0 {
		return nil, errors.New("the cluster serves no pod groups: no gang scheduler that stores them is installed")
	}
	in.IsBlind = in.IsBlind || len(served) == 0
	return served, nil
}

// isForbidden notes what could not be read.
func (in *Inspector) isForbidden(err error, what string) bool {
	if apierrors.IsForbidden(err) && !slices.Contains(in.Unread, what) {
		in.Unread = append(in.Unread, what)
	}
	return apierrors.IsForbidden(err)
}

// each reads a list page by page, so that only what use keeps stays in memory. It returns false if the
// user may not read the list.
func each[Item runtime.Object](ctx context.Context, in *Inspector, what string, empty client.ObjectList, use func(Item), options ...client.ListOption) (allowed bool, _ error) {
	err := paged.Each(ctx, in.connection.GetAPIReader(), empty, use, options...)
	if in.isForbidden(err, what) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("read %s: %w", what, err)
	}
	return true, nil
}

// Package backends picks a backend by the value of a flag. It imports them all; an
// operator that supports one scheduler can import that backend alone.
package backends

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gangkit/gangkit/internal/ability"
	"github.com/gangkit/gangkit/kai"
	"github.com/gangkit/gangkit/native"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/schedulerplugins"
	"github.com/gangkit/gangkit/volcano"
	"github.com/gangkit/gangkit/yunikorn"
)

// Values that name no scheduler.
const (
	// Off turns gang scheduling off, as does the empty value.
	Off = "off"
	// Auto picks the one backend whose kind the cluster serves. It never finds
	// YuniKorn, which has none.
	Auto = "auto"
)

// Options say how to read the value, and hold each backend's options. Only those of the
// chosen one are used.
type Options struct {
	// KubeflowFlag reads the value as Kubeflow reads --gang-scheduler-name. Empty and
	// "None" are off, and "volcano" in any case is Volcano. Any other text means
	// scheduler-plugins and is itself the pods' scheduler name, even "scheduler-plugins".
	KubeflowFlag bool

	Volcano          volcano.Options
	SchedulerPlugins schedulerplugins.Options
	Native           native.Options
	KAI              kai.Options
	YuniKorn         yunikorn.Options
}

// Names returns the names of the backends, without [Off] and [Auto].
func Names() []string {
	return []string{volcano.Name, schedulerplugins.Name, native.Name, kai.Name, yunikorn.Name}
}

// New returns the backend for one of [Names], [Off] or [Auto], in any case. It also
// takes every value of KubeRay's --batch-scheduler. Only Auto makes requests. With a
// nil cluster the backend can only plan, validate and decorate.
func New(ctx context.Context, cluster podgroup.Cluster, value string, options Options) (podgroup.Backend, error) {
	if options.KubeflowFlag {
		return newKubeflow(cluster, value, options)
	}
	switch strings.ToLower(value) {
	case "", Off:
		return podgroup.Off(), nil
	case Auto:
		return discover(ctx, cluster, options)
	case volcano.Name:
		return volcano.New(cluster, options.Volcano)
	case schedulerplugins.Name:
		return schedulerplugins.New(cluster, options.SchedulerPlugins)
	case native.Name:
		return native.New(cluster, options.Native)
	case kai.Name, "kai-scheduler":
		return kai.New(cluster, options.KAI)
	case yunikorn.Name:
		return yunikorn.New(cluster, options.YuniKorn)
	default:
		return nil, fmt.Errorf("unknown backend %q: want one of %s, %s or %s", value, strings.Join(Names(), ", "), Auto, Off)
	}
}

// NewManager returns a Manager on the backend that [New] picks.
func NewManager(ctx context.Context, cluster podgroup.Cluster, value string, options Options, managerOptions podgroup.Options) (*podgroup.Manager, error) {
	for _, name := range slices.Sorted(maps.Keys(managerOptions.Conventions)) {
		if !slices.Contains(Names(), name) {
			return nil, fmt.Errorf("managerOptions.Conventions: unknown backend %q: want one of %s", name, strings.Join(Names(), ", "))
		}
	}
	backend, err := New(ctx, cluster, value, options)
	if err != nil {
		return nil, err
	}
	if cluster != nil && managerOptions.Scheme == nil {
		managerOptions.Scheme = cluster.GetClient().Scheme() // the backend "off" has no cluster, and NewPod needs the owner's kind
	}
	return podgroup.NewManager(backend, managerOptions)
}

func newKubeflow(cluster podgroup.Cluster, value string, options Options) (podgroup.Backend, error) {
	switch {
	case value == "" || value == "None":
		return podgroup.Off(), nil
	case strings.EqualFold(value, volcano.Name):
		return volcano.New(cluster, options.Volcano)
	default:
		options.SchedulerPlugins.SchedulerName = value
		return schedulerplugins.New(cluster, options.SchedulerPlugins)
	}
}

func discover(ctx context.Context, cluster podgroup.Cluster, options Options) (podgroup.Backend, error) {
	if cluster == nil {
		return nil, fmt.Errorf("backend %q needs a cluster: name one of %s", Auto, strings.Join(Names(), ", "))
	}
	var found podgroup.Backend
	var tried, served []string
	for _, name := range Names() {
		backend, err := New(ctx, cluster, name, options)
		if err != nil {
			return nil, err
		}
		checker, ok := ability.Of[podgroup.Checker](backend)
		if !ok {
			continue
		}
		tried = append(tried, name)
		// Missing RBAC permissions must not tip the choice: that kind is served all the same.
		switch err := checker.Check(ctx, podgroup.CheckRequest{}); {
		case err == nil || apierrors.IsForbidden(err):
			found, served = backend, append(served, name)
		case !errors.Is(err, podgroup.ErrNotInstalled):
			return nil, err
		}
	}
	switch len(served) {
	case 0:
		return nil, fmt.Errorf("%w: the cluster serves the pod groups of none of %s", podgroup.ErrNotInstalled, strings.Join(tried, ", "))
	case 1:
		return found, nil
	default:
		return nil, fmt.Errorf("the cluster serves the pod groups of several schedulers: name one of %s", strings.Join(served, ", "))
	}
}

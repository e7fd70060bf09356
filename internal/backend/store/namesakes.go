package store

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/podgroup"
)

// probeTrust is how long it takes to notice an upgrade, or a rollback, of the scheduler.
const probeTrust = 10 * time.Minute

// A namesakeProbe knows whether the scheduler tells groups of one name apart by their namespaces.
type namesakeProbe struct {
	mu         sync.Mutex
	tellsApart bool
	at         time.Time
}

// allowsNamesakes asks the server only when a name is in use elsewhere. A dry run tells the CRD's
// version with no permission to read CRDs.
func (s *Store[Spec, Status]) allowsNamesakes(ctx context.Context, key types.NamespacedName) (bool, error) {
	if !s.view.hasNamesake(key) || s.view.isUncached() { // a fake client accepts anything
		return false, nil
	}
	s.namesakes.mu.Lock()
	defer s.namesakes.mu.Unlock()
	if time.Since(s.namesakes.at) < probeTrust {
		return s.namesakes.tellsApart, nil
	}

	spec, err := runtime.DefaultUnstructuredConverter.ToUnstructured(s.kind.NamespacedSince)
	if err != nil {
		return false, err
	}
	probe := s.api.newObject(types.NamespacedName{Namespace: key.Namespace})
	probe.SetGenerateName("gangkit-probe-")
	probe.Object["spec"] = runtime.DeepCopyJSON(spec)
	err = s.api.cluster.GetClient().Create(ctx, probe, client.DryRunAll)
	if err != nil && !apierrors.IsInvalid(err) {
		return false, s.api.wrap("create", key, err)
	}
	s.namesakes.tellsApart = err == nil && s.missing(tree{"spec": spec}, probe) == nil
	s.namesakes.at = time.Now()
	return s.namesakes.tellsApart, nil
}

// errNamesake does not name the other namespace, which may be another tenant's.
func (s *Store[Spec, Status]) errNamesake(name string) error {
	return fmt.Errorf("%w: another namespace has a group named %s, and this version of the %s scheduler would merge the two; give the gang a Name that is unique in the cluster",
		podgroup.ErrNotOwned, name, s.kind.Description.Name)
}

// hasNamesake reports whether another namespace has a group with key's name, stored or being created.
func (v *view) hasNamesake(key types.NamespacedName) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.byName == nil {
		return false
	}
	for _, other := range v.byName[key.Name] {
		if lead := v.ahead[other]; other != key && (lead == nil || lead.known == nil) {
			return true
		}
	}
	for other, lead := range v.ahead {
		if other != key && other.Name == key.Name && lead.mayExist() {
			return true
		}
	}
	return false
}

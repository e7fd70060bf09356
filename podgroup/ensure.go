package podgroup

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Ensure makes the owner's group match the gang, and says whether pods may be
// created. Call it on every reconcile of a job that should run: an unchanged job
// costs no request. A gang that has no pods or is opted out has its group released.
//
// Waiting is not an error. With an error, the Result delays and gives the reason, unless
// the job needs no group and only that release failed.
func (m *Manager) Ensure(ctx context.Context, owner client.Object, gang Gang, options ...EnsureOption) (Result, error) {
	return m.reconcileAndReport(ctx, request{owner: owner, gang: &gang, option: combined(options)})
}

// Observe reads a group whoever owns it, for a controller whose pods join a group
// that another controller ensures. It writes nothing, and needs [FeatureStorage]. A
// missing group delays, and one that Ensure refuses for a field that the server dropped is
// refused here too. Pass [WithoutDelay] once the gang has live pods, so that replacements
// are not held for admission again.
func (m *Manager) Observe(ctx context.Context, key types.NamespacedName, options ...EnsureOption) (Result, error) {
	return m.reconcile(ctx, request{observed: &key, option: combined(options)})
}

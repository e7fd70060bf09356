package podgroup

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Ensure is the part of [Manager.Reconcile] that keeps the group, for an operator that calls
// [CountPods], [Manager.Explain] and [Manager.Nudge] itself. All that it knows of the pods is
// [Role.Live] and [Role.Succeeded].
//
// It returns every refusal as an error, and the Result then gives the reason. That Result
// delays, unless the gang needs no group, or has live pods and lacks some that it needs.
func (m *Manager) Ensure(ctx context.Context, owner client.Object, gang Gang, options ...EnsureOption) (Result, error) {
	return m.reconcileGang(ctx, request{owner: owner, gang: &gang, option: combined(options)}, nil)
}

// Observe reads a group whoever owns it, as [Manager.Follow] does for an operator that has
// roles and pods to give. It writes nothing, and needs [FeatureStorage]. A
// missing group delays, and one that Ensure refuses for a field that the server dropped is
// refused here too. Pass [WithoutDelay] once the gang has live pods, so that replacements
// do not wait for admission again.
func (m *Manager) Observe(ctx context.Context, key types.NamespacedName, options ...EnsureOption) (Result, error) {
	return m.reconcile(ctx, request{observed: key, follows: true, option: combined(options)})
}

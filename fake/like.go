package fake

import (
	"github.com/gangkit/gangkit/internal/ability"
	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
)

// Like returns an empty backend that behaves like a real one, but keeps its groups in memory. It has
// that backend's name, features, validation, sizes, pod decoration, rendered objects and wording. Make the
// real backend with a nil cluster.
//
// These still differ:
//
//   - The test plays the scheduler. A new group that needs admission has the reason AwaitingAdmission.
//   - Nothing is defaulted or pruned, and extensions show only in [podgroup.Plan.Objects].
//   - A stored group has no Native object. Set its Started, EvictsPartial, Unkept and Spec.Adopted with [Backend.Edit].
//   - No events or queues are read, and no scheduler is nudged.
//   - A released group goes at once. Kubernetes' own PodGroup stays until its pods are gone.
//   - Groups of one name in two namespaces do not clash, as they do before KAI v0.18.
func Like(model podgroup.Backend) *Backend {
	b := New(Options{})
	b.description, b.model = model.Describe(), model
	// Each link adds one ability, so that the fake lacks those that its model lacks, and those that need a cluster.
	if preparer, ok := ability.Of[podgroup.Preparer](model); ok {
		b.borrowed = struct {
			link
			podgroup.Preparer
		}{link{b.borrowed}, preparer}
	}
	if renderer, ok := ability.Of[podgroup.Renderer](model); ok {
		b.borrowed = struct {
			link
			podgroup.Renderer
		}{link{b.borrowed}, renderer}
	}
	if interpreter, ok := ability.Of[podgroup.Interpreter](model); ok {
		b.borrowed = struct {
			link
			podgroup.Interpreter
		}{link{b.borrowed}, interpreter}
	}
	if decorator, ok := ability.Of[podgroup.SettingsDecorator](model); ok {
		b.borrowed = struct {
			link
			podgroup.SettingsDecorator
		}{link{b.borrowed}, decorator}
	}
	return b
}

type link struct{ podgroup.Backend }

func (l link) Unwrap() podgroup.Backend { return l.Backend }

// Unwrap gives the Manager the optional interfaces that [Like] has borrowed. The result is of no other use.
func (b *Backend) Unwrap() podgroup.Backend { return b.borrowed }

// read returns a copy of a stored group. After [Like], it has no more than the model would read back.
func (b *Backend) read(stored *entry, brief bool) *podgroup.PodGroup {
	group := stored.group.DeepCopy()
	if b.model == nil {
		return group
	}
	if group.Spec.Adopted || !b.description.Has(podgroup.FeatureRoleMinimums) {
		group.Spec.Roles = nil
	}
	if brief {
		group.Spec = podgroup.Spec{Inherited: group.Spec.Inherited}
		group.Labels = nil
		group.Annotations = contract.BriefAnnotations(group.Annotations[keys.Recovery])
		group.Finalizers = nil
	}
	return group
}

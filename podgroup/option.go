package podgroup

// An EnsureOption changes one call of [Manager.Ensure] or [Manager.Observe]. Give
// [Manager.Plan] and [Manager.Validate] the same ones: each call ignores those that do
// not concern it.
type EnsureOption struct {
	createOnly, withoutDelay bool
}

// CreateOnly makes Ensure create a missing group and leave an existing one as it is. The
// gang's roles must then keep their names.
func CreateOnly() EnsureOption { return EnsureOption{createOnly: true} }

// WithoutDelay lets pods be created before the group is admitted, so that a node
// autoscaler sees them. They are still held while the group is missing, terminating
// or, for Ensure, another owner's.
func WithoutDelay() EnsureOption { return EnsureOption{withoutDelay: true} }

func combined(options []EnsureOption) (all EnsureOption) {
	for _, option := range options {
		all.createOnly = all.createOnly || option.createOnly
		all.withoutDelay = all.withoutDelay || option.withoutDelay
	}
	return all
}

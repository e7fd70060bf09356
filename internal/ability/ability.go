// Package ability finds a backend's optional interfaces, also behind wrappers.
package ability

// Of returns the outermost backend in a chain of Unwrap methods that is an Ability. Backend is
// podgroup.Backend, whose package imports this one.
func Of[Ability, Backend any](backend Backend) (Ability, bool) {
	for {
		found, ok := any(backend).(Ability)
		wrapper, wraps := any(backend).(interface{ Unwrap() Backend })
		if ok || !wraps {
			return found, ok
		}
		backend = wrapper.Unwrap()
	}
}

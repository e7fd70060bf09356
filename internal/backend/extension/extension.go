// Package extension is the one form that every backend's Customize takes.
package extension

import "github.com/gangkit/gangkit/podgroup"

// An edit is matched to its backend by Native, a type that no other backend uses.
type edit[Native any] struct {
	backend string
	change  func(*Native)
}

func (e edit[Native]) BackendName() string { return e.backend }

// New wraps a change to a backend's native settings.
func New[Native any](backend string, change func(*Native)) podgroup.Extension {
	return edit[Native]{backend, change}
}

// Apply runs, in order, the extensions that change a Native.
func Apply[Native any](extensions []podgroup.Extension, native *Native) {
	for _, extension := range extensions {
		if e, ok := extension.(edit[Native]); ok && e.change != nil {
			e.change(native)
		}
	}
}

// Any reports whether one of the extensions changes a Native.
func Any[Native any](extensions []podgroup.Extension) bool {
	for _, extension := range extensions {
		if _, ok := extension.(edit[Native]); ok {
			return true
		}
	}
	return false
}

package yunikorn

import (
	"encoding/json"
	"sync/atomic"

	"github.com/gangkit/gangkit/podgroup"
)

// An encoding is an Application, ready for a pod's annotations.
type encoding struct {
	Application
	taskGroups string
	// spec is what it was made from.
	spec *podgroup.Spec
}

// lastEncoding rides in a prepared Spec, so that the gang is encoded once for all of its pods.
// Each pod carries every role, and a gang of many roles would take quadratic time.
type lastEncoding struct{ atomic.Pointer[encoding] }

func (*lastEncoding) BackendName() string { return Name }

func encode(spec *podgroup.Spec) (*encoding, error) {
	last := &lastEncoding{}
	for _, extension := range spec.Extensions {
		if own, ok := extension.(*lastEncoding); ok {
			last = own
		}
	}
	if e := last.Load(); e != nil && e.spec == spec {
		return e, nil
	}
	application := applicationOf(spec)
	taskGroups, err := json.Marshal(application.TaskGroups)
	if err != nil {
		return nil, err
	}
	e := &encoding{application, string(taskGroups), spec}
	last.Store(e)
	return e, nil
}

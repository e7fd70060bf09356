package yunikorn

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gangkit/gangkit/podgroup"
)

const styleParameter, timeoutParameter = "gangSchedulingStyle", "placeholderTimeoutInSeconds"

// An encoding is an Application, ready for a pod's annotations.
type encoding struct {
	Application
	taskGroups, parameters string
	// spec is what it was made from.
	spec *podgroup.Spec
}

// prepared rides in a Spec from Prepare to Decorate.
type prepared struct {
	// taskGroups and parameters are the job's own, which outrank the gang's.
	taskGroups, parameters string
	// last lets the gang be encoded once for all of its pods. Each pod carries every
	// role, and a gang of many roles would take quadratic time.
	last atomic.Pointer[encoding]
}

func (*prepared) BackendName() string { return Name }

func preparedIn(spec *podgroup.Spec) *prepared {
	for _, extension := range spec.Extensions {
		if own, ok := extension.(*prepared); ok {
			return own
		}
	}
	return &prepared{}
}

func encode(spec *podgroup.Spec) (*encoding, error) {
	own := preparedIn(spec)
	if e := own.last.Load(); e != nil && e.spec == spec {
		return e, nil
	}
	e := &encoding{Application: applicationOf(spec), taskGroups: own.taskGroups, parameters: own.parameters, spec: spec}
	if e.taskGroups == "" {
		text, err := json.Marshal(e.TaskGroups)
		if err != nil {
			return nil, err
		}
		e.taskGroups = string(text)
	}
	style := "Hard"
	if e.Soft {
		style = "Soft"
	}
	e.parameters = withDefault(e.parameters, styleParameter, style)
	if e.PlaceholderTimeout > 0 {
		e.parameters = withDefault(e.parameters, timeoutParameter, fmt.Sprint(int64(e.PlaceholderTimeout/time.Second)))
	}
	own.last.Store(e)
	return e, nil
}

// parameter returns the last value under a name, as YuniKorn does.
func parameter(parameters, name string) (value string, given bool) {
	for pair := range strings.SplitSeq(parameters, " ") {
		if rest, found := strings.CutPrefix(pair, name+"="); found {
			value, given = rest, true
		}
	}
	return value, given
}

func withDefault(parameters, name, value string) string {
	if _, given := parameter(parameters, name); given {
		return parameters
	}
	return strings.TrimPrefix(parameters+" "+name+"="+value, " ")
}

package kai_test

import (
	"strings"
	"testing"

	"github.com/gangkit/gangkit/kai"
)

func TestBadOptionIsNamed(t *testing.T) {
	for want, options := range map[string]kai.Options{
		"options.SchedulerName: ": {SchedulerName: "not a name"},
		"options.DefaultQueue: ":  {DefaultQueue: "not a name", Topology: "nor is this"},
		"options.Topology: ":      {Topology: "not a name"},
	} {
		if _, err := kai.New(nil, options); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

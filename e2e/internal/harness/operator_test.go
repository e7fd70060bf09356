package harness_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/gangkit/gangkit/e2e/internal/harness"
)

// A doomed test ends its goroutine on a failure, as testing.T does.
type doomed struct {
	*testing.T
	failure string
}

func (d *doomed) Cleanup(func()) {}

func (d *doomed) Fatalf(format string, args ...any) {
	d.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

// A panic would end the tier, and hide the results of its other tests.
func TestFailedStopFailsOnlyItsOwnTest(t *testing.T) {
	test := &doomed{T: t}
	var running sync.WaitGroup
	running.Go(harness.Run(test, func(context.Context) error { return errors.New("stuck") }))
	running.Wait()
	if test.failure != "stuck" {
		t.Errorf("got %q", test.failure)
	}
}

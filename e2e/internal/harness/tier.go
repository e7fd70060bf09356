// Package harness is what the tests on real servers share.
package harness

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
)

// TierVariable names the tier to run. The make targets set it.
const TierVariable = "GANGKIT_TIER"

// Main is the TestMain of a tier's package. If the tier is asked for, it calls run,
// which sets up, calls tests and cleans up; ctx ends on an interrupt. If not, it runs no
// test, which go test reports even without -v.
func Main(m *testing.M, tier, command string, run func(ctx context.Context, tests func() int) (int, error)) {
	flag.Parse()
	if os.Getenv(TierVariable) != tier {
		fmt.Printf("SKIPPED: the %s tier needs real servers; run %q\n", tier, command)
		// Any pattern for benchmarks would silence the report.
		if err := errors.Join(flag.Set("test.run", "^$"), flag.Set("test.bench", "")); err != nil {
			panic(err)
		}
		os.Exit(m.Run())
	}
	ctrl.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code, err := run(ctx, m.Run)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// ExitOnInterrupt is for a tier with nothing to clean up: a local cluster's processes
// end with this one. Call the result when the tests have ended.
func ExitOnInterrupt(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { os.Exit(130) })
}

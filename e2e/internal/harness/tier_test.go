package harness_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/gangkit/gangkit/e2e/internal/harness"
)

// asTier makes this test binary act as that of a tier which was not asked for.
const asTier = "HARNESS_TEST_AS_TIER"

func TestMain(m *testing.M) {
	if os.Getenv(asTier) != "" {
		harness.Main(m, "example", "make example", func(context.Context, func() int) (int, error) {
			return 1, errors.New("the tier was run")
		})
	}
	m.Run()
}

func TestSkippedTierDoesNotLookLikeAPass(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.bench=.")
	cmd.Env = append(os.Environ(), asTier+"=1")
	output, err := cmd.CombinedOutput()
	// go test hides a passing package's output, but turns that warning into a remark.
	for _, want := range []string{"SKIPPED: the example tier", "\ntesting: warning: no tests to run\n"} {
		if err != nil || !strings.Contains(string(output), want) {
			t.Errorf("got %v and %q, want %q", err, output, want)
		}
	}
}

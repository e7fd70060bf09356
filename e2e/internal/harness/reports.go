package harness

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/podgroup/conformance"
)

// reportPath is that of the committed report of one backend in one tier.
func reportPath(ctx context.Context, tier, backend string) (string, error) {
	root, err := localcluster.Root(ctx)
	return filepath.Join(root, "docs", "reports", tier, backend+".json"), err
}

// ReadReport returns a committed report.
func ReadReport(ctx context.Context, tier, backend string) (report conformance.Report, _ error) {
	path, err := reportPath(ctx, tier, backend)
	if err != nil {
		return report, err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return report, err
	}
	err = json.Unmarshal(text, &report)
	return report, err
}

// WriteReport replaces a committed report.
func WriteReport(ctx context.Context, tier string, report conformance.Report) error {
	path, pathErr := reportPath(ctx, tier, report.Backend)
	text, err := json.MarshalIndent(report, "", "  ")
	if err := errors.Join(pathErr, err); err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, append(text, '\n'), 0o644))
}

package localcluster

import (
	"context"
	"os"
	"path/filepath"

	"github.com/gangkit/gangkit/kai"
	"github.com/gangkit/gangkit/schedulerplugins"
	"github.com/gangkit/gangkit/volcano"
)

// crdsOf returns the files or directories that hold a backend's CRDs.
func (b builder) crdsOf(ctx context.Context, backend string) ([]string, error) {
	switch backend {
	case volcano.Name:
		dir, err := b.volcanoCRDs(ctx)
		return []string{dir}, err
	case schedulerplugins.Name:
		dir, err := goCommand(ctx, b.root, nil, "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/scheduler-plugins")
		return []string{filepath.Join(dir, "config", "crd", "bases", "scheduling.x-k8s.io_podgroups.yaml")}, err
	case kai.Name:
		if dir := os.Getenv(kaiCRDsVariable); dir != "" {
			return []string{dir}, nil
		}
		return []string{filepath.Join(b.root, "internal", "testing", "localcluster", "testdata", "kai-podgroups.yaml")}, nil
	default:
		return nil, nil
	}
}

// volcanoCRDs generates the CRDs from the API types, as Volcano's release does.
func (b builder) volcanoCRDs(ctx context.Context) (string, error) {
	version, err := goCommand(ctx, b.root, nil, "list", "-m", "-f", "{{.Version}}", "volcano.sh/apis")
	if err != nil {
		return "", err
	}
	generator, err := b.build(ctx, controllerGen)
	if err != nil {
		return "", err
	}
	return b.once(ctx, "volcano-crds-"+version, "Volcano's CRDs", func(dir string) error {
		_, err := output(ctx, b.root, nil, generator, "crd:allowDangerousTypes=true", "output:crd:dir="+dir,
			"paths=volcano.sh/apis/pkg/apis/scheduling/v1beta1",
			"paths=volcano.sh/apis/pkg/apis/topology/v1alpha1",
			"paths=volcano.sh/apis/pkg/apis/nodeinfo/v1alpha1")
		return err
	})
}

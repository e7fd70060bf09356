package localcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// A webhookServer is where a program must serve the webhooks that were registered for it.
type webhookServer struct {
	port int
	// certDir holds ca.crt, tls.crt and tls.key.
	certDir string
}

// registerWebhooks points the webhooks at a free port on loopback.
func (c *Cluster) registerWebhooks(name string, webhooks envtest.WebhookInstallOptions) (webhookServer, error) {
	webhooks.LocalServingHost = "127.0.0.1"
	if err := webhooks.Install(c.Config); err != nil {
		return webhookServer{}, errors.Join(err, webhooks.Cleanup())
	}
	server := webhookServer{port: webhooks.LocalServingPort, certDir: filepath.Join(c.supervisor.dir, name+"-certs")}
	if err := os.Rename(webhooks.LocalServingCertDir, server.certDir); err != nil {
		return webhookServer{}, err
	}
	return server, os.WriteFile(filepath.Join(server.certDir, "ca.crt"), webhooks.LocalServingCAData, 0o600)
}

// await polls until ready returns nil, and gives up at once if a program has exited.
func (c *Cluster) await(ctx context.Context, what string, ready func() error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		last = ready()
		return last == nil, c.Err()
	})
	if err != nil {
		return fmt.Errorf("wait for %s: %w", what, errors.Join(err, last))
	}
	return nil
}

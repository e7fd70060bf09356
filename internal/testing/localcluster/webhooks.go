package localcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

// registerWebhooks points the webhooks at a free port on loopback. The certificates' directory also holds
// ca.crt. suffix is added to the configurations' names, and narrow can set each webhook's object selector.
func (c *Cluster) registerWebhooks(ctx context.Context, webhooks envtest.WebhookInstallOptions, suffix string,
	narrow func(name string, objects **metav1.LabelSelector),
) (webhook.Options, error) {
	webhooks.LocalServingHost = "127.0.0.1"
	if err := webhooks.PrepWithoutInstalling(); err != nil {
		return webhook.Options{}, errors.Join(err, webhooks.Cleanup())
	}
	server := webhook.Options{Host: webhooks.LocalServingHost, Port: webhooks.LocalServingPort, CertDir: filepath.Join(c.supervisor.dir, filepath.Base(webhooks.LocalServingCertDir))}
	errs := []error{os.Rename(webhooks.LocalServingCertDir, server.CertDir), os.WriteFile(filepath.Join(server.CertDir, "ca.crt"), webhooks.LocalServingCAData, 0o600)}
	for _, config := range webhooks.MutatingWebhooks {
		for i := range config.Webhooks {
			narrow(config.Webhooks[i].Name, &config.Webhooks[i].ObjectSelector)
		}
		config.Name += suffix
		errs = append(errs, c.Client.Create(ctx, config))
	}
	for _, config := range webhooks.ValidatingWebhooks {
		for i := range config.Webhooks {
			narrow(config.Webhooks[i].Name, &config.Webhooks[i].ObjectSelector)
		}
		config.Name += suffix
		errs = append(errs, c.Client.Create(ctx, config))
	}
	return server, errors.Join(errs...)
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

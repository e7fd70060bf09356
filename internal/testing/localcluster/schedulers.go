package localcluster

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gangkit/gangkit/kai"
	"github.com/gangkit/gangkit/native"
	"github.com/gangkit/gangkit/schedulerplugins"
	"github.com/gangkit/gangkit/volcano"
)

// Variables that name programs which cannot be built from a Go module.
const (
	volcanoVariable           = "VC_SCHEDULER"
	volcanoWebhookVariable    = "VC_WEBHOOK_MANAGER"
	volcanoControllerVariable = "VC_CONTROLLER_MANAGER"
	kaiSchedulerVariable      = "KAI_SCHEDULER"
	kaiBinderVariable         = "KAI_BINDER"
	kaiCRDsVariable           = "KAI_CRDS"
	kaiGrouperVariable        = "KAI_PODGROUPER"
)

// MissingScheduler says why a backend's scheduler cannot run here, or returns "". A
// variable that is set but wrong is an error at the start instead, never a skip.
func MissingScheduler(backend string) string {
	switch backend {
	case schedulerplugins.Name, native.Name:
		return ""
	case volcano.Name:
		if _, err := exec.LookPath("vc-scheduler"); err == nil || os.Getenv(volcanoVariable) != "" {
			return ""
		}
		return "vc-scheduler is not on PATH and " + volcanoVariable + " is not set"
	case kai.Name:
		if os.Getenv(kaiSchedulerVariable)+os.Getenv(kaiBinderVariable) != "" {
			return ""
		}
		return fmt.Sprintf("%s, %s and %s are not set", kaiSchedulerVariable, kaiBinderVariable, kaiCRDsVariable)
	default:
		return "the local cluster has no scheduler for it"
	}
}

// StartScheduler starts a backend's scheduler, with its default queue if it has queues.
func (c *Cluster) StartScheduler(ctx context.Context, backend string) (*Process, error) {
	switch backend {
	case schedulerplugins.Name:
		return c.startKubeScheduler(ctx, coscheduler, coschedulingProfile)
	case native.Name:
		return c.startKubeScheduler(ctx, kubeScheduler, "", "--feature-gates="+c.featureGates())
	case volcano.Name:
		return c.startVolcano(ctx)
	case kai.Name:
		return c.startKAI(ctx)
	default:
		return nil, fmt.Errorf("%s: %s", backend, MissingScheduler(backend))
	}
}

const coschedulingProfile = `
profiles:
  - schedulerName: scheduler-plugins-scheduler
    plugins:
      multiPoint:
        enabled: [{name: Coscheduling}]
        disabled: [{name: PrioritySort}]
`

func (c *Cluster) startKubeScheduler(ctx context.Context, p program, profiles string, args ...string) (*Process, error) {
	config := filepath.Join(c.supervisor.dir, p.name+".yaml")
	qps, burst := c.rateLimit(50, 100)
	content := fmt.Sprintf(`apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %q, qps: %d, burst: %d}
leaderElection: {leaderElect: false}
%s`, c.Kubeconfig, qps, burst, profiles)
	if err := os.WriteFile(config, []byte(content), 0o600); err != nil {
		return nil, err
	}
	return c.runBuilt(ctx, p, append(args, "--config="+config, "--secure-port=0")...)
}

// HasKAIPodGrouper reports whether KAI runs with its pod-grouper.
func HasKAIPodGrouper() bool { return os.Getenv(kaiGrouperVariable) != "" }

func (c *Cluster) startKAI(ctx context.Context) (*Process, error) {
	if os.Getenv(kaiCRDsVariable) == "" {
		return nil, fmt.Errorf("%s must name the directory of KAI's CRDs", kaiCRDsVariable)
	}
	if err := c.AddKAIQueue(ctx, "default-queue"); err != nil {
		return nil, err
	}
	controllers := map[string]string{"kai-binder": kaiBinderVariable}
	if HasKAIPodGrouper() {
		controllers["kai-podgrouper"] = kaiGrouperVariable
	}
	for name, variable := range controllers {
		path, err := external(variable, "")
		if err != nil {
			return nil, err
		}
		if _, err := c.Run(name, path, "--metrics-bind-address=0", "--health-probe-bind-address=0"); err != nil {
			return nil, err
		}
	}
	path, err := external(kaiSchedulerVariable, "")
	if err != nil {
		return nil, err
	}
	return c.Run("kai-scheduler", path, "--listen-address=127.0.0.1:0", "--plugin-server-port=0", "--schedule-period=300ms", "--v=1")
}

// AddKAIQueue creates a queue without limits, under a parent of its own.
func (c *Cluster) AddKAIQueue(ctx context.Context, name string) error {
	const queue = `
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata: {name: %q}
spec:
  parentQueue: %q
  resources:
    cpu: {quota: -1, limit: -1, overQuotaWeight: 1}
    memory: {quota: -1, limit: -1, overQuotaWeight: 1}
    gpu: {quota: -1, limit: -1, overQuotaWeight: 1}
`
	if _, err := c.Apply(ctx, fmt.Sprintf(queue, name+"-parent", "")); err != nil {
		return err
	}
	_, err := c.Apply(ctx, fmt.Sprintf(queue, name, name+"-parent"))
	return err
}

// Apply creates or updates the object in a YAML manifest.
func (c *Cluster) Apply(ctx context.Context, manifest string) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(manifest), object); err != nil {
		return nil, err
	}
	return object, c.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("localcluster"), client.ForceOwnership)
}

func external(variable, standardName string) (string, error) {
	path, err := exec.LookPath(cmp.Or(os.Getenv(variable), standardName))
	if err != nil {
		return "", fmt.Errorf("%s must name a program: %w", variable, err)
	}
	return filepath.Abs(path)
}

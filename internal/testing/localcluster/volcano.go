package localcluster

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// volcanoConfig is Volcano's default, with the plugins for quota keys and topology.
const volcanoConfig = `
actions: enqueue, allocate, %s backfill
tiers:
  - plugins: [{name: priority}, {name: gang}, {name: conformance}]
  - plugins:
      - name: overcommit
      - name: resourcequota
      - name: drf
      - name: predicates
      - %s
      - name: nodeorder
      - name: network-topology-aware
`

func (c *Cluster) startVolcano(ctx context.Context) (*Process, error) {
	path, err := external(volcanoVariable, "vc-scheduler")
	if err != nil {
		return nil, err
	}
	// The scheduler reloads on any change in this directory, so logs must not be in it.
	config := filepath.Join(c.supervisor.dir, "volcano", "scheduler.yaml")
	if err := os.MkdirAll(filepath.Dir(config), 0o700); err != nil {
		return nil, err
	}
	var preemption string
	if c.options.Preemption {
		preemption = "gangpreempt,"
	}
	queues := "{name: proportion}"
	if c.options.HierarchicalQueues {
		queues = "{name: capacity, enableHierarchy: true}"
	}
	if err := os.WriteFile(config, fmt.Appendf(nil, volcanoConfig, preemption, queues), 0o600); err != nil {
		return nil, err
	}
	for _, queue := range []string{"root", "default"} {
		if err := c.SetVolcanoQueue(ctx, queue, "Open"); err != nil {
			return nil, err
		}
	}
	return c.Run("vc-scheduler", path, "--kubeconfig="+c.Kubeconfig, "--leader-elect=false", "--cache-dumper=false",
		"--scheduler-conf="+config, "--disable-default-scheduler-config", "--schedule-period=300ms")
}

// SetVolcanoQueue creates a queue if need be, and sets its state.
func (c *Cluster) SetVolcanoQueue(ctx context.Context, name, state string) error {
	if _, err := c.Apply(ctx, fmt.Sprintf("{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: %q}, spec: {weight: 1}}", name)); err != nil {
		return err
	}
	return c.SetVolcanoQueueState(ctx, name, state)
}

// SetVolcanoQueueState does what Volcano's controller manager would on a command.
func (c *Cluster) SetVolcanoQueueState(ctx context.Context, name, state string) error {
	queue := &unstructured.Unstructured{}
	queue.SetAPIVersion("scheduling.volcano.sh/v1beta1")
	queue.SetKind("Queue")
	queue.SetName(name)
	setState := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{"state":%q}}`, state))
	if !c.hasVolcanoManagers {
		return c.Client.Status().Patch(ctx, queue, setState)
	}
	// The controller opens a new queue, and would undo an earlier write.
	err := c.await(ctx, "Volcano's queue controller", func() error {
		err := c.Client.Get(ctx, client.ObjectKeyFromObject(queue), queue)
		if held, _, _ := unstructured.NestedString(queue.Object, "status", "state"); err == nil && held == "" {
			return fmt.Errorf("the queue %s has no state", name)
		}
		return err
	})
	if err := cmp.Or(err, c.Client.Status().Patch(ctx, queue, setState)); err != nil {
		return err
	}
	if state == "Open" {
		return c.awaitVolcanoWebhook(ctx, name, "")
	}
	return c.awaitVolcanoWebhook(ctx, name, state)
}

// MissingVolcanoManagers says why Volcano's webhook and controller managers cannot run here, or returns "".
func MissingVolcanoManagers() string {
	for _, manager := range [][2]string{{volcanoWebhookVariable, "vc-webhook-manager"}, {volcanoControllerVariable, "vc-controller-manager"}} {
		if _, err := exec.LookPath(manager[1]); err != nil && os.Getenv(manager[0]) == "" {
			return manager[1] + " is not on PATH and " + manager[0] + " is not set"
		}
	}
	return ""
}

// startVolcanoManagers runs the webhooks and controllers for queues and pod groups. The
// webhook that gives a group its namespace's queue is on, as it was by default up to v1.11.
func (c *Cluster) startVolcanoManagers(ctx context.Context) error {
	webhooks, err := external(volcanoWebhookVariable, "vc-webhook-manager")
	if err != nil {
		return err
	}
	controllers, err := external(volcanoControllerVariable, "vc-controller-manager")
	if err != nil {
		return err
	}
	paths := []string{"/podgroups/mutate", "/podgroups/validate", "/queues/mutate", "/queues/validate"}
	server, err := c.registerWebhooks(ctx, volcanoWebhooks(paths), "", func(string, **metav1.LabelSelector) {})
	if err != nil {
		return err
	}
	_, err = c.Run("vc-webhook-manager", webhooks, "--kubeconfig="+c.Kubeconfig, "--enabled-admission="+strings.Join(paths, ","),
		"--listen-address=127.0.0.1", fmt.Sprint("--port=", server.Port), fmt.Sprint("--webhook-url=https://127.0.0.1:", server.Port),
		"--ca-cert-file="+filepath.Join(server.CertDir, "ca.crt"), "--tls-cert-file="+filepath.Join(server.CertDir, "tls.crt"),
		"--tls-private-key-file="+filepath.Join(server.CertDir, "tls.key"))
	if err != nil {
		return err
	}
	_, err = c.Run("vc-controller-manager", controllers, "--kubeconfig="+c.Kubeconfig, "--leader-elect=false",
		"--controllers=queue-controller,pg-controller", "--feature-gates=QueueCommandSync=false")
	if err != nil {
		return err
	}
	c.hasVolcanoManagers = true
	return c.awaitVolcanoWebhook(ctx, "no-such-queue", "unable to find queue")
}

// volcanoWebhooks has the names under which the webhook manager looks for them.
func volcanoWebhooks(paths []string) (webhooks envtest.WebhookInstallOptions) {
	for _, path := range paths {
		resource, kind, _ := strings.Cut(path[1:], "/")
		name, hook := "volcano-admission-service-"+resource+"-"+kind, kind+"."+resource+".volcano.sh"
		target := registrationv1.WebhookClientConfig{Service: &registrationv1.ServiceReference{Path: new(path[1:])}}
		rules := []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Create},
			Rule:       registrationv1.Rule{APIGroups: []string{"scheduling.volcano.sh"}, APIVersions: []string{"v1beta1"}, Resources: []string{resource}},
		}}
		effects, versions := new(registrationv1.SideEffectClassNoneOnDryRun), []string{"v1"}
		if kind == "mutate" {
			config := &registrationv1.MutatingWebhookConfiguration{Webhooks: []registrationv1.MutatingWebhook{
				{Name: hook, ClientConfig: target, Rules: rules, SideEffects: effects, AdmissionReviewVersions: versions},
			}}
			config.Name, webhooks.MutatingWebhooks = name, append(webhooks.MutatingWebhooks, config)
		} else {
			config := &registrationv1.ValidatingWebhookConfiguration{Webhooks: []registrationv1.ValidatingWebhook{
				{Name: hook, ClientConfig: target, Rules: rules, SideEffects: effects, AdmissionReviewVersions: versions},
			}}
			config.Name, webhooks.ValidatingWebhooks = name, append(webhooks.ValidatingWebhooks, config)
		}
	}
	return webhooks
}

// awaitVolcanoWebhook waits until a group in a queue is refused with these words, or is accepted for "".
func (c *Cluster) awaitVolcanoWebhook(ctx context.Context, queue, refusal string) error {
	return c.await(ctx, "Volcano's webhook", func() error {
		group := &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "PodGroup",
			"metadata": map[string]any{"namespace": "default", "name": "probe"}, "spec": map[string]any{"queue": queue},
		}}
		err := c.Client.Create(ctx, group, client.DryRunAll)
		if (err == nil) == (refusal == "") && strings.Contains(fmt.Sprint(err), refusal) {
			return nil
		}
		return fmt.Errorf("a group in the queue %s got %q, want %q", queue, fmt.Sprint(err), refusal)
	})
}

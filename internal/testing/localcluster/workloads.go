package localcluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"
)

// A workloadController is JobSet's or LeaderWorkerSet's.
type workloadController struct {
	program
	// config is the directory in the module that has the CRDs and the webhooks.
	goModule, config, configVersion string
	// podLabel is on the pods that its webhooks are for.
	podLabel string
	// probe is an object that its webhooks accept.
	probe string
	// settings are added to its configuration.
	settings string
}

const probeTemplate = "{spec: {containers: [{name: a, image: a}]}}"

var workloadControllers = map[string]workloadController{
	"JobSet": {
		jobSetController, "sigs.k8s.io/jobset", "config/components", "config.jobset.x-k8s.io/v1alpha1", "jobset.sigs.k8s.io/jobset-name",
		"{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, spec: {replicatedJobs: [{name: a, template: {spec: {template: " + probeTemplate + "}}}]}}", "",
	},
	"LeaderWorkerSet": {
		leaderWorkerSetController, "sigs.k8s.io/lws", "config", "config.lws.x-k8s.io/v1alpha1", "leaderworkerset.sigs.k8s.io/name",
		"{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, spec: {leaderWorkerTemplate: {workerTemplate: " + probeTemplate + "}}}", "",
	},
}

// The controllers' defaults would listen on every address.
const workloadControllerConfig = `apiVersion: %s
kind: Configuration
webhook: {host: %s, port: %d, certDir: %q}
metrics: {bindAddress: "0"}
health: {healthProbeBindAddress: "0"}
leaderElection: {leaderElect: false}
%s
`

// startWorkloadController installs the CRDs and webhooks from the controller's own module.
func (c *Cluster) startWorkloadController(ctx context.Context, w workloadController) error {
	path, err := c.builder.build(ctx, w.program)
	if err != nil {
		return err
	}
	// Not "go list": a cached program does not mean that its module is there.
	module := filepath.Join(c.builder.root, "e2e", "tools", w.module)
	if _, err := goCommand(ctx, module, nil, "mod", "download", w.goModule); err != nil {
		return err
	}
	dir, err := goCommand(ctx, module, nil, "list", "-m", "-f", "{{.Dir}}", w.goModule)
	if err != nil {
		return err
	}
	w.settings = "internalCertManagement: {enable: false}\n"
	if provider := c.options.LeaderWorkerSetProvider; provider != "" && w.program == leaderWorkerSetController {
		w.settings += "gangSchedulingManagement: {schedulerProvider: " + provider + "}"
	}
	dir = filepath.Join(dir, w.config)
	if _, err := c.installCRDsIn(dir); err != nil {
		return err
	}
	return c.runWorkloadController(ctx, w, path, dir)
}

// installCRDsIn takes a directory in Kubebuilder's layout, as runWorkloadController does.
func (c *Cluster) installCRDsIn(dir string) ([]*apiextensionsv1.CustomResourceDefinition, error) {
	return envtest.InstallCRDs(c.Config, envtest.CRDInstallOptions{Paths: []string{filepath.Join(dir, "crd", "bases")}, ErrorIfPathMissing: true, MaxTime: time.Minute})
}

func (c *Cluster) runWorkloadController(ctx context.Context, w workloadController, path, dir string, args ...string) error {
	webhooks := envtest.WebhookInstallOptions{Paths: []string{filepath.Join(dir, "webhook", "manifests.yaml")}}
	server, err := c.registerWebhooks(ctx, webhooks, "-"+w.name, func(name string, objects **metav1.LabelSelector) {
		if strings.Contains(name, "pod.") { // as their releases' patches do
			*objects = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: w.podLabel, Operator: metav1.LabelSelectorOpExists}}}
		}
	})
	if err != nil {
		return err
	}
	config := filepath.Join(c.supervisor.dir, w.name+".yaml")
	if err := os.WriteFile(config, fmt.Appendf(nil, workloadControllerConfig, w.configVersion, server.Host, server.Port, server.CertDir, w.settings), 0o600); err != nil {
		return err
	}
	if _, err := c.Run(w.name, path, append(args, "--config="+config, "--zap-devel=false")...); err != nil {
		return err
	}
	return c.await(ctx, w.name+"'s webhook", func() error {
		probe := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(w.probe), probe); err != nil {
			return err
		}
		probe.SetNamespace("default")
		probe.SetName("probe")
		return c.Client.Create(ctx, probe, client.DryRunAll)
	})
}

package localcluster

import (
	"context"
	"os"
)

const kueueVariable, kueueConfigVariable = "KUEUE_MANAGER", "KUEUE_CONFIG"

// KueueName is for [Cluster.CPUTime].
const KueueName = "kueue"

// MissingKueue says why Kueue cannot be started, or returns "".
func MissingKueue() string {
	if os.Getenv(kueueVariable) == "" || os.Getenv(kueueConfigVariable) == "" {
		return kueueVariable + " must name Kueue's program, and " + kueueConfigVariable + " its directory config/components"
	}
	return ""
}

// StartKueue runs the caller's Kueue for Jobs alone. It is a peer to measure the controller against.
func (c *Cluster) StartKueue(ctx context.Context) error {
	path, err := external(kueueVariable, "")
	if err != nil {
		return err
	}
	crds, err := c.installCRDsIn(os.Getenv(kueueConfigVariable))
	if err != nil {
		return err
	}
	// Unless it manages certificates itself, it wants some in /etc. To do so it needs these, although no version is ever converted.
	manifests := []string{
		"{apiVersion: v1, kind: Namespace, metadata: {name: kueue-system}}",
		"{apiVersion: v1, kind: Secret, metadata: {namespace: kueue-system, name: kueue-webhook-server-cert}}",
	}
	for _, crd := range crds {
		manifests = append(manifests, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: `+crd.Name+`}, spec: {conversion:
    {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: kueue-system, name: none}}}}}}`)
	}
	for _, manifest := range manifests {
		if _, err := c.Apply(ctx, manifest); err != nil {
			return err
		}
	}
	kueue := workloadController{
		program: program{name: KueueName}, configVersion: "config.kueue.x-k8s.io/v1beta2", podLabel: "kueue.x-k8s.io/queue-name",
		probe:    "{apiVersion: batch/v1, kind: Job, spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}",
		settings: "integrations: {frameworks: [batch/job]}\nclientConnection: {qps: 50, burst: 100}",
	}
	// That feature's server would listen on every address.
	return c.runWorkloadController(ctx, kueue, path, os.Getenv(kueueConfigVariable), "--feature-gates=VisibilityOnDemand=false")
}

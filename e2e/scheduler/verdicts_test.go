package scheduler_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/cli/plugin"
	"github.com/gangkit/gangkit/podgroup"
)

// fit returns the plugin's answer for a Job that has not been submitted.
func (d *deployed) fit(spec string) harness.Output {
	manifest, err := d.manifest("batch/v1", "Job", spec).MarshalJSON()
	harness.Must(d.t, err)
	return d.plugin().Run("fit -f - --backend "+d.scheduler.Backend, string(manifest))
}

func TestGangOfDevicesThatNoNodeAdvertisesMayFit(t *testing.T) {
	d := newDeployed(t, "native")
	d.install("replicas=1")
	name := d.owner.Namespace
	harness.Must(t, local.AddNode(t.Context(), name, nil, nil))
	apply(t, `{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: %s},
    spec: {extendedResourceName: %s, selectors: [{cel: {expression: 'device.driver == "%[1]s.example.com"'}}]}}`, name, d.room)
	apply(t, `{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: %s},
    spec: {driver: %[1]s.example.com, nodeName: %[1]s, pool: {name: %[1]s, generation: 1, resourceSliceCount: 1}, devices: [{name: a}, {name: b}]}}`, name)
	const spec = "parallelism: 2, template: POD"
	harness.Must(t, d.fit(spec).Want(plugin.ExitOK, "may fit", string(d.room)+", which nodes can have without saying so"))
	d.submit("batch/v1", "Job", spec)
	d.runs(2, 1)
}

func TestGangWhoseEveryPodAQuotaRefusesCanNeverFit(t *testing.T) {
	d := newDeployed(t, "native")
	d.addRoom(1)
	apply(t, "{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: %s, name: team}, spec: {hard: {limits.cpu: 9}}}", d.owner.Namespace)
	harness.Must(t, d.fit("template: POD").Want(plugin.ExitNever, "states no limits.cpu"))
	harness.Eventually(t, func() error {
		_, err := local.Apply(t.Context(), fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {namespace: %s, name: p}, spec: {containers: [{name: a, image: a}]}}", d.owner.Namespace))
		if err == nil { // the quota has no status yet
			harness.Must(t, admin.DeleteAllOf(t.Context(), &corev1.Pod{}, client.InNamespace(d.owner.Namespace)))
		}
		return harness.Unless(strings.Contains(fmt.Sprint(err), "must specify limits.cpu"), "a pod gave %v", err)
	})
}

func TestWhyHasNumbersForAGangWithoutPods(t *testing.T) {
	d := newDeployed(t, "volcano")
	d.gang.Roles[0].Replicas = 7
	d.addRoom(4)
	d.awaitWaiting(podgroup.ReasonOverCapacity, 0)
	harness.Must(t, d.plugin().Run("why configmap/"+d.owner.Name, "").Want(plugin.ExitOK, "can never fit", fmt.Sprintf("needs 7 %s", d.room), "have 4 in all"))
}

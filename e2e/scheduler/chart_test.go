package scheduler_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/cli/plugin"
	"github.com/gangkit/gangkit/internal/controller"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/podgroup"
)

// answers waits until a replica has a text at a path.
func (d *deployed) answers(replica int, port, path, text string) {
	d.t.Helper()
	harness.Eventually(d.t, func() error {
		body, err := d.release.Get(d.t.Context(), replica, port, path)
		return errors.Join(err, harness.Unless(strings.Contains(body, text), "%s lacks %q", path, text))
	})
}

func TestChartIsProbedScrapedAndUpgraded(t *testing.T) {
	d := newDeployed(t, "native")
	d.install()
	container := d.release.Container()
	for replica := range 2 {
		for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe} {
			d.answers(replica, probe.HTTPGet.Port.StrVal, probe.HTTPGet.Path, "ok")
		}
		d.answers(replica, "metrics", "/metrics", "controller_runtime_webhook_requests_total")
	}
	d.addRoom(2)
	d.submit("apps/v1", "StatefulSet", statefulSetOf(2))
	pods := d.runs(2, 1)
	harness.Must(t, d.release.Kill(1))
	d.answers(0, "metrics", "/metrics", "gangkit_")

	if err := d.release.Upgrade(t.Context(), "backend=kai"); err == nil || !strings.Contains(err.Error(), "uninstall it first") {
		t.Errorf("a change of the backend gave %v", err)
	}
	harness.Must(t, d.release.Upgrade(t.Context(), "strict=true"))
	harness.Must(t, admin.Delete(t.Context(), &pods[0]))
	d.replaced(pods[:1])
	d.runs(2, 1)
	d.stillRun(pods[1:])
}

func TestControllerRenewsItsCertificate(t *testing.T) {
	d := newDeployed(t, "native")
	d.install("replicas=1")
	secret := &corev1.Secret{}
	key := client.ObjectKey{Namespace: d.release.Name, Name: d.release.Name}
	harness.Must(t, admin.Get(t.Context(), key, secret))
	old := secret.Data["ca.crt"]
	secret.Data = nil
	harness.Must(t, admin.Update(t.Context(), secret))
	harness.Eventually(t, func() error {
		harness.Must(t, admin.Get(t.Context(), key, secret))
		return harness.Unless(len(secret.Data) > 0 && !bytes.Equal(old, secret.Data["ca.crt"]), "there is no new certificate")
	})
	harness.Must(t, d.release.MountSecret(t.Context()))
	harness.Eventually(t, func() error {
		hooks := &admissionregistrationv1.MutatingWebhookConfiguration{}
		harness.Must(t, admin.Get(t.Context(), client.ObjectKey{Name: d.release.Name}, hooks))
		isTrusted := bytes.Equal(hooks.Webhooks[0].ClientConfig.CABundle, secret.Data["ca.crt"])
		return errors.Join(harness.Unless(isTrusted, "the webhooks trust another authority"), d.release.Probe(t.Context(), d.owner.Namespace))
	})
}

func TestViewerRoleIsEnoughForThePlugin(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		user, err := local.AddUser(d.owner.Namespace)
		harness.Must(d.t, err)
		apply(d.t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %s},
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %s-viewer}, subjects: [{kind: User, name: %[1]s}]}`, d.owner.Namespace, d.release.Name)
		d.addRoom(1)
		d.submit(jobSets, "JobSet", jobSetOf(2))
		d.waits(0, 1)
		output := harness.PluginFor(d.t, user, d.owner.Namespace).Run("why jobset/"+d.object.GetName(), "")
		harness.Must(d.t, output.Want(plugin.ExitOK, "can never fit"))
		for line := range strings.Lines(output.Err) {
			if !strings.Contains(line, "the pod groups of") || strings.Contains(line, d.scheduler.Backend) { // this cluster has all the schedulers
				d.t.Errorf("got %s", line)
			}
		}
	})
}

func TestRolloutGivesFewEvents(t *testing.T) {
	onEachScheduler(t, func(d *deployed) {
		d.addRoom(10)
		d.submit("apps/v1", "StatefulSet", statefulSetOf(10))
		old := d.runs(10, 1)
		d.patch(`{"spec":{"template":{"metadata":{"labels":{"version":"2"}}}}}`)
		d.replaced(old)
		d.runs(10, 1)
		var events eventsv1.EventList
		harness.Must(d.t, admin.List(d.t.Context(), &events, client.InNamespace(d.owner.Namespace)))
		var notes []string
		for _, event := range events.Items {
			if strings.HasPrefix(event.ReportingController, "gangkit") {
				notes = append(notes, event.Note)
			}
		}
		if len(notes) == 0 || len(notes) > 4 {
			d.t.Errorf("got %q", notes)
		}
	})
}

func TestStatefulSetIsRefusedAnotherQueue(t *testing.T) {
	d := onVolcano(t)
	harness.Must(t, local.SetVolcanoQueue(t.Context(), d.owner.Namespace, "Open"))
	d.submit("apps/v1", "StatefulSet", statefulSetOf(2))
	d.waits(0, 1)
	move := fmt.Sprintf(`{"metadata":{"annotations":{"scheduling.volcano.sh/queue-name":%q}}}`, d.owner.Namespace)
	if err := admin.Patch(t.Context(), d.object, client.RawPatch(types.MergePatchType, []byte(move))); err == nil || !strings.Contains(err.Error(), "to zero first") {
		t.Fatalf("the edit gave %v", err)
	}
	d.patch(`{"spec":{"replicas":0}}`)
	d.awaitNoGroup()
	d.patch(move)
	d.patch(`{"spec":{"replicas":2}}`)
	d.waits(0, 1)
	if got := d.storedSpec().Queue; got != d.owner.Namespace {
		t.Errorf("the group is in the queue %q", got)
	}
}

func TestGangThatOutgrowsItsQueueIsToldSo(t *testing.T) {
	d := onVolcano(t)
	d.leaderRunsAlone = true // the old pods run while the new ones wait
	apply(t, "{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: %s}, spec: {weight: 1, capability: {%s: 4}}}", d.owner.Namespace, d.room)
	harness.Must(t, local.SetVolcanoQueueState(t.Context(), d.owner.Namespace, "Open"))
	d.addRoom(8)
	set := d.manifest("apps/v1", "StatefulSet", statefulSetOf(2))
	set.SetAnnotations(map[string]string{"scheduling.volcano.sh/queue-name": d.owner.Namespace})
	d.create(set)
	d.runs(2, 1)
	d.patch(`{"spec":{"replicas":6}}`)
	d.waits(2, 1)
	d.says("Waiting for", "queue", "2 of 6 pods bound")
}

func TestSchedulerAcknowledgesARaisedMinimum(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"volcano", "kai"} {
		t.Run(name, func(t *testing.T) {
			needLocal(t, name)
			j := newJob(t, name, 2)
			j.addNode("node", nil, 4)
			j.awaitBound(2)
			grown := time.Now().Truncate(time.Second)
			j.gang.Roles[0].Replicas = 4
			j.gang.Roles[0].Template.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: keys.Gang}}
			j.reconcile()
			state, err := j.gangs.Reconcile(t.Context(), j.owner, j.gang, podgroup.PodsOf(harness.Pods(t, admin, j.owner.Namespace), "role"))
			harness.Must(t, err)
			connection, _ := harness.Connect(t, restConfig, j.owner.Namespace)
			backend := harness.Backend(t, connection, name)
			harness.Eventually(t, func() error {
				_, listErr := backend.List(t.Context(), podgroup.ListRequest{Namespace: j.owner.Namespace})
				isSeen, err := backend.(podgroup.Acknowledger).Acknowledged(t.Context(), state.Group, grown)
				return errors.Join(listErr, err, harness.Unless(isSeen, "the scheduler has given no sign"))
			})
			state.Group.Spec.MinMember = 5
			state.Group.Spec.Roles[0].MinMember = 5
			if isSeen, err := backend.(podgroup.Acknowledger).Acknowledged(t.Context(), state.Group, grown); isSeen || err != nil {
				t.Errorf("a minimum that was never stored gave %t and %v", isSeen, err)
			}
		})
	}
}

func TestKAITopologyNeedsNoOption(t *testing.T) {
	d := newDeployed(t, "kai")
	d.install("replicas=1")
	apply(t, kaiTopology)
	r := &racks{job: d.job, backend: "kai", rackOf: map[string]string{}, zone: "only"}
	r.add("x", 2)
	r.add("y", 2)
	set := d.manifest("apps/v1", "StatefulSet", statefulSetOf(3))
	set.SetAnnotations(map[string]string{"kai.scheduler/topology": harness.KAITopology, "kai.scheduler/topology-required-placement": rackLabel})
	d.create(set)
	d.waits(0, 1)
	r.add("y", 3)
	r.wantOneRack(d.runs(3, 1))
}

func TestControllerStandsAsideForLeaderWorkerSetsOwnGangs(t *testing.T) {
	needLocal(t, "volcano")
	cluster := harness.StartCluster(t, localcluster.Options{
		Backends: []string{"volcano"}, Schedulers: []string{"volcano"}, Workloads: []string{"LeaderWorkerSet"}, LeaderWorkerSetProvider: "volcano",
	})
	harness.Must(t, cluster.AddNode(t.Context(), "node", nil, nil))
	_, err := cluster.InstallController(t.Context(), "volcano", "", "replicas=1")
	harness.Must(t, err)
	set, err := cluster.Apply(t.Context(), `{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet,
    metadata: {namespace: default, name: w, labels: {gangkit.github.io/gang: "true"}}, spec: {leaderWorkerTemplate: {size: 3,
    workerTemplate: {spec: {schedulerName: volcano, containers: [{name: a, image: a, resources: {requests: {cpu: 1}}}]}}}}}`)
	harness.Must(t, err)
	harness.Eventually(t, func() error {
		time.Sleep(300 * time.Millisecond)
		harness.Must(t, cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(set), set))
		condition := fmt.Sprint(controller.Condition(set))
		bound := len(harness.Bound(harness.Pods(t, cluster.Client, "default")))
		return harness.Unless(bound == 3 && strings.Contains(condition, "another gang mechanism"), "%d pods are bound, and the condition is %s", bound, condition)
	})
}

func TestWorkloadOutlivesAChangeOfBackend(t *testing.T) {
	d := newDeployed(t, "scheduler-plugins")
	d.install("replicas=1")
	d.addRoom(2)
	d.submit("apps/v1", "StatefulSet", statefulSetOf(2))
	old := d.runs(2, 1)
	harness.Must(t, d.release.Uninstall(t.Context()))
	d.scheduler = harness.SchedulerOf("native")
	d.install("replicas=1")
	d.says("StandingAside", "the backend has changed")
	d.stillRun(old)
	d.patch(`{"spec":{"template":{"metadata":{"labels":{"version":"2"}}}}}`)
	d.replaced(old)
	d.runs(2, 1)
}

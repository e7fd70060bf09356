package scheduler_test

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/annotation"
	"github.com/gangkit/gangkit/internal/cli/plugin"
	"github.com/gangkit/gangkit/internal/controller"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

// Only Volcano reserves.

// neighbour is another tenant's job of one pod, which needs the same room.
func (j *job) neighbour() *job {
	other := newJob(j.t, "volcano", 1)
	other.gang.Roles[0] = harness.Role("worker", 1, j.room)
	return other
}

// These run apart from the other tests, since each must look at a reservation within its minute.
func TestIdleReservationEnds(t *testing.T) {
	t.Run("refused pods", testRefusedPods)
	t.Run("orphaned group", testOrphanedGroup)
}

func testRefusedPods(t *testing.T) {
	d := onVolcano(t)
	d.addRoom(4)
	d.setQuota(0)
	refused := d.manifest("batch/v1", "Job", "parallelism: 4, template: POD")
	refused.SetAnnotations(map[string]string{annotation.RecoveryTimeout: "0s"})
	d.create(refused)
	d.says(string(podgroup.ReasonStalled), "it holds a reservation")

	other := d.neighbour()
	other.awaitWaiting(podgroup.ReasonOverCapacity, 0)
	why := harness.PluginFor(t, restConfig, other.owner.Namespace).Run("why pg/"+other.owner.Name, "")
	harness.Must(t, why.Want(plugin.ExitOK, "Job/"+refused.GetName()+" "+d.owner.Namespace+" "+string(d.room)+" 0 4 for"))
	other.awaitBound(1)

	d.addRoom(1)
	d.setQuota(4)
	d.runs(4, 1)
}

func testOrphanedGroup(t *testing.T) {
	d := onVolcano(t)
	d.addRoom(4)
	orphan := client.PropagationPolicy(metav1.DeletePropagationOrphan)
	d.submit("batch/v1", "Job", "parallelism: 2, template: POD")
	kept := d.runs(2, 1)
	harness.Must(t, admin.Delete(t.Context(), d.object, orphan))
	d.submitNamed("gone", "batch/v1", "Job", "parallelism: 2, template: POD")
	d.runs(4, 2)
	harness.Must(t, admin.Delete(t.Context(), d.object, orphan))
	d.end(corev1.PodFailed, d.awaitRunningOf("gone", 2)...)

	other := d.neighbour()
	harness.Eventually(t, func() error { // Volcano admits the group again once its pods have gone
		return errors.Join(admin.DeleteAllOf(t.Context(), &corev1.Pod{}, client.InNamespace(d.owner.Namespace), client.MatchingLabels{"job-name": "gone"}),
			harness.Unless(len(harness.Pods(t, admin, d.owner.Namespace)) == 2, "its pods are left"))
	})
	time.Sleep(3 * time.Second)
	other.awaitWaiting(podgroup.ReasonOverCapacity, 0)
	other.awaitBound(1)
	harness.Eventually(t, func() error {
		time.Sleep(time.Second)
		groups := d.groups()
		return harness.Unless(len(groups) == 1 && groups[0] == d.groupOf(kept[0]), "the groups are %v", groups)
	})
	d.stillRun(kept)
}

func TestWorkloadThatRunsElsewhereGetsNoGroup(t *testing.T) {
	d := onVolcano(t)
	d.addRoom(2)
	const managedBy = "managedBy: kueue.x-k8s.io/multikueue, "
	job := d.submitNamed("job", "batch/v1", "Job", managedBy+"parallelism: 2, template: POD")
	set := d.submitNamed("set", jobSets, "JobSet", managedBy+"replicatedJobs: [{name: a, template: {spec: {template: POD}}}]")
	d.submitNamed("local", "batch/v1", "Job", "managedBy: kubernetes.io/job-controller, parallelism: 2, template: POD")
	d.runs(2, 1)
	harness.Must(t, errors.Join(admin.Get(t.Context(), client.ObjectKeyFromObject(job), job), admin.Get(t.Context(), client.ObjectKeyFromObject(set), set)))
	if controller.Condition(job) != nil || controller.Condition(set) != nil {
		t.Errorf("another controller's status has been written: %v and %v", job, set)
	}
}

func TestFinishedJobReservesOnlyWhatRuns(t *testing.T) {
	needLocal(t, "volcano")
	j := newJob(t, "volcano", 1)
	j.addNode("node", nil, 4)
	j.gang.MinResources = testjob.Amounts(string(j.room), "4")
	j.awaitBound(1)
	other := j.neighbour()
	other.awaitWaiting(podgroup.ReasonOverCapacity, 0)
	j.gang.Finished = true
	j.reconcile()
	other.awaitBound(1)
}

func TestGroupInAParentQueueStopsNoOtherTenant(t *testing.T) {
	needLocal(t, "volcano")
	own := harness.StartCluster(t, localcluster.Options{Backends: []string{"volcano"}, Schedulers: []string{"volcano"}, JobCRDs: true, HierarchicalQueues: true})
	harness.Must(t, own.AddNode(t.Context(), "node", nil, nil))
	addQueues(t, own, "volcano")
	harness.RunExampleOperator(t, own.Config, "volcano", "")
	culprit, err := own.Apply(t.Context(), harness.JobManifest(harness.Namespace(t, own.Client), "culprit", "{cpu: 1}", "{queue: parent}"))
	harness.Must(t, err)
	harness.AwaitReason(t, own.Client, culprit, podgroup.ReasonAwaitingAdmission)
	victim, err := own.Apply(t.Context(), harness.JobManifest(harness.Namespace(t, own.Client), "victim", "{cpu: 1}", "{}"))
	harness.Must(t, err)
	harness.AwaitReason(t, own.Client, victim, podgroup.ReasonScheduled)
	t.Log(harness.AwaitReason(t, own.Client, culprit, podgroup.ReasonQueueClosed).Message)
}

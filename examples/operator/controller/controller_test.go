package controller_test

import (
	"errors"
	"maps"
	"os"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	fakeclient "sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	"github.com/gangkit/gangkit/examples/operator/controller"
	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/yunikorn"
)

// A fixture is the operator and one job, with no server: the model for an operator's unit test.
type fixture struct {
	*testing.T
	scheduler  *fake.Backend
	reconciler *controller.Reconciler
	job        *unstructured.Unstructured
	key        types.NamespacedName
}

func newFixture(t *testing.T, manifest string) *fixture {
	f := &fixture{T: t, scheduler: fake.New(fake.Options{}), job: &unstructured.Unstructured{}}
	content, err := os.ReadFile("../../jobs/" + manifest)
	f.must(errors.Join(err, yaml.Unmarshal(content, f.job)))
	f.job.SetNamespace("ml")
	f.job.SetUID("job-uid") // the fake client assigns none
	f.key = client.ObjectKeyFromObject(f.job)

	gangs, err := podgroup.NewManager(f.scheduler, podgroup.Options{})
	f.must(err)
	api := fakeclient.NewClientBuilder().WithObjects(f.job).WithStatusSubresource(f.job).
		WithIndex(&corev1.Pod{}, controller.OwnerIndex, controller.OwnerUID).Build()
	f.reconciler = &controller.Reconciler{Kind: f.job.GroupVersionKind(), Cache: api, Client: api, Recorder: &events.FakeRecorder{}, Gangs: gangs}
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// reconcile runs one pass, and checks the job's reason and number of pods after it.
func (f *fixture) reconcile(reason podgroup.Reason, pods int) error {
	f.Helper()
	_, err := f.reconciler.Reconcile(f.Context(), ctrl.Request{NamespacedName: f.key})
	f.must(f.reconciler.Client.Get(f.Context(), f.key, f.job))
	condition := meta.FindStatusCondition(controller.Conditions(f.job), podgroup.ConditionType)
	if condition == nil || condition.Reason != string(reason) || len(f.pods()) != pods {
		f.Fatalf("got %+v and %d pods, want %s and %d (%v)", condition, len(f.pods()), reason, pods, err)
	}
	return err
}

func (f *fixture) pods() []corev1.Pod {
	var pods corev1.PodList
	f.must(f.reconciler.Client.List(f.Context(), &pods))
	return pods.Items
}

func (f *fixture) bindPods() {
	for _, pod := range f.pods() {
		pod.Spec.NodeName = "node"
		f.must(f.reconciler.Client.Update(f.Context(), &pod))
	}
}

func (f *fixture) setStatus(pod corev1.Pod, status corev1.PodStatus) {
	pod.Status = status
	f.must(f.reconciler.Client.Status().Update(f.Context(), &pod))
}

func (f *fixture) editSpec(patch string) {
	f.Helper()
	f.must(f.reconciler.Client.Patch(f.Context(), f.job, client.RawPatch(types.MergePatchType, []byte(`{"spec":`+patch+`}`))))
	f.job.SetGeneration(f.job.GetGeneration() + 1) // the fake client does not
	f.must(f.reconciler.Client.Update(f.Context(), f.job))
}

func TestPodsWaitForAdmissionAndTheGroupGoesWithTheJob(t *testing.T) {
	f := newFixture(t, "pytorch.yaml")
	f.must(f.reconcile(podgroup.ReasonAwaitingAdmission, 0))
	f.must(f.scheduler.Refuse(f.key, podgroup.ReasonOverCapacity, "no GPUs"))
	f.must(f.reconcile(podgroup.ReasonOverCapacity, 0))

	var woken []types.NamespacedName
	f.must(f.reconciler.Gangs.WatchOwners(t.Context(), f.job, func(job types.NamespacedName) { woken = append(woken, job) }))
	f.must(f.scheduler.Admit(f.key))
	if len(woken) != 1 || woken[0] != f.key {
		t.Errorf("the admission woke %v", woken)
	}
	f.must(f.reconcile(podgroup.ReasonAwaitingPods, 3))
	master := f.pods()[0]
	if master.Annotations[fake.GroupAnnotation] != "train" || master.Annotations[fake.RoleAnnotation] != "master" {
		t.Errorf("got the annotations %v", master.Annotations)
	}

	f.bindPods()
	f.must(f.reconcile(podgroup.ReasonScheduled, 3))

	f.setStatus(f.pods()[0], corev1.PodStatus{Phase: corev1.PodSucceeded})
	f.must(f.reconcile(podgroup.ReasonScheduled, 3)) // marks the job as done
	f.must(f.reconcile(podgroup.ReasonFinished, 1))  // deletes the workers
	if writes := f.scheduler.Writes(); len(writes) != 2 {
		t.Errorf("got %v while pods remained, want the create, and the end of the reservation", writes)
	}
	for range 100 {
		f.must(f.reconcile(podgroup.ReasonFinished, 1))
	}
	if writes := f.scheduler.Writes(); len(writes) != 3 || writes[2].Verb != fake.VerbDelete {
		t.Errorf("got %v, want one delete more", writes)
	}
}

func TestFailedCreateHoldsThePodsAndIsRetried(t *testing.T) {
	f := newFixture(t, "pytorch.yaml")
	outage := errors.New("outage")
	f.scheduler.Inject(fake.Fault{Verb: fake.VerbCreate, Err: outage})
	if err := f.reconcile(podgroup.ReasonRequestFailed, 0); !errors.Is(err, outage) {
		t.Errorf("got %v, which would not be retried", err)
	}
	f.must(f.reconcile(podgroup.ReasonAwaitingAdmission, 0))
}

func TestLateLauncherWaitsForReadyWorkers(t *testing.T) {
	f := newFixture(t, "mpi-late-launcher.yaml")
	f.must(f.reconcile(podgroup.ReasonAwaitingAdmission, 0))
	f.must(f.scheduler.Admit(f.key))
	f.must(f.reconcile(podgroup.ReasonAwaitingPods, 2))
	f.bindPods()
	for i, worker := range f.pods() {
		f.setStatus(worker, corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}})
		f.must(f.reconcile(podgroup.ReasonScheduled, 2+i))
	}
}

func TestInvalidJobStillScalesDown(t *testing.T) {
	f := newFixture(t, "pytorch.yaml")
	f.must(f.reconcile(podgroup.ReasonAwaitingAdmission, 0))
	f.must(f.scheduler.Admit(f.key))
	f.must(f.reconcile(podgroup.ReasonAwaitingPods, 3))

	f.editSpec(`{"pytorchReplicaSpecs":{"Worker":{"replicas":-1}}}`)
	f.must(f.reconcile(podgroup.ReasonInvalid, 3))
	f.editSpec(`{"pytorchReplicaSpecs":{"Worker":{"replicas":1}},"runPolicy":{"schedulingPolicy":{"minAvailable":3}}}`)
	f.must(f.reconcile(podgroup.ReasonInvalid, 2))
}

func TestOnlyAResumedJobIsANewYuniKornApplication(t *testing.T) {
	f := newFixture(t, "pytorch.yaml")
	backend, err := yunikorn.New(nil, yunikorn.Options{})
	f.must(err)
	f.reconciler.Gangs, err = podgroup.NewManager(backend, podgroup.Options{})
	f.must(err)
	applications := map[string]int{}
	tally := func() {
		for _, pod := range f.pods() {
			applications[pod.Labels["yunikorn.apache.org/app-id"]]++
		}
	}

	f.must(f.reconcile(podgroup.ReasonAwaitingPods, 3))
	f.editSpec(`{"pytorchReplicaSpecs":{"Worker":{"replicas":3}}}`)
	f.must(f.reconcile(podgroup.ReasonAwaitingPods, 4))
	tally()
	f.editSpec(`{"runPolicy":{"suspend":true}}`)
	f.must(f.reconcile(podgroup.ReasonSuspended, 0))
	f.editSpec(`{"runPolicy":{"suspend":false}}`)
	f.must(f.reconcile(podgroup.ReasonAwaitingPods, 4))
	tally()
	if want := map[string]int{"job-uid-0": 4, "job-uid-3": 4}; !maps.Equal(applications, want) {
		t.Errorf("got %v, want %v", applications, want)
	}
}

func TestStalledJobGivesWayAndStartsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "pytorch.yaml")
		f.reconciler.Recovery = podgroup.RecoveryAfter(time.Minute)
		f.must(f.reconcile(podgroup.ReasonAwaitingAdmission, 0))
		f.must(f.scheduler.Admit(f.key))
		f.must(f.reconcile(podgroup.ReasonAwaitingPods, 3))
		f.bindPods()
		f.must(f.reconcile(podgroup.ReasonScheduled, 3))

		f.must(f.reconciler.Client.Delete(f.Context(), &f.pods()[2]))
		f.must(f.reconcile(podgroup.ReasonAwaitingPods, 3))
		f.must(f.reconcile(podgroup.ReasonAdmitted, 3))
		time.Sleep(time.Minute)
		f.must(f.reconcile(podgroup.ReasonGivingWay, 0))
		f.must(f.reconcile(podgroup.ReasonBackingOff, 0))
		time.Sleep(time.Minute)
		f.must(f.reconcile(podgroup.ReasonAwaitingAdmission, 0))
	})
}

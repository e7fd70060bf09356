package workload_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	clientfake "sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/workload"
)

// A stored workload is marked, and has its groups on the fake.
type stored struct {
	*testing.T
	object  *unstructured.Unstructured
	backend *fake.Backend
	gangs   *podgroup.Manager
}

func store(t *testing.T, kind, spec string) stored {
	s := stored{T: t, object: parse(t, kind, spec), backend: fake.New(fake.Options{})}
	var err error
	s.gangs, err = podgroup.NewManager(s.backend, podgroup.Options{})
	must(t, err)
	_, err = read(t, s.object).Decorate(t.Context(), s.gangs)
	must(t, err)
	return s
}

func (s stored) wantMinimums(children workload.Children, want ...int32) []*podgroup.PodGroup {
	s.Helper()
	_, err := read(s.T, s.object).Reconcile(s.Context(), s.gangs, children)
	must(s.T, err)
	groups, err := s.backend.List(s.Context(), podgroup.ListRequest{})
	must(s.T, err)
	var got []int32
	for _, group := range groups {
		got = append(got, group.Spec.MinMember)
	}
	if !slices.Equal(got, want) {
		s.Fatalf("got groups with the minimums %v, want %v", got, want)
	}
	return groups
}

func controlledBy(apiVersion, kind, name string, uid types.UID) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: name, UID: uid, Controller: new(true)}}
}

// podsOf returns bound pods of the controller that meta names, with the indexes from 0 on.
func podsOf(meta metav1.ObjectMeta, phases ...corev1.PodPhase) (pods []corev1.Pod) {
	for i, phase := range phases {
		meta.Annotations = map[string]string{batchv1.JobCompletionIndexAnnotation: fmt.Sprint(i)}
		pods = append(pods, corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{NodeName: "node"}, Status: corev1.PodStatus{Phase: phase}})
	}
	return pods
}

// child returns one of the Jobs of the replicated job b, and the metadata of its pods.
func child(index int, spec batchv1.JobSpec, status batchv1.JobStatus) (batchv1.Job, metav1.ObjectMeta) {
	name := fmt.Sprintf("w-b-%d", index)
	labels := map[string]string{"jobset.sigs.k8s.io/replicatedjob-name": "b", "jobset.sigs.k8s.io/job-index": fmt.Sprint(index)}
	job := batchv1.Job{Spec: spec, Status: status}
	job.ObjectMeta = metav1.ObjectMeta{UID: types.UID(name), Labels: labels, OwnerReferences: controlledBy("jobset.x-k8s.io/v1alpha2", "JobSet", "w", "uid")}
	return job, metav1.ObjectMeta{Labels: labels, OwnerReferences: controlledBy("batch/v1", "Job", name, job.UID)}
}

const succeeded = corev1.PodSucceeded

var (
	specOfB  = batchv1.JobSpec{Parallelism: new(int32(2)), Completions: new(int32(3)), CompletionMode: new(batchv1.IndexedCompletion)}
	complete = batchv1.JobStatus{Conditions: []batchv1.JobCondition{{Type: batchv1.JobComplete, Status: corev1.ConditionTrue}}}
)

func (s stored) setStatus(status string) {
	s.Helper()
	var content map[string]any
	must(s.T, utilyaml.Unmarshal([]byte(status), &content))
	s.object.Object["status"] = content
}

func TestJobCountsAsItsControllerDoes(t *testing.T) {
	meta := metav1.ObjectMeta{OwnerReferences: controlledBy("batch/v1", "Job", "w", "uid")}
	deleted := metav1.ObjectMeta{OwnerReferences: meta.OwnerReferences, DeletionTimestamp: new(metav1.Now())}
	const indexed, started = "completionMode: Indexed, ", `startTime: "2027-01-01T00:00:00Z", `
	for name, c := range map[string]struct {
		spec, status string
		pods         []corev1.Pod
		want         int32
	}{
		"its status lags":                        {"parallelism: 3, completions: 4", "", podsOf(meta, succeeded, succeeded), 2},
		"its pods exit well as they are deleted": {"parallelism: 3, completions: 3", "", podsOf(deleted, succeeded, succeeded), 3},
		"its pods are gone":                      {"parallelism: 3, completions: 4", "succeeded: 2", nil, 2},
		"an index has failed for good":           {indexed + "parallelism: 4, completions: 4", started + `completedIndexes: "0", failedIndexes: "2"`, nil, 2},
		"it is scaled below done indexes":        {indexed + "parallelism: 2, completions: 2", started + `succeeded: 2, completedIndexes: "2,3"`, nil, 2},
		"it is scaled up again":                  {indexed + "parallelism: 2, completions: 2", started, podsOf(meta, succeeded, succeeded), 2},
		"a work queue lets its pods drain":       {"parallelism: 4", "succeeded: 1", podsOf(meta, corev1.PodFailed, corev1.PodPending, corev1.PodPending), 2},
	} {
		t.Run(name, func(t *testing.T) {
			s := store(t, "Job", c.spec+", template: POD")
			s.setStatus("{" + c.status + "}")
			s.wantMinimums(workload.Children{Pods: s.inGroup(c.pods)}, c.want)
		})
	}
}

// inGroup makes the pods name the workload's first group.
func (s stored) inGroup(pods []corev1.Pod) []corev1.Pod {
	gangs, err := read(s.T, s.object).Gangs()
	must(s.T, err)
	for i := range pods {
		metav1.SetMetaDataAnnotation(&pods[i].ObjectMeta, fake.GroupAnnotation, gangs[0].Name)
	}
	return pods
}

func TestJobSetCountsTheCompletionsOfEachJob(t *testing.T) {
	s := store(t, "JobSet", twoJobs+"}]")
	_, pods := child(0, specOfB, batchv1.JobStatus{})
	// One of b's Jobs is done, and the other has all three completions to run, two at a time.
	s.wantMinimums(workload.Children{Pods: podsOf(pods, succeeded, succeeded, succeeded)}, 3)
}

func TestJobSetDoesNotWaitForCompletionsWhosePodsAreGone(t *testing.T) {
	s := store(t, "JobSet", twoJobs+"}]")
	job, _ := child(0, specOfB, batchv1.JobStatus{CompletedIndexes: "0", FailedIndexes: new("2")})
	s.wantMinimums(workload.Children{Jobs: []batchv1.Job{job}}, 4)
	s.setStatus("replicatedJobsStatus: [{name: a, succeeded: 1}]") // a has no completions of its own
	s.wantMinimums(workload.Children{Jobs: []batchv1.Job{job}}, 3)
	s.setStatus("restarts: 1")
	s.wantMinimums(workload.Children{Jobs: []batchv1.Job{job}}, 5)
}

func TestJobSetCountsAJobThatSucceededEarlyOnce(t *testing.T) {
	s := store(t, "JobSet", twoJobs+"}]")
	job, pods := child(0, specOfB, complete)
	s.setStatus("replicatedJobsStatus: [{name: b, succeeded: 1}]")
	s.wantMinimums(workload.Children{Jobs: []batchv1.Job{job}, Pods: podsOf(pods, succeeded)}, 3)
}

func TestJobSetStillNeedsTheJobThatHasFailed(t *testing.T) {
	job, _ := child(0, specOfB, batchv1.JobStatus{Conditions: []batchv1.JobCondition{{Type: batchv1.JobFailureTarget, Status: corev1.ConditionTrue}}})
	store(t, "JobSet", twoJobs+"}]").wantMinimums(workload.Children{Jobs: []batchv1.Job{job}}, 5)
}

func TestRoleStaysVariedWhileItsPodsLackTheirTask(t *testing.T) {
	s := store(t, "JobSet", twoJobs+"}]")
	_, meta := child(0, specOfB, complete)
	pods := s.inGroup(podsOf(meta, corev1.PodRunning))
	pods[0].Annotations["scheduling.k8s.io/group-name"] = pods[0].Annotations[fake.GroupAnnotation]
	pods[0].Annotations["gangkit.github.io/workload"] = "JobSet/w"
	var err error
	s.gangs, err = backends.NewManager(t.Context(), fake.NewCluster(clientfake.NewClientBuilder().Build()), "volcano", backends.Options{}, podgroup.Options{})
	must(t, err)
	for _, children := range []workload.Children{{}, {Pods: pods}} {
		_, err = read(t, s.object).Reconcile(t.Context(), s.gangs, children)
		must(t, err)
	}
	state, err := s.gangs.Observe(t.Context(), types.NamespacedName{Namespace: "ml", Name: pods[0].Annotations[fake.GroupAnnotation]})
	if must(t, err); state.Group.Spec.Role("a") == nil || state.Group.Spec.Role("b") != nil {
		t.Errorf("got the roles %+v", state.Group.Spec.Roles)
	}
}

func TestOnlyDescendantsAreMembers(t *testing.T) {
	s := store(t, "JobSet", twoJobs+"}]")
	foreign, ofForeign := child(0, specOfB, complete)
	foreign.OwnerReferences[0].UID = "predecessor"
	_, ofNamesake := child(1, specOfB, complete)
	ofNamesake.OwnerReferences[0].APIVersion = "batch.volcano.sh/v1alpha1"
	debug := metav1.ObjectMeta{Labels: ofForeign.Labels}
	pods := slices.Concat(podsOf(ofForeign, corev1.PodRunning), podsOf(ofNamesake, corev1.PodRunning), podsOf(debug, corev1.PodRunning))
	s.wantMinimums(workload.Children{Jobs: []batchv1.Job{foreign}, Pods: pods}, 5)
	if kind, name := workload.OwnerOf(&metav1.ObjectMeta{OwnerReferences: ofNamesake.OwnerReferences}); kind != "" {
		t.Errorf("a pod of Volcano's own kind is of the %s %s", kind, name)
	}
}

func TestExclusiveJobSetWaitsForTheFollowersOfItsBoundLeaders(t *testing.T) {
	s := store(t, "JobSet", `replicatedJobs: [{name: b, replicas: 2, template: {
		metadata: {annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: rack}}, spec: {parallelism: 4, completions: 4, template: POD}}}]`)
	_, first := child(0, specOfB, complete)
	_, second := child(1, specOfB, complete)
	s.wantMinimums(workload.Children{}, 2)
	s.wantMinimums(workload.Children{Pods: s.inGroup(podsOf(first, corev1.PodRunning))}, 5)
	s.wantMinimums(workload.Children{Pods: s.inGroup(append(podsOf(first, corev1.PodRunning), podsOf(second, corev1.PodRunning)...))}, 8)
	s.wantMinimums(workload.Children{Pods: podsOf(first, succeeded, succeeded, succeeded, succeeded)}, 1)
}

func TestStepAfterAnEmptyOneWaitsForAllEarlierOnes(t *testing.T) {
	s := store(t, "JobSet", `startupPolicy: {startupPolicyOrder: InOrder}, replicatedJobs: [{name: a, template: {spec: {template: POD}}},
		{name: b, replicas: 0, template: {spec: {template: POD}}}, {name: c, replicas: 3, template: {spec: {template: POD}}}]`)
	s.wantMinimums(workload.Children{}, 1)
}

// An earlier release gave each step a gang of its own, and the templates name those for good.
func TestJobSetKeepsTheGroupsThatItsTemplatesName(t *testing.T) {
	s := store(t, "JobSet", twoJobs+", dependsOn: [{name: a, status: Complete}]}]")
	steps := s.object.Object["spec"].(map[string]any)["replicatedJobs"].([]any)
	steps[1].(map[string]any)["dependsOn"] = []any{map[string]any{"name": "a", "status": "Ready"}}
	early, _ := child(0, batchv1.JobSpec{Suspend: new(true)}, batchv1.JobStatus{})
	s.wantMinimums(workload.Children{Jobs: []batchv1.Job{early}}, 1)
	s.setStatus("replicatedJobsStatus: [{name: a, ready: 1}]")
	if groups := s.wantMinimums(workload.Children{}, 1, 4); groups[0].Name != "w-a-jobset-ml-de0757ef9f" || !strings.HasPrefix(groups[1].Name, "w-b-jobset-ml-") {
		t.Errorf("got %s and %s", groups[0].Name, groups[1].Name)
	}
}

// leaderOn returns the first replica's leader.
func (s stored) leaderOn(node string) workload.Children {
	return workload.Children{Pods: s.inGroup([]corev1.Pod{{
		ObjectMeta: metav1.ObjectMeta{
			Name: "w-0", Annotations: map[string]string{"gangkit.github.io/workload": "LeaderWorkerSet/w"},
			Labels: map[string]string{
				"leaderworkerset.sigs.k8s.io/worker-index": "0", "leaderworkerset.sigs.k8s.io/template-revision-hash": "revision", "gangkit.github.io/role": "worker",
			},
			OwnerReferences: controlledBy("apps/v1", "StatefulSet", "w", "leaders"),
		},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{}}},
	}})}
}

func TestWorkersThatFollowTheirLeaderStartTogether(t *testing.T) {
	s := store(t, "LeaderWorkerSet", "startupPolicy: LeaderReady, leaderWorkerTemplate: {size: 4, workerTemplate: POD}")
	s.wantMinimums(s.leaderOn(""), 1)
	children := s.leaderOn("node")
	s.wantMinimums(children, 1)
	children.Pods[0].Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	s.wantMinimums(children, 4)
}

func TestWorkerCountsOnlyWithItsOwnLeader(t *testing.T) {
	s := store(t, "LeaderWorkerSet", "leaderWorkerTemplate: {size: 2, workerTemplate: POD}")
	s.object.SetCreationTimestamp(metav1.Now())
	leader := s.leaderOn("node").Pods[0]
	leader.CreationTimestamp = metav1.NewTime(time.Now().Add(-time.Hour))
	worker := *leader.DeepCopy()
	worker.Name = "w-0-1"
	worker.Labels["leaderworkerset.sigs.k8s.io/worker-index"] = "1"
	worker.Labels["leaderworkerset.sigs.k8s.io/group-index"] = "0"
	worker.OwnerReferences[0].Name = leader.Name
	s.wantMinimums(workload.Children{Pods: []corev1.Pod{worker}})
	state, err := read(t, s.object).Reconcile(t.Context(), s.gangs, workload.Children{Pods: []corev1.Pod{leader, worker}})
	if must(t, err); state.Status.Reason != podgroup.ReasonScheduled {
		t.Errorf("got %+v", state.Status)
	}

	s.object.SetCreationTimestamp(leader.CreationTimestamp)
	leader.CreationTimestamp = metav1.Now()
	leader.Spec.NodeName = ""
	state, err = read(t, s.object).Reconcile(t.Context(), s.gangs, workload.Children{Pods: []corev1.Pod{leader, worker}})
	if must(t, err); !state.HoldGate(&leader) {
		t.Errorf("a new leader may start beside the last one's worker: %+v", state.Status)
	}
}

func TestCopyOfAPodMakesNoReplica(t *testing.T) {
	s := store(t, "LeaderWorkerSet", "leaderWorkerTemplate: {size: 2, workerTemplate: POD}")
	children := s.leaderOn("node")
	children.Pods[0].OwnerReferences = nil
	s.wantMinimums(children)
}

func TestGangStandsAsideForAnotherMechanism(t *testing.T) {
	s := store(t, "LeaderWorkerSet", "leaderWorkerTemplate: {size: 2, workerTemplate: POD}")
	children := s.leaderOn("")
	children.Pods[0].Annotations[fake.GroupAnnotation] = "theirs"
	s.wantMinimums(children)
	state, err := read(t, s.object).Reconcile(t.Context(), s.gangs, children)
	if must(t, err); state.Status.Reason != "StandingAside" || !strings.Contains(state.Status.Message, "Pod w-0") || state.HoldGate(&children.Pods[0]) {
		t.Errorf("got %+v", state.Status)
	}
}

func TestReplicaWaitsForAPodThatHasMissedTheWebhook(t *testing.T) {
	s := store(t, "LeaderWorkerSet", "leaderWorkerTemplate: {size: 2, workerTemplate: POD}")
	children := s.leaderOn("")
	children.Pods[0].Annotations[fake.GroupAnnotation], _, _ = unstructured.NestedString(s.object.Object,
		"spec", "leaderWorkerTemplate", "workerTemplate", "metadata", "annotations", fake.GroupAnnotation)
	state, err := read(t, s.object).Reconcile(t.Context(), s.gangs, children)
	if must(t, err); !state.HoldGate(&children.Pods[0]) {
		t.Errorf("the gang is off: %+v", state.Status)
	}
}

func TestCanaryIsSizedAsOnePod(t *testing.T) {
	s := store(t, "StatefulSet", "replicas: 4, podManagementPolicy: Parallel, updateStrategy: {rollingUpdate: {partition: 3}}, template: POD")
	s.setStatus("updateRevision: new")
	pods := podsOf(metav1.ObjectMeta{OwnerReferences: controlledBy("apps/v1", "StatefulSet", "w", "uid")}, corev1.PodRunning, corev1.PodRunning)
	for i := range pods {
		pods[i].Spec = testjob.Template("cpu", "500m").Spec
	}
	if total := s.wantMinimums(workload.Children{Pods: s.inGroup(pods)}, 4)[0].Spec.MinResources; total.Cpu().String() != "2500m" {
		t.Errorf("got %v, want three old pods and a new one", total)
	}
}

func TestUndecoratedLeaderWorkerSetReleasesItsLastGroup(t *testing.T) {
	s := store(t, "LeaderWorkerSet", "leaderWorkerTemplate: {size: 1, workerTemplate: POD}")
	children := s.leaderOn("node")
	s.wantMinimums(children, 1)
	must(t, read(t, s.object).Undecorate())
	s.wantMinimums(children, 1)
	s.wantMinimums(workload.Children{})
}

func TestWorkloadOwnsItsGroupWhateverTheOperatorsKind(t *testing.T) {
	backend := fake.New(fake.Options{})
	gangs, err := podgroup.NewManager(backend, podgroup.Options{OwnerKind: schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Training"}})
	must(t, err)
	job := &batchv1.Job{ObjectMeta: testjob.New("child").ObjectMeta, Spec: batchv1.JobSpec{Template: *testjob.Template("cpu", "1")}}
	w, err := workload.Read(job)
	must(t, err)
	_, decorateErr := w.Decorate(t.Context(), gangs)
	_, reconcileErr := w.Reconcile(t.Context(), gangs, workload.Children{})
	groups, listErr := backend.List(t.Context(), podgroup.ListRequest{})
	must(t, errors.Join(decorateErr, reconcileErr, listErr))
	if owner := groups[0].OwnerReferences[0]; owner.APIVersion != "batch/v1" || owner.Kind != "Job" {
		t.Errorf("got the owner %+v", owner)
	}
}

func TestRecreatedWorkloadTakesOverItsOrphanedGroup(t *testing.T) {
	s := store(t, "StatefulSet", "template: POD")
	must(t, s.backend.Edit(s.wantMinimums(workload.Children{}, 1)[0].Key(), func(group *podgroup.PodGroup) { group.OwnerReferences = nil }))
	s.object.SetUID("recreated")
	if group := s.wantMinimums(workload.Children{}, 1)[0]; !group.OwnedBy("recreated") {
		t.Errorf("got the owners %v", group.OwnerReferences)
	}
}

func TestWorkloadThatNeverOptedInKeepsOthersGroups(t *testing.T) {
	for _, c := range samples {
		s := store(t, c.kind, c.spec)
		s.object = parse(t, c.kind, c.spec)
		s.object.SetLabels(nil)
		_, err := testjob.Reconcile(t.Context(), s.gangs, s.object, podgroup.Gang{Roles: []podgroup.Role{{Name: "a", Replicas: 7, PodResources: corev1.ResourceList{}}}})
		must(t, err)
		s.wantMinimums(workload.Children{}, 7)
	}
}

func TestRefusalNamesTheWorkloadsField(t *testing.T) {
	s := store(t, "StatefulSet", "template: POD")
	must(t, unstructured.SetNestedField(s.object.Object, int64(2), "spec", "replicas"))
	s.object.SetGeneration(7)
	state, err := read(t, s.object).Reconcile(t.Context(), s.gangs, workload.Children{})
	condition := state.Condition()
	if must(t, err); !errors.Is(state.Refusal, podgroup.ErrInvalid) || !strings.Contains(condition.Message, "spec.podManagementPolicy") || condition.ObservedGeneration != 7 {
		t.Errorf("got %v and %+v", state.Refusal, condition)
	}
	if !(workload.Result{}).DelayPodCreation() {
		t.Error("the zero Result would resume a Job")
	}
}

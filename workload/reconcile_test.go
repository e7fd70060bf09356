package workload_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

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

var firstJobOfB = metav1.ObjectMeta{Labels: map[string]string{"jobset.sigs.k8s.io/replicatedjob-name": "b", "jobset.sigs.k8s.io/job-index": "0"}}

func succeededPods(count int) workload.Children {
	return workload.Children{Pods: slices.Repeat([]corev1.Pod{{ObjectMeta: firstJobOfB, Status: corev1.PodStatus{Phase: corev1.PodSucceeded}}}, count)}
}

func TestJobSetCountsTheCompletionsOfEachJob(t *testing.T) {
	s := store(t, "JobSet", twoJobs+"}]")
	// One of b's Jobs is done, and the other has all three completions to run, two at a time.
	s.wantMinimums(succeededPods(3), 3)
}

func TestJobSetDoesNotWaitForCompletionsWhosePodsAreGone(t *testing.T) {
	s := store(t, "JobSet", twoJobs+"}]")
	job := batchv1.Job{ObjectMeta: firstJobOfB, Status: batchv1.JobStatus{Succeeded: 1, FailedIndexes: new("2")}}
	s.wantMinimums(workload.Children{Jobs: []batchv1.Job{job}}, 4)
	must(t, unstructured.SetNestedField(s.object.Object, int64(1), "status", "restarts"))
	s.wantMinimums(workload.Children{Jobs: []batchv1.Job{job}}, 5)
}

func TestExclusiveJobSetWaitsForOnePodOfEachUnfinishedJob(t *testing.T) {
	s := store(t, "JobSet", `replicatedJobs: [{name: b, replicas: 2, template: {
		metadata: {annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: rack}}, spec: {parallelism: 4, completions: 4, template: POD}}}]`)
	s.wantMinimums(succeededPods(4), 1)
}

func leaderOn(node string) workload.Children {
	return workload.Children{Pods: []corev1.Pod{{
		ObjectMeta: metav1.ObjectMeta{
			Name: "w-0", Annotations: map[string]string{"gangkit.github.io/workload": "LeaderWorkerSet/w"},
			Labels: map[string]string{"leaderworkerset.sigs.k8s.io/worker-index": "0", "gangkit.github.io/role": "worker"},
		},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{}}},
	}}}
}

func TestWorkersThatFollowTheirLeaderStartTogether(t *testing.T) {
	s := store(t, "LeaderWorkerSet", "startupPolicy: LeaderReady, leaderWorkerTemplate: {size: 4, workerTemplate: POD}")
	s.wantMinimums(leaderOn(""), 1)
	s.wantMinimums(leaderOn("node"), 4)
}

func TestUndecoratedLeaderWorkerSetReleasesItsLastGroup(t *testing.T) {
	s := store(t, "LeaderWorkerSet", "leaderWorkerTemplate: {size: 1, workerTemplate: POD}")
	children := leaderOn("node")
	children.Pods[0].Annotations[fake.GroupAnnotation] = s.wantMinimums(children, 1)[0].Name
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

package podgroup_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/podgroup"
)

// A model server needs two of its four replicas. Each replica is three pods in one rack.
func ExampleResult_NewSubgroupPod() {
	gangs, err := podgroup.NewManager(fake.New(fake.Options{}), podgroup.Options{
		TopologyLevels: map[string]string{"rack": "example.com/rack"},
	})
	if err != nil {
		log.Fatal(err)
	}
	service := &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "example.com/v1", Kind: "Service"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "chat", UID: "1234"},
	}
	gang := podgroup.Gang{Roles: []podgroup.Role{{
		Name: "worker", Replicas: 12, MinMember: new(int32(6)), Template: &corev1.PodTemplateSpec{},
		Subgroup:        &podgroup.Subgroup{Size: 3, IndexLabel: "replica", Topology: &podgroup.Topology{Level: "rack", Required: true}},
		SubgroupIndexes: []string{"0", "1", "2", "3"},
	}}}
	state, err := gangs.Reconcile(context.Background(), service, gang, podgroup.PodsOf([]corev1.Pod{}, "role"), podgroup.WithoutDelay())
	if err != nil {
		log.Fatal(err)
	}
	pod, err := state.NewSubgroupPod("worker", "2")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(state.Group.Spec.MinMember, state.Group.Spec.Roles[0].Subgroup.Topology.Level, pod.Labels)
	// Output: 6 example.com/rack map[replica:2 role:worker]
}

// A service has one gang for each replica, and is then scaled down.
func ExampleManager_ReconcileSet() {
	ctx, backend := context.Background(), fake.New(fake.Options{})
	gangs, err := podgroup.NewManager(backend, podgroup.Options{})
	if err != nil {
		log.Fatal(err)
	}
	service := &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "example.com/v1", Kind: "Service"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "chat", UID: "1234"},
	}
	roles := []podgroup.Role{{Name: "worker", Replicas: 4, Template: &corev1.PodTemplateSpec{}}}
	wanted := []podgroup.Gang{{Name: "chat-0", Roles: roles}, {Name: "chat-1", Roles: roles}}

	for _, replicas := range []int{2, 1} {
		set, err := gangs.ReconcileSet(ctx, service, wanted[:replicas], podgroup.PodsOf([]corev1.Pod{}, "role"))
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(len(set.Results), set.Condition().Reason)
	}
	for _, write := range backend.Writes() {
		fmt.Println(write.Verb, write.Key)
	}
	// Output:
	// 2 AwaitingAdmission
	// 1 AwaitingAdmission
	// create ml/chat-0
	// create ml/chat-1
	// delete ml/chat-1
}

// An operator creates a Job with a parallelism of 4 and 6 completions, and sees only its status.
// The first four pods have succeeded, and the last two are ready.
func ExampleCountsOf() {
	backend := fake.New(fake.Options{Features: []podgroup.Feature{podgroup.FeatureStorage, podgroup.FeatureMinResources}})
	gangs, err := podgroup.NewManager(backend, podgroup.Options{
		IgnoredResources: []corev1.ResourceName{"example.com/gpu-memory"}, // no node advertises it
	})
	if err != nil {
		log.Fatal(err)
	}
	job := &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "example.com/v1", Kind: "Job"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "mnist", UID: "1234"},
	}
	gang := podgroup.Gang{Roles: []podgroup.Role{{
		Name: "worker", Replicas: 4, Remaining: new(int32(2)),
		PodResources: corev1.ResourceList{"cpu": resource.MustParse("8"), "example.com/gpu-memory": resource.MustParse("4000")},
	}}}
	pods := podgroup.CountsOf(map[string]podgroup.PodCounts{"worker": {Live: 2, Bound: 2, Succeeded: 4}})
	state, err := gangs.Reconcile(context.Background(), job, gang, pods)
	if err != nil {
		log.Fatal(err)
	}
	spec := state.Group.Spec
	fmt.Println(state.Condition().Reason, spec.MinMember, spec.MinResources.Cpu(), len(spec.MinResources))
	// Output: Scheduled 2 16 1
}

// A restore from a backup has given the job a new UID, and left its PodGroup without an owner.
func ExampleClaimOrphan() {
	ctx, backend := context.Background(), fake.New(fake.Options{})
	gangs, err := podgroup.NewManager(backend, podgroup.Options{})
	if err != nil {
		log.Fatal(err)
	}
	job := &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "example.com/v1", Kind: "Job"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "mnist", UID: "1234"},
	}
	gang := podgroup.Gang{Roles: []podgroup.Role{{Name: "worker", Replicas: 2, Template: &corev1.PodTemplateSpec{}}}}
	reconcile := func(options ...podgroup.EnsureOption) podgroup.Result {
		state, err := gangs.Reconcile(ctx, job, gang, podgroup.PodsOf([]corev1.Pod{}, ""), options...)
		if err != nil {
			log.Fatal(err)
		}
		return state
	}
	if err := backend.Edit(reconcile().Group.Key(), func(group *podgroup.PodGroup) { group.OwnerReferences = nil }); err != nil {
		log.Fatal(err)
	}
	job.UID = "5678"

	fmt.Println(reconcile().Condition().Reason)
	fmt.Println(reconcile(podgroup.ClaimOrphan()).Condition().Reason)
	// Output:
	// NotOwned
	// AwaitingAdmission
}

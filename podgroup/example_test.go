package podgroup_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/schedulerplugins"
)

func Example() {
	ctx, job := context.Background(), testjob.New("mnist")
	backend := fake.New(fake.Options{}) // in an operator: volcano.New(mgr, volcano.Options{})
	gangs, err := podgroup.NewManager(backend, podgroup.Options{})
	if err != nil {
		log.Fatal(err)
	}
	gang := podgroup.Gang{Roles: []podgroup.Role{
		{Name: "master", Replicas: 1, Template: testjob.Template("cpu", "1")},
		{Name: "worker", Replicas: 2, Template: testjob.Template("cpu", "8")},
	}}

	var pods []*corev1.Pod
	reconcile := func() podgroup.Result {
		state, err := gangs.Reconcile(ctx, job, gang, podgroup.PodsOf(pods, "role"))
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(state.Condition().Reason, state.DelayPodCreation(), state.RequeueAfter)
		return state
	}

	if err := backend.Admit(reconcile().Group.Key()); err != nil {
		log.Fatal(err)
	}
	state := reconcile()
	for _, role := range []string{"master", "worker", "worker"} {
		pod, err := state.NewPod(role)
		if err != nil {
			log.Fatal(err)
		}
		pod.Spec.NodeName = "node" // as the scheduler would
		pods = append(pods, pod)
	}
	reconcile()

	gang.Suspended, pods = true, nil
	fmt.Println(reconcile().Operation)
	// Output:
	// AwaitingAdmission true 2s
	// AwaitingPods false 2s
	// Scheduled false 0s
	// Suspended true 0s
	// Released
}

func ExampleManager_Explain() {
	ctx := context.Background()
	backend := fake.New(fake.Options{Features: []podgroup.Feature{podgroup.FeatureStorage}})
	gangs, err := podgroup.NewManager(backend, podgroup.Options{})
	if err != nil {
		log.Fatal(err)
	}
	roles := []podgroup.Role{testjob.Role("worker", 1)}
	pods := []corev1.Pod{{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "0/4 nodes are available: 4 Insufficient cpu."},
	}}}}

	census := podgroup.CountPods(roles, pods, "role")
	gang, err := gangs.Ensure(ctx, testjob.New("mnist"), podgroup.Gang{Roles: roles})
	if err != nil {
		log.Fatal(err)
	}
	why := gangs.Explain(ctx, gang, census)
	fmt.Println(why.Condition().Reason, why.Condition().Message)

	requeueAfter, err := gangs.Nudge(ctx, why)
	fmt.Println(requeueAfter, err)
	// Output:
	// Unschedulable 0/4 nodes are available: 4 Insufficient cpu.
	// 2s <nil>
}

func offline() *podgroup.Manager {
	backend, err := schedulerplugins.New(nil, schedulerplugins.Options{})
	if err != nil {
		log.Fatal(err)
	}
	gangs, err := podgroup.NewManager(backend, podgroup.Options{})
	if err != nil {
		log.Fatal(err)
	}
	return gangs
}

func ExampleManager_Validate() {
	gangs, gang := offline(), podgroup.Gang{Roles: []podgroup.Role{testjob.Role("worker", 2)}, Queue: "team-a"}
	fmt.Println(gangs.Validate(context.Background(), testjob.New("mnist"), gang))

	gang.MinMember = new(int32(3))
	fmt.Println(gangs.Validate(context.Background(), testjob.New("mnist"), gang))
	// Output:
	// [queue: the scheduler-plugins backend does not support Queue] <nil>
	// [] invalid gang: minMember: Invalid value: 3: must not exceed the 2 pods that start together
}

func ExampleManager_DecoratePod() {
	var pod corev1.Pod
	err := offline().DecoratePod(&pod, podgroup.MemberOf(testjob.New("mnist"), "worker"))
	fmt.Println(pod.Spec.SchedulerName, pod.Labels, err)
	// Output: scheduler-plugins-scheduler map[scheduling.x-k8s.io/pod-group:mnist] <nil>
}

func ExampleCountPods() {
	pods := make([]corev1.Pod, 4)
	for i, phase := range []corev1.PodPhase{corev1.PodPending, corev1.PodRunning, corev1.PodSucceeded, corev1.PodFailed} {
		pods[i].Labels, pods[i].Status.Phase = map[string]string{"role": "worker"}, phase
	}
	roles := []podgroup.Role{{Name: "Worker", Replicas: 4}}
	podgroup.CountPods(roles, pods, "role")
	fmt.Println(roles[0].Live, roles[0].Succeeded)

	podgroup.CountPods(roles, []*corev1.Pod{&pods[0]}, "role") // as a lister returns them
	fmt.Println(roles[0].Live, roles[0].Succeeded)
	// Output:
	// 2 1
	// 1 0
}

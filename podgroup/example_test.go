package podgroup_test

import (
	"context"
	"fmt"
	"log"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/schedulerplugins"
)

func Example() {
	ctx := context.Background()
	job := &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "example.com/v1", Kind: "Job"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "mnist", UID: "1234"},
	}
	backend := fake.New(fake.Options{}) // in an operator: volcano.New(mgr, volcano.Options{})
	gangs, err := podgroup.NewManager(backend, podgroup.Options{})
	if err != nil {
		log.Fatal(err)
	}
	gang := podgroup.Gang{Roles: []podgroup.Role{
		{Name: "master", Replicas: 1, Template: &corev1.PodTemplateSpec{}},
		{Name: "worker", Replicas: 2, Template: &corev1.PodTemplateSpec{}},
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

func ExampleManager_Source() {
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{})
	if err != nil {
		log.Fatal(err)
	}
	backend, err := schedulerplugins.New(mgr, schedulerplugins.Options{})
	if err != nil {
		log.Fatal(err)
	}
	gangs, err := podgroup.NewManager(backend, podgroup.Options{})
	if err != nil {
		log.Fatal(err)
	}
	err = ctrl.NewControllerManagedBy(mgr).For(&batchv1.Job{}).Owns(&corev1.Pod{}).WatchesRawSource(gangs.Source(&batchv1.Job{})).
		Complete(reconcile.Func(func(context.Context, ctrl.Request) (ctrl.Result, error) {
			return ctrl.Result{}, nil // call gangs.Reconcile here
		}))
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleManager_Validate() {
	backend, err := schedulerplugins.New(nil, schedulerplugins.Options{}) // a webhook needs no cluster
	if err != nil {
		log.Fatal(err)
	}
	gangs, err := podgroup.NewManager(backend, podgroup.Options{})
	if err != nil {
		log.Fatal(err)
	}
	job := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "mnist"}}
	gang := podgroup.Gang{Roles: []podgroup.Role{{Name: "worker", Replicas: 2, Template: &corev1.PodTemplateSpec{}}}, Queue: "team-a"}
	fmt.Println(gangs.Validate(context.Background(), job, gang))

	gang.MinMember = new(int32(3))
	fmt.Println(gangs.Validate(context.Background(), job, gang))
	// Output:
	// [queue: the scheduler-plugins backend does not support Queue] <nil>
	// [] invalid gang: minMember: Invalid value: 3: must not exceed the 2 pods that start together
}

func ExampleManager_DecoratePod() {
	backend, err := schedulerplugins.New(nil, schedulerplugins.Options{}) // a webhook needs no cluster
	if err != nil {
		log.Fatal(err)
	}
	gangs, err := podgroup.NewManager(backend, podgroup.Options{})
	if err != nil {
		log.Fatal(err)
	}
	job := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "mnist"}}
	var pod corev1.Pod
	err = gangs.DecoratePod(&pod, podgroup.MemberOf(job, "worker"))
	fmt.Println(pod.Spec.SchedulerName, pod.Labels, err)
	// Output: scheduler-plugins-scheduler map[scheduling.x-k8s.io/pod-group:mnist] <nil>
}

// One label says "server" for a leader and for its workers, which are different roles.
func ExamplePods_WithRoles() {
	gangs, err := podgroup.NewManager(fake.New(fake.Options{}), podgroup.Options{})
	if err != nil {
		log.Fatal(err)
	}
	service := &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "example.com/v1", Kind: "Service"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "chat", UID: "1234"},
	}
	gang := podgroup.Gang{Roles: []podgroup.Role{
		{Name: "leader", Replicas: 1, Template: &corev1.PodTemplateSpec{}},
		{Name: "worker", Replicas: 1, Template: &corev1.PodTemplateSpec{}},
	}}
	roleOf := func(pod *corev1.Pod) string {
		if pod.Labels["index"] == "0" {
			return "leader"
		}
		return "worker"
	}

	var pods []corev1.Pod
	for _, index := range []string{"0", "1"} {
		pod := corev1.Pod{Spec: corev1.PodSpec{NodeName: "node"}}
		pod.Labels = map[string]string{"role": "server", "index": index}
		if err := gangs.DecoratePod(&pod, podgroup.MemberOf(service, roleOf(&pod))); err != nil {
			log.Fatal(err)
		}
		pods = append(pods, pod)
	}
	state, err := gangs.Reconcile(context.Background(), service, gang, podgroup.PodsOf(pods, "").WithRoles(roleOf))
	fmt.Println(state.Condition().Reason, state.Warnings, err)
	// Output: Scheduled [] <nil>
}

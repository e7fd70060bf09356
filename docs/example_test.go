package docs_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	clientfake "sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/kai"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/volcano"
	"github.com/gangkit/gangkit/workload"
	"github.com/gangkit/gangkit/yunikorn"
)

func newJob() *batchv1.Job {
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "train", UID: "1234"},
		Spec:       batchv1.JobSpec{Parallelism: new(int32(4)), Template: *withCPUs("1")},
	}
}

func withCPUs(amount string) *corev1.PodTemplateSpec {
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
	return &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		Containers: []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: requests}}},
	}}
}

func likeVolcano() *podgroup.Manager {
	model, err := volcano.New(nil, volcano.Options{}) // it needs no cluster
	if err != nil {
		log.Fatal(err)
	}
	scheduler := fake.Like(model)
	gangs, err := podgroup.NewManager(scheduler, podgroup.Options{Scheme: scheme.Scheme})
	if err != nil {
		log.Fatal(err)
	}
	return gangs
}

func printSize(gang podgroup.Gang) {
	plan, err := likeVolcano().Plan(context.Background(), newJob(), gang)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(plan.Group.Spec.MinMember, plan.Group.Spec.MinResources.Cpu())
}

func Example_reconcile() {
	ctx := context.Background()
	gangs := likeVolcano()
	job := newJob()
	master := withCPUs("1")
	worker := withCPUs("8")
	var pods []corev1.Pod

	gang := podgroup.Gang{Roles: []podgroup.Role{
		{Name: "master", Replicas: 1, Template: master},
		{Name: "worker", Replicas: 4, Template: worker},
	}}
	state, err := gangs.Reconcile(ctx, job, gang, podgroup.PodsOf(pods, "example.com/role"))

	fmt.Println(state.Condition().Reason, state.DelayPodCreation(), err)
	// Output: AwaitingAdmission true <nil>
}

// These are the rows of the table of minimums.
func Example_minimum() {
	for _, edit := range []func(*podgroup.Gang){
		func(*podgroup.Gang) {},
		func(gang *podgroup.Gang) { gang.MinMember = new(int32(3)) },
		func(gang *podgroup.Gang) { gang.Roles[1].MinMember = new(int32(2)) },
		func(gang *podgroup.Gang) { gang.Roles[0].Late = true },
	} {
		gang := podgroup.Gang{Roles: []podgroup.Role{
			{Name: "launcher", Replicas: 1, Template: withCPUs("1")},
			{Name: "worker", Replicas: 4, Template: withCPUs("8")},
		}}
		edit(&gang)
		printSize(gang)
	}
	// Output:
	// 5 33
	// 3 17
	// 3 17
	// 4 33
}

// At the start, no room is kept for what follows the download.
func Example_stages() {
	download := withCPUs("2")
	worker := withCPUs("8")
	launcher := withCPUs("1")

	gang := podgroup.Gang{Roles: []podgroup.Role{
		{Name: "dataset", Replicas: 1, Template: download},
		{Name: "worker", Replicas: 8, Template: worker, After: []podgroup.Dependency{{Role: "dataset", Until: podgroup.UntilComplete}}},
		{Name: "launcher", Replicas: 1, Template: launcher, After: []podgroup.Dependency{{Role: "worker", Until: podgroup.UntilReady}}},
	}}

	printSize(gang)
	// Output: 1 2
}

func decorateChild(ctx context.Context, gangs *podgroup.Manager, child client.Object) error {
	w, err := workload.Read(child)
	if err != nil {
		return err
	}
	if _, err := w.Decorate(ctx, gangs); err != nil {
		return err
	}
	_, err = w.SetDelayed(true) // suspends a Job until its gang may create pods
	return err
}

func Example_workload() {
	ctx := context.Background()
	gangs := likeVolcano()
	child := newJob()
	if err := decorateChild(ctx, gangs, child); err != nil {
		log.Fatal(err)
	}
	child.ResourceVersion = "1" // as creating it would
	w, err := workload.Read(child)
	if err != nil {
		log.Fatal(err)
	}
	var pods []corev1.Pod

	state, err := w.Reconcile(ctx, gangs, workload.Children{Pods: pods})
	changed, delayErr := w.SetDelayed(state.DelayPodCreation()) // if changed, update the child

	fmt.Println(state.Condition().Reason, *child.Spec.Suspend, changed, errors.Join(err, delayErr))
	// Output: AwaitingAdmission true false <nil>
}

func Example_kubeRay() {
	ctx := context.Background()
	object := newJob()
	roles := []podgroup.Role{{Name: "headgroup", Replicas: 1, Template: withCPUs("1")}}
	var pods []corev1.Pod
	for _, batchScheduler := range []string{"volcano", "kai-scheduler"} {
		mgr := fake.NewCluster(clientfake.NewFakeClient())
		gangs, err := backends.NewManager(ctx, mgr, batchScheduler,
			backends.Options{YuniKorn: yunikorn.Options{LegacyLabels: true}},
			podgroup.Options{SchedulerPolicy: decorate.Override, Conventions: map[string]podgroup.Convention{
				volcano.Name: {NamePrefix: "ray-", NameSuffix: "-pg", Mode: new(podgroup.ModeGang)}, // with or without the opt-in label
				kai.Name:     {Mode: new(podgroup.ModeSchedulerOnly)},                               // KAI's pod-grouper makes the group
			}})
		if err != nil {
			log.Fatal(err)
		}

		gang := podgroup.Gang{
			Mode:               podgroup.ModeSchedulerOnly, // ModeGang with the label ray.io/gang-scheduling-enabled
			Roles:              roles,
			PriorityClassName:  object.GetLabels()["ray.io/priority-class-name"],
			OmitRoleMinimums:   true, // a RayJob's cluster is resized without the RayJob
			InheritAnnotations: true,
			Extensions:         []podgroup.Extension{yunikorn.Customize(func(a *yunikorn.Application) { a.Soft = true })},
		}
		result, err := gangs.Reconcile(ctx, object, gang, podgroup.PodsOf(pods, "ray.io/group"), podgroup.WithoutDelay(), podgroup.KeepQueueAndPriority())

		var template corev1.PodTemplateSpec
		err = errors.Join(err, result.Decorate(&template, "headgroup"))
		fmt.Printf("%s %q %v\n", template.Spec.SchedulerName, template.Annotations["scheduling.k8s.io/group-name"], err)
	}
	// Output:
	// volcano "ray-train-pg" <nil>
	// kai-scheduler "" <nil>
}

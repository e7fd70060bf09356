package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/examples/operator/controller"
	"github.com/gangkit/gangkit/internal/cli/plan"
	"github.com/gangkit/gangkit/internal/cli/plugin"
	"github.com/gangkit/gangkit/internal/podsize"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/kai"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/volcano"
)

type demo struct {
	job *plan.Job
	// spec is that of the job's first gang, and roles are those of all of its gangs.
	spec    podgroup.Spec
	roles   []podgroup.RoleSpec
	pods    int
	cluster *localcluster.Cluster
	backend podgroup.Backend
	nodes   int
	shown   string
}

func (d *demo) startOperator(ctx context.Context, backend string) (stop func() error, _ error) {
	options := ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}}
	options.Controller.UsePriorityQueue = new(false) // that of controller-runtime v0.24 can deadlock as it shuts down
	mgr, err := ctrl.NewManager(d.cluster.Config, options)
	if err != nil {
		return nil, err
	}
	if d.backend, err = backends.New(ctx, mgr, backend, backends.Options{}); err != nil {
		return nil, err
	}
	gangs, err := podgroup.NewManager(d.backend, podgroup.Options{})
	if err != nil {
		return nil, err
	}
	if d.job.IsWorkload() {
		_, err = d.cluster.InstallController(ctx, backend, "", "replicas=1")
	} else {
		err = controller.Setup(ctx, mgr, gangs)
	}
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan error, 1)
	go func() { stopped <- mgr.Start(ctx) }()
	return func() error { cancel(); return <-stopped }, nil
}

func (d *demo) play(ctx context.Context, backend string) error {
	minimum := int(d.spec.MinMember)
	heading("%s %s needs %d of its %d pods at once. The cluster has room for %d: a node holds one pod",
		d.job.Object.GetKind(), d.job.Object.GetName(), minimum, d.pods, minimum-1)
	if err := errors.Join(d.provide(ctx, backend), d.addNodes(ctx, minimum-1)); err != nil {
		return err
	}
	if minimum == 1 {
		// With no node at all, kube-scheduler reports an internal error in place of a refusal.
		if err := d.cluster.AddNode(ctx, "no-room", nil, corev1.ResourceList{corev1.ResourcePods: resource.MustParse("0")}); err != nil {
			return err
		}
	}
	if err := d.cluster.Client.Create(ctx, d.job.Object); err != nil {
		return err
	}
	var refusedAt time.Time
	err := d.watch(ctx, "the scheduler to refuse the gang", func(s scene) (bool, error) {
		if s.bound() > 0 {
			return false, fmt.Errorf("%d of %d pods were bound on their own", s.bound(), minimum)
		}
		if refusedAt.IsZero() && (s.reason() == podgroup.ReasonUnschedulable || s.reason() == podgroup.ReasonOverCapacity) {
			refusedAt = time.Now()
		}
		// Long enough for a scheduler that places pods singly to give itself away.
		return !refusedAt.IsZero() && time.Since(refusedAt) > 2*time.Second, nil
	})
	if err != nil {
		return err
	}

	if err := d.askWhy(ctx); err != nil {
		return err
	}

	heading("Adding a node")
	if d.job.IsWorkload() {
		return d.finishWorkload(ctx)
	}
	if err := d.growTo(ctx, minimum); err != nil {
		return err
	}
	if d.pods > minimum {
		heading("The gang is bound. Adding nodes for the pods beyond its minimum")
		if err := d.growTo(ctx, d.pods); err != nil {
			return err
		}
	}

	heading("All pods are bound. Letting them succeed")
	err = d.watch(ctx, "the group to be released", func(s scene) (bool, error) {
		return meta.IsStatusConditionTrue(s.conditions, controller.ConditionSucceeded) && s.isReleased(),
			errors.Join(d.playKubelet(ctx, s, corev1.PodRunning, corev1.PodSucceeded), d.cluster.FinishTerminatingPods(ctx, d.job.Object.GetNamespace()))
	})
	if err == nil {
		heading("PASS: none of the pods, then all of them, and the group was released")
	}
	return err
}

// askWhy runs the kubectl plugin, which must come to the scheduler's conclusion.
func (d *demo) askWhy(ctx context.Context) error {
	job := strings.ToLower(d.job.Object.GetKind()) + "/" + d.job.Object.GetName()
	heading("No pod is bound, and the job says why. For the numbers: kubectl gang why %s", job)
	var answer strings.Builder
	args := []string{"why", job, "--namespace", d.job.Object.GetNamespace(), "--kubeconfig", d.cluster.Kubeconfig}
	status := plugin.Run(ctx, args, plugin.Streams{Out: &answer, Err: os.Stderr})
	fmt.Println()
	for line := range strings.Lines(answer.String()) {
		fmt.Println(strings.TrimRight("    "+line, " \n"))
	}
	if status != plugin.ExitOK || !strings.Contains(answer.String(), "can never fit") {
		return errors.New("the plugin did not find the cause")
	}
	return nil
}

// finishWorkload is for a job that may have several gangs, at once or one after another.
func (d *demo) finishWorkload(ctx context.Context) error {
	minimum, kind := int(d.spec.MinMember), d.job.Object.GetKind()
	err := errors.Join(d.addNodes(ctx, 1), d.watch(ctx, "a gang to be bound", func(s scene) (bool, error) { return s.bound() == minimum, nil }))
	if err != nil {
		return err
	}
	if d.pods > minimum {
		heading("One gang is bound. Adding nodes for the other pods")
	}
	if kind == "Job" || kind == "JobSet" {
		err = errors.Join(d.addNodes(ctx, d.pods-d.nodes), d.watch(ctx, "the job to complete", func(s scene) (bool, error) {
			if s.bound() == len(s.pods) && s.reason() == podgroup.ReasonScheduled {
				err = d.playKubelet(ctx, s, corev1.PodRunning, corev1.PodSucceeded)
			}
			completed := meta.IsStatusConditionTrue(s.conditions, "Complete") || meta.IsStatusConditionTrue(s.conditions, "Completed")
			return completed && s.isReleased(), errors.Join(err, d.playKubelet(ctx, s, corev1.PodPending, corev1.PodRunning))
		}))
	} else if err = d.growTo(ctx, d.pods); err == nil {
		heading("All pods run. Scaling the %s to zero", kind)
		err = d.cluster.Client.Patch(ctx, d.job.Object, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"replicas":0}}`)))
		err = errors.Join(err, d.watch(ctx, "the groups to be released", func(s scene) (bool, error) {
			return len(s.pods) == 0 && s.isReleased(), d.cluster.FinishTerminatingPods(ctx, d.job.Object.GetNamespace())
		}))
	}
	if err == nil {
		heading("PASS: none of a gang's pods, then all of them, and every group was released")
	}
	return err
}

func (d *demo) growTo(ctx context.Context, nodes int) error {
	if err := d.addNodes(ctx, nodes-d.nodes); err != nil {
		return err
	}
	return d.watch(ctx, fmt.Sprintf("%d pods to run", nodes), func(s scene) (bool, error) {
		return s.running() == nodes && s.reason() == podgroup.ReasonScheduled, d.playKubelet(ctx, s, corev1.PodPending, corev1.PodRunning)
	})
}

// playKubelet moves bound pods from one phase to the next.
func (d *demo) playKubelet(ctx context.Context, s scene, from, to corev1.PodPhase) error {
	for _, pod := range s.pods {
		if pod.Spec.NodeName != "" && pod.Status.Phase == from {
			if err := d.cluster.SetPodPhase(ctx, &pod, to); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}

// addNodes adds nodes that would each fit the whole job, but for their limit of one pod.
func (d *demo) addNodes(ctx context.Context, count int) error {
	capacity, labels := corev1.ResourceList{}, map[string]string{}
	podsize.AddTimes(capacity, d.spec.MinResources, 1)
	for _, role := range d.roles {
		podsize.AddTimes(capacity, role.PodResources, role.Replicas)
		maps.Copy(labels, role.Template.Spec.NodeSelector)
	}
	capacity[corev1.ResourcePods] = resource.MustParse("1")
	for range count {
		d.nodes++
		if err := d.cluster.AddNode(ctx, fmt.Sprintf("node-%d", d.nodes), labels, capacity); err != nil {
			return err
		}
	}
	return nil
}

// provide creates the namespace, priority classes and queue that the job names.
func (d *demo) provide(ctx context.Context, backend string) error {
	objects := []client.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: d.job.Object.GetNamespace()}}}
	classes := []string{d.spec.PriorityClassName}
	for _, role := range d.roles {
		classes = append(classes, role.Template.Spec.PriorityClassName)
	}
	for _, class := range classes {
		if class != "" {
			objects = append(objects, &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: class}})
		}
	}
	for _, object := range objects {
		if d.cluster.Client.Get(ctx, client.ObjectKeyFromObject(object), object) == nil {
			continue
		}
		if err := d.cluster.Client.Create(ctx, object); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	switch {
	case d.spec.Queue != "" && backend == volcano.Name:
		return d.cluster.SetVolcanoQueue(ctx, d.spec.Queue, "Open")
	case d.spec.Queue != "" && backend == kai.Name:
		return d.cluster.AddKAIQueue(ctx, d.spec.Queue)
	}
	return nil
}

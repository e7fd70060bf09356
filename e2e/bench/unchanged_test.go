package bench_test

import (
	"cmp"
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
	"volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/podgroup"
)

func benchmarkUnchanged(b *testing.B, backend string, gang podgroup.Gang) {
	namespace, wire := harness.Namespace(b, local.Client), &harness.Wire{}
	connection, _ := harness.Connect(b, wire.Wrap(local.Config), namespace)
	gangs := harness.Manager(b, harness.Backend(b, connection, backend), podgroup.Options{})
	ctx, job := b.Context(), harness.Owner(namespace, "pytorch-dist-mnist")
	state, err := gangs.Reconcile(ctx, job, gang, podgroup.PodsOf([]*corev1.Pod{}, "role"), podgroup.WithoutDelay())
	harness.Must(b, err)
	var pods []*corev1.Pod
	for _, role := range gang.Roles {
		for range role.Replicas {
			pod, err := state.NewPod(role.Name)
			harness.Must(b, err)
			pod.Spec.NodeName, pods = "node", append(pods, pod)
		}
	}
	if backend == "volcano" {
		harness.Must(b, volcanoGroups.PatchStatus(ctx, local.Client, state.Group.Key(), `{"phase":"Running"}`))
		time.Sleep(time.Second) // for the cache, and for the reads that explained the wait
	}
	before := len(wire.Requests())
	b.ReportAllocs()
	for b.Loop() {
		if state, err := gangs.Reconcile(ctx, job, gang, podgroup.PodsOf(pods, "role")); err != nil || state.Status.Reason != podgroup.ReasonScheduled {
			b.Fatal(state.Status, err)
		}
	}
	if requests := wire.Requests()[before:]; len(requests) > 0 {
		b.Fatalf("an unchanged job made the requests %v", requests)
	}
}

func BenchmarkReconcileUnchanged(b *testing.B) {
	for _, backend := range backends.Names() {
		b.Run(backend, func(b *testing.B) { benchmarkUnchanged(b, backend, newGang(2, 8)) })
	}
}

func BenchmarkReconcilePods(b *testing.B) {
	for _, pods := range []int32{1000, 10_000} {
		b.Run(fmt.Sprint(pods), func(b *testing.B) { benchmarkUnchanged(b, "volcano", newGang(2, pods)) })
	}
}

func BenchmarkReconcileRoles(b *testing.B) {
	for _, roles := range []int{10, 100} {
		b.Run(fmt.Sprint(roles), func(b *testing.B) { benchmarkUnchanged(b, "volcano", newGang(roles, 1000)) })
	}
}

// BenchmarkBaselineUnchanged is what a careful author would write without gangkit:
// CreateOrUpdate on a cached, typed client, with PodRequests for the total.
func BenchmarkBaselineUnchanged(b *testing.B) {
	for _, backend := range []string{"volcano", "scheduler-plugins"} {
		b.Run(backend, func(b *testing.B) {
			scheme := runtime.NewScheme()
			harness.Must(b, v1beta1.AddToScheme(scheme))
			harness.Must(b, v1alpha1.AddToScheme(scheme))
			connection, err := cluster.New(local.Config, func(options *cluster.Options) { options.Scheme = scheme })
			harness.Must(b, err)
			harness.Run(b, connection.Start)
			ctx, job, gang := b.Context(), harness.Owner(harness.Namespace(b, local.Client), "pytorch-dist-mnist"), newGang(2, 8)
			unchanged := func() error {
				operation, err := ensureByHand(ctx, connection.GetClient(), backend, job, gang.Roles)
				return cmp.Or(err, harness.Unless(operation == controllerutil.OperationResultNone, "the group was written"))
			}
			harness.Eventually(b, unchanged)
			b.ReportAllocs()
			for b.Loop() {
				if err := unchanged(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func ensureByHand(ctx context.Context, c client.Client, backend string, job client.Object, roles []podgroup.Role) (controllerutil.OperationResult, error) {
	var members int32
	total := corev1.ResourceList{}
	for _, role := range roles {
		members += role.Replicas
		for name, amount := range resourcehelper.PodRequests(&corev1.Pod{Spec: role.Template.Spec}, resourcehelper.PodResourcesOptions{}) {
			amount.Mul(int64(role.Replicas))
			amount.Add(total[name])
			total[name] = amount
		}
	}
	meta := metav1.ObjectMeta{Namespace: job.GetNamespace(), Name: job.GetName()}
	if backend == "volcano" {
		group := &v1beta1.PodGroup{ObjectMeta: meta}
		return controllerutil.CreateOrUpdate(ctx, c, group, func() error {
			group.Spec.MinMember, group.Spec.MinResources = members, &total
			return controllerutil.SetControllerReference(job, group, c.Scheme())
		})
	}
	group := &v1alpha1.PodGroup{ObjectMeta: meta}
	return controllerutil.CreateOrUpdate(ctx, c, group, func() error {
		group.Spec.MinMember, group.Spec.MinResources = members, total
		return controllerutil.SetControllerReference(job, group, c.Scheme())
	})
}

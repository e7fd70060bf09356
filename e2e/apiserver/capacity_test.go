package apiserver_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

// It has a cluster of its own, since any test's node or pod would be capacity.
func TestBacklogIsNudgedWhenCapacityAppearsAndOnlyThen(t *testing.T) {
	t.Parallel()
	const backend, waiting = "scheduler-plugins", 4000 // the timer takes five minutes for so many
	ctx := t.Context()
	own := harness.StartCluster(t, localcluster.Options{Backends: []string{backend}})
	harness.Must(t, own.AddNode(ctx, "old", nil, nil))
	running := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "running"}, Spec: testjob.Template("cpu", "1").Spec}
	running.Spec.NodeName = "old"
	harness.Must(t, own.Client.Create(ctx, running))

	rules := harness.Manager(t, harness.Backend(t, nil, backend), podgroup.Options{}).Describe().Rules
	rules = append(rules,
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"watch"}},
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list", "watch"}})
	wire := &harness.Wire{}
	connection, _ := harness.Connect(t, wire.Wrap(harness.User(t, own, rules)))
	gangs := harness.Manager(t, harness.Backend(t, connection, backend), podgroup.Options{})
	harness.Must(t, gangs.Watch(ctx, func(podgroup.Event) {}))

	job := harness.Owner("default", "job")
	refused := corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse}}}}
	harness.Must(t, gangs.DecoratePod(&refused, podgroup.MemberOf(job, "worker")))
	pods := podgroup.PodsOf(slices.Repeat([]*corev1.Pod{&refused}, waiting), "")
	wantWrites := func(want int, after string) {
		t.Helper()
		harness.Eventually(t, func() error {
			_, err := gangs.Reconcile(ctx, job, harness.Workers(waiting), pods)
			harness.Must(t, err)
			time.Sleep(200 * time.Millisecond)
			return harness.Unless(wire.GroupWrites("default") == want, "after %s, got %d writes, want %d", after, wire.GroupWrites("default"), want)
		})
	}
	wantWrites(2, "the create, and the start of the watch")

	heartbeat := client.RawPatch(types.MergePatchType, []byte(`{"status":{"nodeInfo":{"bootID":"new"}}}`))
	harness.Must(t, own.Client.Status().Patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "old"}}, heartbeat))
	harness.Must(t, own.SetPodPhase(ctx, running, corev1.PodRunning))
	time.Sleep(12 * time.Second)
	wantWrites(2, "changes that free nothing")
	harness.Must(t, own.AddNode(ctx, "new", nil, nil))
	wantWrites(3, "a new node")
	harness.Must(t, own.SetPodPhase(ctx, running, corev1.PodSucceeded))
	wantWrites(4, "a pod's end")
}

package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/podgroup"
)

// A job is one gang in a namespace of its own, whose pods fit only on its own nodes.
type job struct {
	t       *testing.T
	owner   *corev1.ConfigMap
	gangs   *podgroup.Manager
	gang    podgroup.Gang
	options []podgroup.EnsureOption
	// room is the extended resource that its pods take and its nodes offer.
	room corev1.ResourceName
}

func newJob(t *testing.T, backend string, workers int32) *job {
	t.Helper()
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: harness.Namespace(t, admin), GenerateName: "job-"}}
	harness.Must(t, admin.Create(t.Context(), owner))
	deleteAfter(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: owner.Namespace}})
	owner.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMap"))
	connection, _ := harness.Connect(t, restConfig, owner.Namespace)
	j := &job{t: t, owner: owner, room: corev1.ResourceName("example.com/" + owner.Namespace)}
	j.gangs = harness.Manager(t, harness.Backend(t, connection, backend), podgroup.Options{Strict: true})
	j.gang.Roles = []podgroup.Role{harness.Role("worker", workers, j.room)}
	return j
}

func (j *job) addNode(name string, labels map[string]string, room int64) {
	j.t.Helper()
	name = j.owner.Namespace + "-" + name
	harness.Must(j.t, local.AddNode(j.t.Context(), name, labels, corev1.ResourceList{j.room: *resource.NewQuantity(room, resource.DecimalSI)}))
	deleteAfter(j.t, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}})
}

// deleteAfter keeps the shared cluster small. With hundreds of nodes, each with a resource of its own, the schedulers fall behind.
func deleteAfter(t *testing.T, object client.Object) {
	t.Cleanup(func() { harness.Must(t, client.IgnoreNotFound(admin.Delete(context.Background(), object))) })
}

// reconcile creates the missing pods if it may, and returns the pods from before and why they wait.
func (j *job) reconcile() ([]corev1.Pod, podgroup.Status) {
	j.t.Helper()
	ctx, pods := j.t.Context(), harness.Pods(j.t, admin, j.owner.Namespace)
	result, err := j.gangs.Reconcile(ctx, j.owner, j.gang, podgroup.PodsOf(pods, "role"), j.options...)
	harness.Must(j.t, errors.Join(err, result.Refusal))
	for _, role := range j.gang.Roles {
		for i := int32(0); i < role.Replicas && !result.DelayPodCreation(); i++ {
			template := role.Template.DeepCopy()
			if role.Subgroup != nil {
				metav1.SetMetaDataLabel(&template.ObjectMeta, role.Subgroup.IndexLabel, fmt.Sprint(i/role.Subgroup.Size))
			}
			pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
			harness.Must(j.t, result.DecorateObject(pod, role.Name))
			j.createPod(role.Name, i, &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec})
		}
	}
	return pods, result.Status
}

func (j *job) createPod(role string, index int32, template *corev1.PodTemplateSpec) {
	j.t.Helper()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name = j.owner.Namespace, fmt.Sprintf("%s-%d", strings.ToLower(role), index)
	metav1.SetMetaDataLabel(&pod.ObjectMeta, "role", role)
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(j.owner, j.owner.GroupVersionKind())}
	harness.Must(j.t, client.IgnoreAlreadyExists(admin.Create(j.t.Context(), pod)))
}

func (j *job) awaitBound(want int) (bound []corev1.Pod) {
	j.t.Helper()
	harness.Eventually(j.t, func() error {
		time.Sleep(200 * time.Millisecond)
		pods, status := j.reconcile()
		bound = harness.Bound(pods)
		return harness.Unless(len(bound) == want, "%d pods are bound, want %d: %+v", len(bound), want, status)
	})
	return bound
}

// awaitWaiting returns once the job has had a reason for a few of the scheduler's
// cycles, with only so many pods bound.
func (j *job) awaitWaiting(reason podgroup.Reason, bound int) (status podgroup.Status) {
	j.t.Helper()
	passes := 0
	harness.Eventually(j.t, func() error {
		time.Sleep(200 * time.Millisecond)
		var pods []corev1.Pod
		if pods, status = j.reconcile(); len(harness.Bound(pods)) != bound {
			j.t.Fatalf("%d pods are bound, want %d", len(harness.Bound(pods)), bound)
		}
		if status.Reason == reason {
			passes++
		}
		return harness.Unless(passes > 10, "got %+v, want %s", status, reason)
	})
	j.t.Logf("%s: %s", status.Reason, status.Message)
	return status
}

func apply(t *testing.T, format string, args ...any) *unstructured.Unstructured {
	t.Helper()
	object, err := local.Apply(t.Context(), fmt.Sprintf(format, args...))
	harness.Must(t, err)
	return object
}

package apiserver_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/auth/rbac/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/podgroup"
)

func exampleManifests(t *testing.T, name string) []string {
	t.Helper()
	content, err := os.ReadFile("../../examples/operator/config/" + name)
	harness.Must(t, err)
	return strings.Split(string(content), "\n---\n")
}

// runExample runs the example operator with the rights that its manifests give it.
func runExample(t *testing.T, backend string) (namespace string) {
	t.Helper()
	var role rbacv1.ClusterRole
	harness.Must(t, yaml.UnmarshalStrict([]byte(exampleManifests(t, "rbac.yaml")[0]), &role))
	namespace = harness.Namespace(t, local.Client)
	harness.RunExampleOperator(t, harness.User(t, local, role.Rules), backend, namespace)
	return namespace
}

func apply(t *testing.T, manifest string) *unstructured.Unstructured {
	t.Helper()
	object, err := local.Apply(t.Context(), manifest)
	harness.Must(t, err)
	return object
}

func TestExampleManifestsApply(t *testing.T) {
	t.Parallel()
	for _, manifest := range append(exampleManifests(t, "deployment.yaml"), exampleManifests(t, "rbac.yaml")...) {
		apply(t, manifest)
	}
	var role rbacv1.ClusterRole
	harness.Must(t, local.Client.Get(t.Context(), client.ObjectKey{Name: "gangkit-example"}, &role))
	for _, scheduler := range harness.Schedulers() {
		gangs := harness.Manager(t, harness.Backend(t, nil, scheduler.Backend), podgroup.Options{Lookups: local.Client})
		if covers, missing := validation.Covers(role.Rules, gangs.Describe().Rules); !covers {
			t.Errorf("%s needs %v", scheduler.Backend, missing)
		}
	}
}

func TestGroupFollowsAJobOfEachKind(t *testing.T) {
	t.Parallel()
	namespace, scheduler := runExample(t, "scheduler-plugins"), harness.SchedulerOf("scheduler-plugins")
	for _, kind := range [][3]string{
		{"v1", "PyTorchJob", "pytorch"}, {"v1", "TFJob", "tf"}, {"v1", "MPIJob", "mpi"}, {"v2beta1", "MPIJob", "mpi"},
		{"v1", "XGBoostJob", "xgb"}, {"v1", "PaddleJob", "paddle"}, {"v1", "JAXJob", "jax"},
	} {
		t.Run(kind[1]+"/"+kind[0], func(t *testing.T) {
			key := types.NamespacedName{Namespace: namespace, Name: kind[2] + "-" + kind[0]}
			job := apply(t, strings.NewReplacer("/v1", "/"+kind[0], "JAXJob", kind[1], "jaxReplica", kind[2]+"Replica").
				Replace(harness.JobManifest(namespace, key.Name, "{cpu: 2}", "{scheduleTimeoutSeconds: 30}")))
			patch := func(operation string) {
				harness.Must(t, local.Client.Patch(t.Context(), job, client.RawPatch(types.JSONPatchType, []byte("["+operation+"]"))))
			}
			awaitGang := func(pods int) {
				t.Helper()
				harness.Eventually(t, func() error {
					group, err := scheduler.Get(t.Context(), local.Client, key)
					members := slices.DeleteFunc(harness.Pods(t, local.Client, namespace), func(pod corev1.Pod) bool {
						return pod.Labels["scheduling.x-k8s.io/pod-group"] != key.Name || !metav1.IsControlledBy(&pod, job)
					})
					want := fmt.Sprintf("map[minMember:%d minResources:map[cpu:%d] scheduleTimeoutSeconds:30]", pods, 2*pods)
					matches := err == nil && fmt.Sprint(group.Object["spec"]) == want && metav1.IsControlledBy(group, job)
					return harness.Unless(len(members) == pods && (matches || (pods == 0 && apierrors.IsNotFound(err))), "got %d pods and %v, %v", len(members), group, err)
				})
			}

			awaitGang(2)
			harness.AwaitReason(t, local.Client, job, podgroup.ReasonAdmitted)
			list := &unstructured.UnstructuredList{}
			list.SetGroupVersionKind(job.GroupVersionKind())
			harness.Must(t, local.Client.List(t.Context(), list, client.InNamespace(namespace)))
			if len(list.Items) != 1 || list.Items[0].GetUID() != job.GetUID() {
				t.Errorf("listed %v", list.Items)
			}
			for _, replicas := range []int{4, 1} {
				patch(fmt.Sprintf(`{"op":"replace","path":"/spec/%sReplicaSpecs/Worker/replicas","value":%d}`, kind[2], replicas))
				awaitGang(replicas)
			}
			patch(`{"op":"add","path":"/spec/runPolicy/suspend","value":true}`)
			awaitGang(0)
			patch(`{"op":"remove","path":"/spec/runPolicy/suspend"}`)
			awaitGang(1)

			// This tier has no garbage collector. Playing it shows that the operator
			// does not bring back a deleted job's group.
			harness.Must(t, local.Client.Delete(t.Context(), job))
			harness.Eventually(t, func() error {
				group, err := scheduler.Get(t.Context(), local.Client, key)
				if err == nil {
					harness.Must(t, client.IgnoreNotFound(local.Client.Delete(t.Context(), group)))
				}
				return harness.Unless(apierrors.IsNotFound(err), "the group remains: %v", err)
			})
		})
	}
}

func TestMalformedJobGetsAWarningAndTheOthersRun(t *testing.T) {
	t.Parallel()
	namespace := runExample(t, "scheduler-plugins")
	bad := apply(t, strings.Replace(harness.JobManifest(namespace, "bad", "{cpu: 1}", "{}"), "image: main", "image: 5", 1))
	for _, name := range []string{"one", "two"} {
		harness.AwaitReason(t, local.Client, apply(t, harness.JobManifest(namespace, name, "{cpu: 1}", "{}")), podgroup.ReasonAdmitted)
	}
	harness.AwaitReason(t, local.Client, bad, podgroup.ReasonInvalid)
	harness.Eventually(t, func() error {
		events := harness.Events(t, local.Client, bad)
		return harness.Unless(len(events) == 1 && events[0].Type == corev1.EventTypeWarning && events[0].Series == nil &&
			strings.Contains(events[0].Message, "spec.jaxReplicaSpecs.Worker.template.spec.containers[0].image"), "got the events %v", events)
	})
	if pods := harness.Pods(t, local.Client, namespace); len(pods) != 4 {
		t.Errorf("got %d pods, want those of two jobs", len(pods))
	}
}

func TestLostSettingIsOneEventOnTheJob(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "scheduler-plugins")
	gang := harness.Workers(2)
	gang.Queue = "team-a"
	for range 10 {
		o.reconcile(gang)
	}
	harness.Eventually(t, func() error {
		events := harness.Events(t, local.Client, o.job)
		return harness.Unless(len(events) == 1 && events[0].Series == nil && strings.HasPrefix(events[0].Message, "queue: "), "got the events %v", events)
	})
}

func TestWebhookRefusalGivesTheQueuesReason(t *testing.T) {
	t.Parallel()
	namespace := runExample(t, "volcano")
	harness.RefuseLikeVolcano(t, local.Client, namespace)
	job := apply(t, harness.JobManifest(namespace, "job", "{cpu: 1}", "{queue: "+namespace+"}"))
	harness.AwaitReason(t, local.Client, job, podgroup.ReasonQueueNotFound)
	harness.Must(t, local.SetVolcanoQueue(t.Context(), namespace, "Closed"))
	harness.AwaitReason(t, local.Client, job, podgroup.ReasonQueueClosed)
	harness.Must(t, local.SetVolcanoQueue(t.Context(), namespace, "Open"))
	harness.AwaitReason(t, local.Client, job, podgroup.ReasonSchedulerNotResponding)
	if pods := harness.Pods(t, local.Client, namespace); len(pods) > 0 {
		t.Errorf("%d pods were created before admission", len(pods))
	}

	harness.Must(t, harness.SchedulerOf("volcano").PatchStatus(t.Context(), local.Client, client.ObjectKeyFromObject(job), `{"phase":"Inqueue"}`))
	harness.AwaitReason(t, local.Client, job, podgroup.ReasonAdmitted)
	harness.Eventually(t, func() error {
		seen := map[string]int{}
		for _, event := range harness.Events(t, local.Client, job) {
			if seen[event.Reason]++; event.Series != nil {
				seen[event.Reason]++
			}
		}
		return harness.Unless(seen["QueueNotFound"] == 1 && seen["QueueClosed"] == 1 && seen["SchedulerNotResponding"] == 1 && seen["Admitted"] == 1,
			"got the events %v, want one for each state", seen)
	})
}

package harness

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/examples/operator/controller"
	"github.com/gangkit/gangkit/podgroup"
)

// JobManifest returns a JAXJob of two workers that ask for limits, with a scheduling
// policy. Both are YAML maps.
func JobManifest(namespace, name, limits, policy string) string {
	return fmt.Sprintf(`
apiVersion: kubeflow.org/v1
kind: JAXJob
metadata: {namespace: %s, name: %s}
spec:
  runPolicy: {schedulingPolicy: %s}
  jaxReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          terminationGracePeriodSeconds: 0
          containers: [{name: main, image: main, resources: {limits: %s}}]
`, namespace, name, policy, limits)
}

// AwaitReason waits until an example operator gives a job one of the reasons, and returns
// the condition.
func AwaitReason(t T, admin client.Client, job *unstructured.Unstructured, reasons ...podgroup.Reason) (condition *metav1.Condition) {
	t.Helper()
	Eventually(t, func() error {
		if err := admin.Get(context.Background(), client.ObjectKeyFromObject(job), job); err != nil {
			return err
		}
		condition = meta.FindStatusCondition(controller.Conditions(job), podgroup.ConditionType)
		return Unless(condition != nil && slices.Contains(reasons, podgroup.Reason(condition.Reason)),
			"job %s has the condition %+v, want %s", job.GetName(), condition, reasons)
	})
	return condition
}

// Pods returns a namespace's pods.
func Pods(t T, admin client.Client, namespace string) []corev1.Pod {
	t.Helper()
	var pods corev1.PodList
	Must(t, admin.List(context.Background(), &pods, client.InNamespace(namespace)))
	return pods.Items
}

// Bound returns those of the pods that have a node.
func Bound(pods []corev1.Pod) []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" })
}

// Events returns the events about an object.
func Events(t T, admin client.Client, object client.Object) []corev1.Event {
	t.Helper()
	var events corev1.EventList
	Must(t, admin.List(context.Background(), &events, client.InNamespace(object.GetNamespace()), client.MatchingFields{"involvedObject.uid": string(object.GetUID())}))
	return events.Items
}

// RecordVolcanoRefusal writes the status and the event that Volcano gives a group which is too large.
func RecordVolcanoRefusal(t T, admin client.Client, group *podgroup.PodGroup) {
	t.Helper()
	Must(t, SchedulerOf("volcano").PatchStatus(context.Background(), admin, group.Key(), `{"phase":"Pending"}`))
	Must(t, admin.Create(context.Background(), &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: group.Namespace, GenerateName: group.Name + "."},
		InvolvedObject: corev1.ObjectReference{Namespace: group.Namespace, Name: group.Name, UID: group.UID},
		Type:           corev1.EventTypeNormal, Reason: "Unschedulable", Message: "resource in cluster is overused: cpu", LastTimestamp: metav1.Now(),
	}))
}

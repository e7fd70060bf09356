package apiserver_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/internal/stall"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/kai"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/volcano"
)

// firstRelease is what commit 7263901 stored for gangOfFirstRelease. Nothing rewrites its files.
type firstRelease struct {
	Objects  []*unstructured.Unstructured
	PodMarks map[string]corev1.PodTemplateSpec
}

func gangOfFirstRelease(backend string) podgroup.Gang {
	gang := podgroup.Gang{
		Roles: []podgroup.Role{
			testjob.Role("Head", 1, "cpu", "1"), testjob.Role("Worker", 8, "cpu", "2", "nvidia.com/gpu", "1"),
			testjob.Role("idle", 0, "cpu", "1"), testjob.Role("launcher", 1, "cpu", "500m"),
		},
		Queue: "team-a", PriorityClassName: "high", ScheduleTimeout: 89500 * time.Millisecond,
		Topology: &podgroup.Topology{Level: "zone", Required: backend != "scheduler-plugins" && backend != "yunikorn"},
		Labels:   map[string]string{"team": "a"}, Annotations: map[string]string{"example.com/note": "<1>"},
	}
	gang.Roles[1].MinMember, gang.Roles[3].Late = new(int32(4)), true
	gang.Roles[1].Subgroup = &podgroup.Subgroup{Size: 2, IndexLabel: "replica", Topology: &podgroup.Topology{Level: "1"}}
	return gang
}

func TestFirstReleasesJobsAreTakenOver(t *testing.T) {
	t.Parallel()
	apply(t, "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 10}")
	for _, backend := range backends.Names() {
		for name, node := range map[string]string{"waiting": "", "running": "node"} {
			t.Run(backend+"/"+name+"/PodsOf", func(t *testing.T) {
				upgrade(t, backend, node, node != "", func(o *operator, gang podgroup.Gang, pods []corev1.Pod) (podgroup.Result, error) {
					return o.gangs.Reconcile(t.Context(), o.job, gang, podgroup.PodsOf(pods, "role"))
				})
			})
			t.Run(backend+"/"+name+"/CountsOf", func(t *testing.T) {
				upgrade(t, backend, node, false, func(o *operator, gang podgroup.Gang, pods []corev1.Pod) (podgroup.Result, error) {
					counts := map[string]podgroup.PodCounts{}
					for _, pod := range pods {
						counts[pod.Labels["role"]] = podgroup.PodCounts{Live: counts[pod.Labels["role"]].Live + 1}
					}
					return o.gangs.Reconcile(t.Context(), o.job, gang, podgroup.CountsOf(counts))
				})
			})
		}
	}
}

func upgrade(t *testing.T, backend, node string, seesBoundPods bool, call func(*operator, podgroup.Gang, []corev1.Pod) (podgroup.Result, error)) {
	o, gang := newOperator(t, backend), gangOfFirstRelease(backend)
	o.job.Name, o.key.Name = o.key.Namespace, o.key.Namespace // KAI needs a name that is unique in the cluster
	text, err := os.ReadFile("testdata/first-release/" + backend + ".yaml")
	harness.Must(t, err)
	var stored firstRelease
	renamed := strings.NewReplacer("uid-job", string(o.job.UID), ": job\n", ": "+o.job.Name+"\n", ": ml\n", ": "+o.job.Namespace+"\n").Replace(string(text))
	harness.Must(t, yaml.Unmarshal([]byte(renamed), &stored))
	for _, object := range stored.Objects {
		harness.Must(t, local.Client.Create(t.Context(), object))
	}
	if backend == "volcano" {
		phase := map[string]string{"": "Inqueue", "node": "Running"}[node]
		harness.Must(t, o.PatchStatus(t.Context(), local.Client, o.key, `{"phase":"`+phase+`"}`))
	}
	var pods []corev1.Pod
	for _, role := range gang.Roles[:2] { // the launcher is late
		for range role.Replicas {
			marks := stored.PodMarks[role.Name]
			pod := corev1.Pod{ObjectMeta: *marks.ObjectMeta.DeepCopy(), Spec: marks.Spec}
			pod.Spec.NodeName = node
			metav1.SetMetaDataLabel(&pod.ObjectMeta, "role", role.Name)
			pods = append(pods, pod)
		}
	}

	connection, _ := harness.Connect(t, o.wire.Wrap(userOf(t, backend)), o.key.Namespace)
	upgraded, err := backends.New(t.Context(), connection, backend, backends.Options{Volcano: volcano.Options{QuotaKeys: true}, KAI: kai.Options{Topology: "datacenter"}})
	harness.Must(t, err)
	o.gangs = harness.Manager(t, upgraded, podgroup.Options{})
	var result podgroup.Result
	for range 2 {
		result, err = call(o, gang, pods)
		harness.Must(t, errors.Join(err, result.Refusal))
	}
	if result.DelayPodCreation() || slices.ContainsFunc(result.Warnings, func(w podgroup.Warning) bool { return w.Field == "pods" }) {
		t.Errorf("pods are held or disowned: %+v, %v", result.Status, result.Warnings)
	}
	for role, want := range stored.PodMarks {
		var got corev1.PodTemplateSpec
		harness.Must(t, result.Decorate(&got, role))
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s pods are marked differently (-old +new):\n%s", role, diff)
		}
	}
	for _, before := range stored.Objects {
		after, writes := o.live(), 0
		if backend == "kai" { // the one migration: it turns eviction off
			harness.Must(t, unstructured.SetNestedField(before.Object, "-1s", "spec", "stalenessGracePeriod"))
			writes++
		}
		if seesBoundPods {
			writes = 1 // the minimum of a gang with a late role does not tell that it is whole
			if record := stall.Parse(after.GetAnnotations()[keys.Recovery]); record.Whole != 6 {
				t.Errorf("got the record %+v for a gang that needs its head, four workers and its launcher", record)
			}
		}
		if diff := cmp.Diff(before.Object["spec"], after.Object["spec"]); diff != "" || after.GetUID() != before.GetUID() || o.wire.GroupWrites(o.key.Namespace) != writes {
			t.Errorf("got %d writes, the UID %s for %s, and (-before +after):\n%s", o.wire.GroupWrites(o.key.Namespace), after.GetUID(), before.GetUID(), diff)
		}
	}
}

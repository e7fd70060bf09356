package scheduler_test

import (
	"fmt"
	"math/rand/v2"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/annotation"
	"github.com/gangkit/gangkit/internal/controller"
	"github.com/gangkit/gangkit/podgroup"
)

// A randomWorkload is what a course knows of its workload.
type randomWorkload struct {
	apiVersion, kind, spec string
	annotations            map[string]string
	// scale is the patch for a count, or "". At most so many pods run for each of count.
	scale       string
	count, each int
	isStaged    bool
	isSuspended bool
	// hasLostRoom is set once the node has shrunk under it, or a stuck pod has held some.
	hasLostRoom bool
	// losses is the number of its pods that have failed or been drained.
	losses int
}

func (w randomWorkload) mostPods() int   { return w.count * w.each }
func (w randomWorkload) completes() bool { return strings.HasPrefix(w.kind, "Job") }

// stageOf is the same for pods that must be bound together.
func (w randomWorkload) stageOf(pod corev1.Pod) string {
	if !w.isStaged {
		return ""
	}
	isLeader := pod.Labels["leaderworkerset.sigs.k8s.io/worker-index"] == "0" || (w.annotations != nil && pod.Annotations[batchv1.JobCompletionIndexAnnotation] == "0")
	return fmt.Sprint(pod.Labels["jobset.sigs.k8s.io/replicatedjob-name"], isLeader)
}

func oneOf[T string | int](random *rand.Rand, choices ...T) T {
	return choices[random.IntN(len(choices))]
}

func randomJobWorkload(random *rand.Rand) randomWorkload {
	w := randomWorkload{apiVersion: "batch/v1", kind: "Job", count: oneOf(random, 2, 3, 4), each: 1, scale: `{"spec":{"parallelism":%d}}`}
	completions := fmt.Sprintf("completions: %d, ", oneOf(random, 2, 5, 7))
	switch random.IntN(4) {
	case 0:
		completions = "" // a work queue
	case 1:
		completions += "completionMode: Indexed, "
	case 2:
		completions = fmt.Sprintf("completions: %d, completionMode: Indexed, ", w.count)
		w.scale = `{"spec":{"parallelism":%[1]d,"completions":%[1]d}}`
	}
	w.spec = fmt.Sprintf("parallelism: %d, %sbackoffLimit: 99, template: SLOW", w.count, completions)
	return w
}

func randomJobSet(random *rand.Rand) randomWorkload {
	w := randomWorkload{apiVersion: jobSets, kind: "JobSet", each: 1}
	order := oneOf(random, "", "", "Ready", "Complete", "InOrder", "exclusive")
	var jobs []string
	for i, name := range []string{"a", "b"} {
		replicas := oneOf(random, 1, 1, 2)
		pods := oneOf(random, 1, 2, 2)
		counts := oneOf(random, "parallelism: %[1]d, completions: %[1]d, ", "parallelism: %d, completions: 3, ",
			`parallelism: %[1]d, completions: %[1]d, successPolicy: {rules: [{succeededIndexes: "0"}]}, `)
		if order == "exclusive" { // the one node is one domain, and so takes one Job
			w.annotations = map[string]string{"alpha.jobset.sigs.k8s.io/exclusive-topology": corev1.LabelHostname}
			replicas = 1 - i
			pods = 3
			counts = "parallelism: %[1]d, completions: %[1]d, "
		}
		counts = fmt.Sprintf(counts, pods)
		if pods == 1 && random.IntN(2) == 0 {
			counts = ""
		}
		var needs string
		if i > 0 && (order == "Ready" || order == "Complete") {
			needs = "dependsOn: [{name: a, status: " + order + "}], "
		}
		if replicas > 0 {
			jobs = append(jobs, fmt.Sprintf("{name: %s, replicas: %d, %stemplate: {spec: {%sbackoffLimit: 0, template: SLOW}}}", name, replicas, needs, counts))
		}
		w.count += replicas * pods
	}
	w.isStaged = order != ""
	w.spec = "failurePolicy: {maxRestarts: 99}, replicatedJobs: [" + strings.Join(jobs, ", ") + "]"
	if order == "InOrder" {
		w.spec += ", startupPolicy: {startupPolicyOrder: InOrder}"
	}
	return w
}

func randomLeaderWorkerSet(random *rand.Rand) randomWorkload {
	w := randomWorkload{apiVersion: leaderWorkerSets, kind: "LeaderWorkerSet", count: oneOf(random, 1, 2), each: oneOf(random, 2, 3), scale: `{"spec":{"replicas":%d}}`}
	startup := oneOf(random, "LeaderCreated", "LeaderReady")
	w.isStaged = startup == "LeaderReady"
	w.spec = fmt.Sprintf("replicas: %d, startupPolicy: %s, leaderWorkerTemplate: {size: %d, restartPolicy: %s, %sworkerTemplate: SLOW}",
		w.count, startup, w.each, oneOf(random, "RecreateGroupOnPodRestart", "None"), oneOf(random, "", "leaderTemplate: SLOW, "))
	return w
}

func randomStatefulSet(random *rand.Rand) randomWorkload {
	w := randomWorkload{apiVersion: "apps/v1", kind: "StatefulSet", count: oneOf(random, 2, 3, 4), each: 1, scale: `{"spec":{"replicas":%d}}`}
	w.spec = strings.Replace(statefulSetOf(w.count), "POD", "SLOW", 1)
	return w
}

var randomKinds = []func(*rand.Rand) randomWorkload{randomJobWorkload, randomJobSet, randomJobSet, randomLeaderWorkerSet, randomStatefulSet}

// step reports whether the event that it drew was possible.
func (c *course) step() bool {
	if c.object == nil {
		return c.resubmitAny()
	}
	if len(c.stuck) > 0 && c.random.IntN(2) == 0 {
		return c.clearStuck()
	}
	if c.hasFinished() || c.isBlocked {
		return c.resubmitAny()
	}
	if c.workload.isSuspended && c.random.IntN(2) == 0 {
		return c.toggleSuspend()
	}
	events := []func() bool{c.resubmitAny, c.succeed, c.succeed, c.fail, c.drain, c.drain, c.rescale, c.toggleSuspend, c.changeRoom, c.changeRoom}
	return events[c.random.IntN(len(events))]()
}

func (c *course) resubmitAny() bool {
	next := randomKinds[c.random.IntN(len(randomKinds))](c.random)
	// The same kind comes twice as often, since only that has the same name.
	if c.object != nil && next.kind != c.workload.kind && c.random.IntN(2) == 0 {
		return false
	}
	// A stuck pod would keep its name, and with exclusive placement its node, from the next.
	if len(c.stuck) > 0 && (!next.completes() || !c.workload.completes() || next.annotations != nil || c.workload.annotations != nil) {
		return false
	}
	c.log("submit a %s %v: %s", next.kind, next.annotations, next.spec)
	if c.object != nil {
		harness.Must(c.t, admin.Delete(c.t.Context(), c.object, client.PropagationPolicy(metav1.DeletePropagationBackground)))
	}
	object := c.manifest(next.apiVersion, next.kind, next.spec)
	object.SetName(strings.ToLower(next.kind))
	object.SetAnnotations(labels.Merge(next.annotations, labels.Set{annotation.RecoveryTimeout: "1h"})) // it is tracked, and never ended
	c.create(object)
	c.workload = next
	c.workload.hasLostRoom = len(c.stuck) > 0
	c.isBlocked = false
	return true
}

// someBound returns up to so many bound pods.
func (c *course) someBound(most int) []corev1.Pod {
	pods := harness.Bound(c.pods)
	c.random.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
	return pods[:min(len(pods), 1+c.random.IntN(most))]
}

func namesOf(pods []corev1.Pod) (names []string) {
	for _, pod := range pods {
		names = append(names, pod.Name)
	}
	return names
}

func (c *course) succeed() bool {
	pods := c.someBound(3)
	if len(pods) == 0 || !c.workload.completes() {
		return false
	}
	c.log("%v succeed", namesOf(pods))
	c.end(corev1.PodSucceeded, pods...)
	return true
}

// mayLose keeps a Job's back-off, which doubles with each pod that it loses, within the test's patience.
func (c *course) mayLose(pods []corev1.Pod) bool {
	if len(pods) == 0 || (c.workload.kind == "Job" && c.workload.losses+len(pods) > 2) {
		return false
	}
	c.workload.losses += len(pods)
	return true
}

func (c *course) fail() bool {
	pods := c.someBound(2)
	if !c.workload.completes() || !c.mayLose(pods) {
		return false
	}
	c.log("%v fail", namesOf(pods))
	c.end(corev1.PodFailed, pods...)
	return true
}

// drain leaves the pods on their node, where they keep their room.
func (c *course) drain() bool {
	pods := c.someBound(2)
	if len(c.stuck) > 0 || c.workload.annotations != nil || !c.mayLose(pods) {
		return false
	}
	c.log("drain %v", namesOf(pods))
	for _, pod := range pods {
		harness.Must(c.t, client.IgnoreNotFound(admin.Delete(c.t.Context(), &pod, client.GracePeriodSeconds(3600))))
	}
	c.stuck = pods
	c.workload.hasLostRoom = true
	c.isBlocked = c.workload.kind != "Job"
	return true
}

// clearStuck may take their room with them.
func (c *course) clearStuck() bool {
	c.log("the drained pods go")
	if c.random.IntN(2) == 0 {
		c.setCapacity(c.capacity - len(c.stuck))
	}
	for _, pod := range c.stuck {
		err := admin.Delete(c.t.Context(), &pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
		harness.Must(c.t, client.IgnoreNotFound(err))
	}
	c.stuck = nil
	c.isBlocked = false
	return true
}

func (c *course) hasFinished() bool {
	return strings.Contains(fmt.Sprint(controller.Condition(c.object)), string(podgroup.ReasonFinished))
}

func (c *course) rescale() bool {
	count := 1 + c.random.IntN(6/c.workload.each)
	if c.workload.scale == "" || count == c.workload.count {
		return false
	}
	c.log("scale to %d", count)
	c.patch(fmt.Sprintf(c.workload.scale, count))
	c.workload.count = count
	return true
}

func (c *course) toggleSuspend() bool {
	if !c.workload.completes() || (!c.workload.isSuspended && c.random.IntN(2) == 0) {
		return false
	}
	c.workload.isSuspended = !c.workload.isSuspended
	c.log("suspend: %t", c.workload.isSuspended)
	c.patch(fmt.Sprintf(`{"spec":{"suspend":%t}}`, c.workload.isSuspended))
	return true
}

// changeRoom most often leaves just enough, or just too little.
func (c *course) changeRoom() bool {
	needed := c.workload.mostPods() + len(c.stuck)
	capacity := max(oneOf(c.random, needed, needed, needed-1, c.random.IntN(9)), len(harness.Bound(c.pods))+len(c.stuck))
	if capacity == c.capacity {
		return false
	}
	c.setCapacity(capacity)
	return true
}

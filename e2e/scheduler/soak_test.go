package scheduler_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/annotation"
	"github.com/gangkit/gangkit/internal/census"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/internal/stall"
)

var crowdSize = flag.Int("crowd", 0, "how many workloads the test of a crowded cluster runs on each scheduler")

// The times are short, so that a run takes minutes. A workload runs, and a lost node stays away, for six timeouts.
const (
	crowdTimeout = 10 * time.Second
	workTime     = 60 * time.Second
	lossInterval = 30 * time.Second
	nodeDowntime = 60 * time.Second
	killInterval = 70 * time.Second
	crowdLimit   = 45 * time.Minute
)

// TestCrowdedClusterFinishesEveryWorkload runs the same crowd twice, side by side. The one with recovery off
// is only measured, for as long as the other takes.
func TestCrowdedClusterFinishesEveryWorkload(t *testing.T) {
	if *crowdSize == 0 {
		t.Skip("make soak runs it")
	}
	onEachSchedulerAlone(t, func(d *deployed) {
		backend := d.scheduler.Backend
		on := newCrowd(d, crowdTimeout)
		off := newCrowd(&deployed{job: newJob(d.t, backend, 0), scheduler: d.scheduler}, 0)
		start := time.Now()
		for len(on.left) > 0 && time.Since(start) < crowdLimit {
			time.Sleep(time.Second)
			on.tick()
			off.tick()
		}
		summarize("%s: in %s, %s; with recovery off, %s", backend, time.Since(start).Round(time.Second), on, off)
		for _, w := range on.left {
			d.t.Errorf("%s has not finished: %v", w.object.GetName(), admin.Get(d.t.Context(), client.ObjectKeyFromObject(w.object), w.object))
			d.t.Log(w.object.Object["status"])
		}
		d.awaitNoGroup()
		d.awaitGated(0)
		on.checkFailures()
	})
}

// A crowd is a namespace with a quota, whose nodes have room for a fifth of its pods.
type crowd struct {
	*deployed
	random *rand.Rand
	left   []*crowdMember
	// up are the nodes, of two devices each. down has when each lost one returns.
	up   []string
	down []time.Time

	ticked, lostAt, killedAt time.Time
	kills, lostPods          int
	// These are in device-seconds.
	offered, stalled float64
}

// A crowdMember does its work only while all its pods run, and starts over if they stop.
type crowdMember struct {
	object *unstructured.Unstructured
	size   int
	// whole is its pods since wholeSince, or nil.
	whole      []corev1.Pod
	wholeSince time.Time
}

func newCrowd(d *deployed, timeout time.Duration) *crowd {
	now := time.Now()
	c := &crowd{deployed: d, random: rand.New(rand.NewPCG(*randomSeed, 0)), ticked: now, lostAt: now, killedAt: now}
	c.install()
	var pods int
	for i := range *crowdSize {
		w := c.randomMember(i)
		w.object.SetName(fmt.Sprintf("w%03d", i))
		w.object.SetAnnotations(map[string]string{annotation.RecoveryTimeout: timeout.String()})
		c.left = append(c.left, w)
		pods += w.size
	}
	for range max(pods/5/2, 3) {
		c.addDevices()
	}
	c.setQuota(3 * len(c.up))
	for _, w := range c.left {
		c.create(w.object)
	}
	return c
}

func (c *crowd) randomMember(i int) *crowdMember {
	size := oneOf(c.random, 2, 3, 4)
	job := func(pods int, template string) string {
		return fmt.Sprintf("parallelism: %d, completions: %[1]d, backoffLimit: 99, template: %s", pods, template)
	}
	first := "replicatedJobs: [{name: a, template: {spec: {" + job(1, "SLOW") + "}}}, "
	rest := "template: {spec: {" + job(size-1, "POD") + "}}}]"
	leaders := fmt.Sprintf("leaderWorkerTemplate: {size: %d, leaderTemplate: SLOW, workerTemplate: POD}", size)
	shape := [][3]string{
		{"batch/v1", "Job", job(size, "POD")},
		{jobSets, "JobSet", first + "{name: b, " + rest},
		{jobSets, "JobSet", first + "{name: b, dependsOn: [{name: a, status: Ready}], " + rest},
		{leaderWorkerSets, "LeaderWorkerSet", leaders},
		{leaderWorkerSets, "LeaderWorkerSet", "startupPolicy: LeaderReady, " + leaders},
	}[i%5]
	return &crowdMember{object: c.manifest(shape[0], shape[1], shape[2]), size: size}
}

func (c *crowd) String() string {
	return fmt.Sprintf("%d of %d workloads finished, and stalled gangs held %.1f%% of the device time", *crowdSize-len(c.left), *crowdSize, 100*c.stalled/c.offered)
}

func (c *crowd) addDevices() {
	c.addRoom(2)
	c.up = append(c.up, fmt.Sprint(c.owner.Namespace, "-node-", c.nodes))
}

func (c *crowd) tick() {
	elapsed := time.Since(c.ticked).Seconds()
	c.ticked = time.Now()
	c.offered += elapsed * float64(2*len(c.up))
	bound := slices.DeleteFunc(c.live(), func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" })
	c.left = slices.DeleteFunc(c.left, func(w *crowdMember) bool {
		own := slices.DeleteFunc(slices.Clone(bound), func(pod corev1.Pod) bool { return !strings.HasPrefix(pod.Name, w.object.GetName()) })
		if len(own) < w.size && !slices.ContainsFunc(own, isLoading) {
			c.stalled += elapsed * float64(len(own))
		}
		return c.work(w, own)
	})

	if len(c.down) > 0 && time.Now().After(c.down[0]) {
		c.down = c.down[1:]
		c.addDevices()
	}
	if time.Since(c.lostAt) > lossInterval && len(c.up) > 2 {
		c.loseNode()
	}
	if time.Since(c.killedAt) > killInterval {
		c.killedAt = time.Now()
		c.kills++
		harness.Must(c.t, c.release.Kill(c.kills%2))
		harness.Must(c.t, c.release.Start(c.t.Context(), c.kills%2))
	}
}

// work reports whether the workload has finished.
func (c *crowd) work(w *crowdMember, bound []corev1.Pod) bool {
	isGone := func(pod corev1.Pod) bool {
		return !slices.ContainsFunc(bound, func(other corev1.Pod) bool { return other.UID == pod.UID })
	}
	if slices.ContainsFunc(w.whole, isGone) {
		c.t.Errorf("%s has been ended after it was whole for %s", w.object.GetName(), time.Since(w.wholeSince))
		c.logEvents(w)
		w.whole = nil
	}
	if w.whole == nil && len(bound) == w.size && !slices.ContainsFunc(bound, func(pod corev1.Pod) bool { return !census.IsReady(&pod) }) && !c.isEnding(bound[0]) {
		w.whole = bound
		w.wholeSince = time.Now()
	}
	if w.whole == nil || time.Since(w.wholeSince) < workTime {
		return false
	}
	if w.object.GetKind() == "LeaderWorkerSet" {
		harness.Must(c.t, admin.Delete(c.t.Context(), w.object))
	} else {
		c.end(corev1.PodSucceeded, bound...)
	}
	return true
}

// isEnding finds a gang whose last pods were bound, in the room of another, after its ending had begun.
// It goes by the stored record, since the controller may be killed before it writes the condition.
func (c *crowd) isEnding(member corev1.Pod) bool {
	group := c.scheduler.Object()
	harness.Must(c.t, admin.Get(c.t.Context(), client.ObjectKey{Namespace: member.Namespace, Name: c.groupOf(member)}, group))
	return stall.Parse(group.GetAnnotations()[keys.Recovery]).HasGivenWay()
}

func (c *crowd) logEvents(w *crowdMember) {
	var events corev1.EventList
	harness.Must(c.t, admin.List(c.t.Context(), &events, client.InNamespace(c.owner.Namespace)))
	c.t.Log("whole since", w.wholeSince)
	for _, event := range events.Items {
		if strings.HasPrefix(event.InvolvedObject.Name, w.object.GetName()) {
			c.t.Log(event.CreationTimestamp, event.InvolvedObject.Name, event.Reason, event.Message)
		}
	}
}

func (c *crowd) loseNode() {
	i := c.random.IntN(len(c.up))
	node := c.up[i]
	c.up = slices.Delete(c.up, i, i+1)
	c.lostAt = time.Now()
	c.down = append(c.down, c.lostAt.Add(nodeDowntime))
	harness.Must(c.t, admin.Delete(c.t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}))
	time.Sleep(500 * time.Millisecond) // a binding may be under way
	for _, pod := range c.live() {
		if pod.Spec.NodeName != node {
			continue
		}
		c.lostPods++
		harness.Must(c.t, client.IgnoreNotFound(admin.Delete(c.t.Context(), &pod, client.GracePeriodSeconds(0))))
		for _, w := range c.left {
			if strings.HasPrefix(pod.Name, w.object.GetName()) {
				w.whole = nil
			}
		}
	}
}

// checkFailures finds a pod that was counted as failed because its gang gave way.
func (c *crowd) checkFailures() {
	var jobs batchv1.JobList
	harness.Must(c.t, admin.List(c.t.Context(), &jobs, client.InNamespace(c.owner.Namespace)))
	var failed int
	for _, job := range jobs.Items {
		failed += int(job.Status.Failed)
	}
	if failed > c.lostPods {
		c.t.Errorf("the Jobs count %d failed pods, and only %d were on lost nodes", failed, c.lostPods)
	}
}

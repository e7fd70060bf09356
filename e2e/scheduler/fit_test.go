package scheduler_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/fit"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

var fitClusters = flag.Int("fit-clusters", 200, "the number of random clusters on which package fit meets each scheduler")

// A trial is one gang on a random cluster. Several share a scheduler, and a selector keeps each to its own nodes.
type trial struct {
	t       *testing.T
	own     *localcluster.Cluster
	backend podgroup.Description
	seed    int
	random  *rand.Rand

	owner   *metav1.PartialObjectMetadata
	gang    podgroup.Gang
	cluster fit.Cluster
	request fit.Request
	report  fit.Report
	created bool
	status  podgroup.Status
}

func TestGangThatDoesNotFitIsNeverBound(t *testing.T) {
	const atOnce = 25
	for _, scheduler := range harness.Storing() {
		backend := scheduler.Backend
		t.Run(backend, func(t *testing.T) {
			needLocal(t, backend)
			own := harness.StartCluster(t, localcluster.Options{Backends: []string{backend}, Schedulers: []string{backend}, GarbageCollector: true})
			connection, _ := harness.Connect(t, own.Config)
			gangs := harness.Manager(t, harness.Backend(t, connection, backend), podgroup.Options{})
			verdicts, bound := map[fit.Verdict]int{}, 0
			for first := 0; first < *fitClusters; first += atOnce {
				var trials []*trial
				for seed := first; seed < min(first+atOnce, *fitClusters); seed++ {
					trials = append(trials, newTrial(t, own, gangs, seed))
				}
				settle(t, connection.GetCache(), gangs, trials)
				for _, each := range trials {
					verdicts[each.report.Verdict]++
					switch isBound := each.status.Reason == podgroup.ReasonScheduled; {
					case isBound && each.report.Verdict != fit.MayFit:
						t.Errorf("seed %d: the gang is bound, against: %s", each.seed, each.report.Cause)
					case isBound:
						bound++
					case each.report.Verdict == fit.MayFit:
						t.Logf("seed %d: it may fit, and is %s: %s", each.seed, each.status.Reason, each.status.Message)
					}
					each.remove(gangs)
				}
				harness.Must(t, own.Client.DeleteAllOf(t.Context(), &corev1.Node{}))
			}
			// Either would also hold for arithmetic that proves nothing, or a scheduler that binds nothing.
			if verdicts[fit.MayFit] > *fitClusters*3/4 || bound < verdicts[fit.MayFit]*3/4 {
				t.Errorf("the verdicts are %v, and %d gangs were bound", verdicts, bound)
			}
			summarize("%s: of %d random gangs, %d can never fit and %d do not fit now; %d may fit, and %d of those were bound",
				backend, *fitClusters, verdicts[fit.Never], verdicts[fit.NotNow], verdicts[fit.MayFit], bound)
		})
	}
}

// settle returns when the scheduler has bound or refused each gang, and has then bound no more for a while.
func settle(t *testing.T, cache client.Reader, gangs *podgroup.Manager, trials []*trial) {
	lastNews := time.Now()
	harness.Eventually(t, func() error {
		time.Sleep(400 * time.Millisecond)
		var undecided error
		for _, each := range trials {
			before := each.status.Reason
			if each.reconcile(cache, gangs); each.status.Reason != before {
				lastNews = time.Now()
			}
			switch each.status.Reason {
			case podgroup.ReasonScheduled, podgroup.ReasonUnschedulable, podgroup.ReasonOverCapacity, podgroup.ReasonAwaitingPods, podgroup.ReasonStalled:
			default:
				undecided = fmt.Errorf("seed %d: %+v", each.seed, each.status)
			}
		}
		if undecided != nil {
			return undecided
		}
		return harness.Unless(time.Since(lastNews) > 3*time.Second, "the gangs' reasons still change")
	})
}

func (r *trial) reconcile(cache client.Reader, gangs *podgroup.Manager) {
	var pods corev1.PodList
	harness.Must(r.t, cache.List(r.t.Context(), &pods, client.InNamespace(r.owner.Namespace), client.HasLabels{"role"}))
	state, err := gangs.Reconcile(r.t.Context(), r.owner, r.gang, podgroup.PodsOf(pods.Items, "role"))
	harness.Must(r.t, err)
	if r.status = state.Status; r.created || state.DelayPodCreation() {
		return
	}
	for _, role := range r.gang.Roles {
		for i := range role.Replicas {
			pod, err := state.NewPod(role.Name)
			harness.Must(r.t, err)
			pod.Name = fmt.Sprint(role.Name, "-", i)
			metav1.SetMetaDataLabel(&pod.ObjectMeta, "role", role.Name)
			if err := r.own.Client.Create(r.t.Context(), pod); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "exceeded quota") {
				harness.Must(r.t, err)
			}
		}
	}
	r.created = true
}

func (r *trial) remove(gangs *podgroup.Manager) {
	harness.Must(r.t, r.own.Client.DeleteAllOf(r.t.Context(), &corev1.Pod{}, client.InNamespace(r.owner.Namespace), client.GracePeriodSeconds(0)))
	_, err := gangs.Release(r.t.Context(), r.owner)
	harness.Must(r.t, err)
}

func newTrial(t *testing.T, own *localcluster.Cluster, gangs *podgroup.Manager, seed int) *trial {
	r := &trial{t: t, own: own, backend: gangs.Describe(), seed: seed, random: rand.New(rand.NewPCG(uint64(seed), 0))}
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: harness.Namespace(t, own.Client), Name: fmt.Sprint("job-", seed)}}
	harness.Must(t, own.Client.Create(t.Context(), owner))
	r.owner = &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: owner.ObjectMeta}

	racks := r.addNodes()
	r.chooseGang()
	if r.oneIn(4) && r.backend.Has(podgroup.FeatureRequiredTopology) {
		r.requireOneRack(racks)
	}
	if r.oneIn(6) {
		r.request.Quotas = []corev1.ResourceQuota{addQuota(t, own, owner.Namespace, r.between(1, 10))}
	}
	if limit := testjob.Amounts(gpu, fmt.Sprint(r.between(1, 5))); r.oneIn(6) && addQueue(t, own, r.backend.Name, owner.Namespace, "", limit) {
		r.gang.Queue, r.request.Queues = owner.Namespace, []fit.Queue{{Name: owner.Namespace, Hard: limit}}
	}
	plan, err := gangs.Plan(t.Context(), r.owner, r.gang)
	harness.Must(t, err)
	if r.request.Backend, r.request.Group = r.backend, plan.Group.DeepCopy(); r.gang.Topology != nil {
		r.request.Group.Spec.Topology.Level = rackLabel
	}
	r.report = r.cluster.Check(r.request)
	return r
}

func (r *trial) oneIn(times int) bool      { return r.random.IntN(times) == 0 }
func (r *trial) between(low, high int) int { return low + r.random.IntN(high-low+1) }

func (r *trial) amounts(cpu, memory, gpus int) corev1.ResourceList {
	return testjob.Amounts("cpu", fmt.Sprint(cpu*500, "m"), "memory", fmt.Sprint(memory, "Gi"), gpu, fmt.Sprint(gpus))
}

// addNodes returns the names of the nodes in each rack.
func (r *trial) addNodes() map[string][]string {
	ctx, racks := r.t.Context(), map[string][]string{}
	for i := range r.between(2, 6) {
		name, rack := fmt.Sprint(r.owner.Namespace, "-", i), fmt.Sprint(r.owner.Namespace, "-rack-", r.between(0, 1))
		capacity := r.amounts(r.between(4, 10), r.between(4, 12), 2*r.between(1, 2))
		capacity[corev1.ResourcePods] = testjob.Amounts("pods", fmt.Sprint(r.between(1, 5)))["pods"]
		labels := map[string]string{"trial": r.owner.Namespace, rackLabel: rack, zoneLabel: "only", "pool": fmt.Sprint(min(r.between(0, 3), 1))}
		harness.Must(r.t, r.own.AddNode(ctx, name, labels, capacity))
		node := &corev1.Node{}
		harness.Must(r.t, r.own.Client.Get(ctx, client.ObjectKey{Name: name}, node))
		if node.Spec.Unschedulable = r.oneIn(12); r.oneIn(5) {
			effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule}
			node.Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: effects[r.between(0, 2)]}}
		}
		harness.Must(r.t, r.own.Client.Update(ctx, node))
		if r.cluster.AddNode(node); r.oneIn(2) {
			r.cluster.AddPod(addBoundPod(r.t, r.own, r.owner.Namespace, name, r.amounts(r.between(1, 4), r.between(1, 4), r.between(0, 2))))
		}
		racks[rack] = append(racks[rack], name)
	}
	return racks
}

func (r *trial) chooseGang() {
	var pods int
	for _, name := range []string{"worker", "server"}[:r.between(1, 2)] {
		role := testjob.Role(name, int32(r.between(1, 4)))
		spec := &role.Template.Spec
		spec.Containers[0].Resources = corev1.ResourceRequirements{Limits: r.amounts(r.between(1, 5), r.between(1, 5), r.between(0, 2))}
		if spec.NodeSelector = map[string]string{"trial": r.owner.Namespace}; r.oneIn(6) {
			spec.NodeSelector["pool"] = "1"
		}
		if r.oneIn(6) {
			spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "pool", Operator: corev1.NodeSelectorOpNotIn, Values: []string{"0"}}}}},
			}}}
		}
		if r.oneIn(3) {
			spec.Tolerations = []corev1.Toleration{{Key: "dedicated", Operator: corev1.TolerationOpExists}}
		}
		r.gang.Roles, pods = append(r.gang.Roles, role), pods+int(role.Replicas)
	}
	if r.oneIn(4) {
		r.gang.MinMember = new(int32(r.between(1, pods)))
	}
}

func (r *trial) requireOneRack(racks map[string][]string) {
	r.gang.Topology = &podgroup.Topology{Level: rackLabel, Required: true}
	var manifests []string
	switch r.backend.Name {
	case "volcano":
		r.gang.Topology.Level = "1"
		for rack, nodes := range racks {
			members := "{type: Node, selector: {exactMatch: {name: " + strings.Join(nodes, "}}}, {type: Node, selector: {exactMatch: {name: ") + "}}}"
			manifests = append(manifests, fmt.Sprintf("{apiVersion: topology.volcano.sh/v1alpha1, kind: HyperNode, metadata: {name: %s}, spec: {tier: 1, members: [%s]}}", rack, members))
		}
	case "kai":
		manifests = []string{kaiTopology}
	}
	for _, manifest := range manifests {
		_, err := r.own.Apply(r.t.Context(), manifest)
		harness.Must(r.t, err)
	}
}

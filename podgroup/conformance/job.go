package conformance

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/testing/kubelet"
	"github.com/gangkit/gangkit/podgroup"
)

const (
	jobLabel  = "job"
	roleLabel = "role"
)

// A job is the smallest operator: it uses the library as the manual says to.
type job struct {
	*world
	owner   *corev1.ConfigMap
	gang    podgroup.Gang
	options []podgroup.EnsureOption
	// follows makes the job join the group that gang names.
	follows bool
	// onlyCounts hides the pods from the library.
	onlyCounts bool
	// completions, if set, makes the first role run that many pods in waves.
	completions int32
	// startLate lets the late roles' pods be created.
	startLate bool
	// delayPods keeps any pod from being created.
	delayPods bool
	// editPod, if set, changes a pod after the library has built it.
	editPod func(pod *corev1.Pod, index int32)
	// run is part of the pods' names. Some schedulers remember a name.
	run int

	pods  []corev1.Pod
	state podgroup.Result
	// placed are the bound pods that the job has not deleted.
	placed map[string]types.UID
}

func (w *world) newJob(name string, gang podgroup.Gang) *job {
	w.Helper()
	// A unique name: not every scheduler goes by namespaces.
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, GenerateName: name + "-"}}
	w.must(w.cluster.Client.Create(w.ctx, owner))
	owner.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMap"))
	gang.Queue = w.cluster.Queue
	j := &job{world: w, owner: owner, gang: gang, placed: map[string]types.UID{}}
	w.jobs = append(w.jobs, j)
	return j
}

// reconcile returns the pods to create.
func (j *job) reconcile() []*corev1.Pod {
	j.Helper()
	j.readPods()
	if j.completions > 0 {
		j.gang.Roles[0].Remaining = new(j.completions - int32(j.inPhase(corev1.PodSucceeded)))
	}
	j.gang.RunID = fmt.Sprintf("%s-%d", j.owner.UID, j.run)
	call, pods := j.gangs.Reconcile, podgroup.PodsOf(j.pods, roleLabel)
	if j.follows {
		call = j.gangs.Follow
	}
	if j.onlyCounts {
		pods = countsOf(j.pods)
	}
	var err error
	if j.state, err = call(j.ctx, j.owner, j.gang, pods, j.options...); !apierrors.IsConflict(err) { // the scheduler writes the group too
		j.must(err)
	}
	if j.gang.Suspended {
		clear(j.placed)
		j.must(j.cluster.Client.DeleteAllOf(j.ctx, &corev1.Pod{}, client.InNamespace(j.namespace), client.MatchingLabels{jobLabel: j.owner.Name}))
	}
	if j.state.DelayPodCreation() || j.delayPods {
		return nil
	}
	return j.missingPods()
}

// readPods fails any case in which a bound pod goes that the job did not delete.
func (j *job) readPods() {
	j.Helper()
	var list corev1.PodList
	j.must(j.cluster.Client.List(j.ctx, &list, client.InNamespace(j.namespace), client.MatchingLabels{jobLabel: j.owner.Name}))
	j.pods = list.Items
	if j.node.Status.NodeInfo.KubeletVersion == "" {
		j.must(kubelet.Sync(j.ctx, j.cluster.Client, j.pods))
	}
	placed := map[string]types.UID{}
	for _, pod := range j.pods {
		j.check(!rejectedByKubelet(&pod), "the kubelet rejected the pod %s: %s: %s", pod.Name, pod.Status.Reason, pod.Status.Message)
		if pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil {
			placed[pod.Name] = pod.UID
		}
	}
	for name, uid := range j.placed {
		j.check(placed[name] == uid, "the bound pod %s was evicted: %v", name, j)
	}
	j.placed = placed
}

// rejectedByKubelet finds a pod that has a node and never had room on it. A pod that has run
// and failed has its reason on a container.
func rejectedByKubelet(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" && pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != ""
}

func countsOf(pods []corev1.Pod) podgroup.Pods {
	byRole := map[string]podgroup.PodCounts{}
	for _, pod := range pods {
		counts := byRole[pod.Labels[roleLabel]]
		switch {
		case pod.Status.Phase == corev1.PodFailed:
		case pod.Status.Phase == corev1.PodSucceeded:
			counts.Succeeded++
		case pod.DeletionTimestamp != nil:
			counts.Terminating++
		case pod.Spec.NodeName != "":
			counts.Live, counts.Bound = counts.Live+1, counts.Bound+1
		default:
			counts.Live++
		}
		byRole[pod.Labels[roleLabel]] = counts
	}
	return podgroup.CountsOf(byRole)
}

func (j *job) missingPods() (missing []*corev1.Pod) {
	j.Helper()
	for _, role := range j.gang.Roles {
		wanted := role.Replicas
		if role.Remaining != nil {
			wanted = j.completions - *role.Remaining + min(role.Replicas, *role.Remaining)
		}
		for i := range wanted {
			name := j.podName(role.Name, i)
			if (role.Late && !j.startLate) || slices.ContainsFunc(j.pods, func(pod corev1.Pod) bool { return pod.Name == name }) {
				continue
			}
			var index string
			if role.Subgroup != nil {
				index = role.SubgroupIndexes[i/role.Subgroup.Size]
			}
			pod, err := j.state.NewSubgroupPod(role.Name, index)
			j.must(err)
			if pod.Name = name; j.editPod != nil {
				j.editPod(pod, i)
			}
			metav1.SetMetaDataLabel(&pod.ObjectMeta, jobLabel, j.owner.Name)
			metav1.SetMetaDataLabel(&pod.ObjectMeta, roleLabel, role.Name)
			missing = append(missing, pod)
		}
	}
	return missing
}

func (j *job) suspend() {
	j.Helper()
	j.gang.Suspended = true
	j.until(j.owner.Name+" released", func() bool { return len(j.pods) == 0 && j.group() == nil })
}

func (j *job) resume() {
	j.gang.Suspended = false
	j.run++
}

// group returns the job's stored group, or nil.
func (j *job) group() *podgroup.PodGroup {
	j.Helper()
	groups, err := j.cluster.Backend.List(j.ctx, podgroup.ListRequest{Namespace: j.namespace, OwnerUID: j.owner.UID})
	if j.must(err); len(groups) == 0 {
		return nil
	}
	return groups[0]
}

func (j *job) podName(role string, index int32) string {
	return fmt.Sprintf("%s-%s-%d-%d", j.owner.Name, role, j.run, index)
}

func (j *job) deletePod(role string, index int32) {
	j.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: j.namespace, Name: j.podName(role, index)}}
	delete(j.placed, pod.Name)
	j.must(j.cluster.Client.Delete(j.ctx, pod))
}

func (j *job) inPhase(phase corev1.PodPhase) (count int) {
	for _, pod := range j.pods {
		if pod.DeletionTimestamp == nil && pod.Status.Phase == phase {
			count++
		}
	}
	return count
}

// bound counts finished pods too.
func (j *job) bound() int { return len(j.placed) }

func (j *job) isScheduled() bool { return j.state.Condition().Status == metav1.ConditionTrue }

func (j *job) String() string {
	return fmt.Sprintf("%s has %d of %d pods bound, %s: %s", j.owner.Name, j.bound(), len(j.pods), j.state.Status.Reason, j.state.Status.Message)
}

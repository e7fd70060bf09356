package scheduler_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/podgroup"
)

// A randomSpec is a job of the random test. It is stored under the job's name in its owner, a
// ConfigMap. The operator answers under the same name in that ConfigMap's annotations.
type randomSpec struct {
	Call           call
	Heads, Workers int32
	// MinWorkers is zero unless the job is elastic.
	MinWorkers int32
	// InPairs lists the workers as replicas of two, so that two of the schedulers split the gang.
	InPairs bool
	// Completions is zero unless the workers run in waves.
	Completions         int32
	Suspended, OptedOut bool
	// Spoiled makes the gang invalid.
	Spoiled bool
	// Setting is the value of the owner's settingKeys, or "".
	Setting string
	// Blocked keeps pods from being created, as a quota would.
	Blocked bool
	// Slow pods stay Pending until the test lets them run.
	Slow         bool
	GraceSeconds int64
}

// A call is how the operator passes a job to the library.
type call string

const (
	callReconcile call = "Reconcile"
	// callSet is for all the jobs of one owner.
	callSet call = "ReconcileSet"
	// callFollow has the pods made by a child of the owner.
	callFollow call = "Follow"
)

// settingKeys are annotations that Volcano's and KAI's groups inherit, and that move no pod here.
var settingKeys = map[string]string{"volcano": "sla-waiting-time", "kai": "kai.scheduler/preemption-delay"}

// An answer is what the operator last made of a job.
type answer struct {
	Seen           randomSpec
	Status, Reason string
}

func toJSON[T randomSpec | answer](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func (s randomSpec) String() string { return toJSON(s) }

func (s randomSpec) gang(room corev1.ResourceName, pods []corev1.Pod) podgroup.Gang {
	head, worker := harness.Role("head", s.Heads, room), harness.Role("worker", s.Workers, room)
	if s.MinWorkers > 0 {
		worker.MinMember = new(min(s.MinWorkers, s.Workers))
	}
	if s.Completions > 0 {
		worker.Remaining = new(max(s.Completions-count(pods, "worker", isSucceeded), 0))
	}
	if s.InPairs {
		worker.Subgroup = &podgroup.Subgroup{Size: 2, IndexLabel: "pair"}
		worker.SubgroupIndexes = s.pairs()
	}
	gang := podgroup.Gang{Roles: []podgroup.Role{head, worker}, Suspended: s.Suspended, Finished: s.isFinished(pods)}
	for _, role := range gang.Roles {
		pod := &role.Template.Spec
		pod.RestartPolicy = corev1.RestartPolicyNever
		pod.TerminationGracePeriodSeconds = &s.GraceSeconds
		pod.Containers[0].Command = []string{"sleep", "infinity"}
		if s.Slow {
			pod.InitContainers = []corev1.Container{{Name: "wait", Image: "main"}}
		}
	}
	if s.OptedOut {
		gang.Mode = podgroup.ModeOff
	}
	if s.Spoiled {
		gang.MinMember = new(int32(-1))
	}
	return gang
}

func (s randomSpec) pairs() (indexes []string) {
	for i := int32(0); s.InPairs && i < s.Workers/2; i++ {
		indexes = append(indexes, fmt.Sprint(i))
	}
	return indexes
}

// wanted returns how many pods of a role should exist, the succeeded ones included.
func (s randomSpec) wanted(role string, pods []corev1.Pod) int32 {
	switch {
	case s.Suspended:
		return 0
	case role == "head":
		return s.Heads
	case s.Completions > 0:
		return min(count(pods, role, isSucceeded)+s.Workers, s.Completions)
	default:
		return s.Workers
	}
}

// toRun returns how many pods of a role should be running.
func (s randomSpec) toRun(role string, pods []corev1.Pod) int32 {
	return max(s.wanted(role, pods)-count(pods, role, isSucceeded), 0)
}

func (s randomSpec) isFinished(pods []corev1.Pod) bool {
	return !s.Suspended && s.toRun("head", pods)+s.toRun("worker", pods) == 0
}

// A randomOperator keeps pods with fixed names, and replaces those that fail.
type randomOperator struct {
	client.Client
	gangs *podgroup.Manager
	room  corev1.ResourceName
	// deleted holds the UIDs of the pods that the operator or the test has deleted.
	deleted *sync.Map
}

// An ownedJob is one of an owner's jobs in one reconcile.
type ownedJob struct {
	name  string
	spec  randomSpec
	pods  []corev1.Pod
	state podgroup.Result
	// isDelayed is also set for a follower while its owner delays.
	isDelayed bool
}

func (o *randomOperator) Reconcile(ctx context.Context, owner *corev1.ConfigMap) (ctrl.Result, error) {
	var list corev1.PodList
	if err := o.List(ctx, &list, client.MatchingLabels{"owner": owner.Name}); err != nil {
		return ctrl.Result{}, err
	}
	jobs, err := jobsOf(owner, list.Items)
	if err != nil {
		return ctrl.Result{}, err
	}
	var requeueAfter time.Duration
	if owner.Labels["call"] == string(callSet) {
		requeueAfter, err = o.reconcileSet(ctx, owner, jobs, list.Items)
	} else if len(jobs) == 1 {
		requeueAfter, err = o.reconcileJob(ctx, owner, jobs[0])
	}
	errs := []error{err}

	wanted := sets.New[string]()
	answers := map[string]string{}
	for _, job := range jobs {
		errs = append(errs, o.createPods(ctx, owner, job, wanted))
		condition := job.state.Condition()
		answers[job.name] = toJSON(answer{job.spec, string(condition.Status), condition.Reason})
	}
	for _, pod := range list.Items {
		if pod.DeletionTimestamp == nil && (!wanted.Has(pod.Name) || pod.Status.Phase == corev1.PodFailed) {
			o.deleted.Store(pod.UID, true)
			errs = append(errs, client.IgnoreNotFound(o.Delete(ctx, &pod, client.Preconditions{UID: &pod.UID})))
		}
	}
	if !maps.Equal(owner.Annotations, answers) {
		owner.Annotations = answers
		errs = append(errs, client.IgnoreNotFound(o.Update(ctx, owner)))
	}
	return ctrl.Result{RequeueAfter: requeueAfter}, errors.Join(errs...)
}

func jobsOf(owner *corev1.ConfigMap, pods []corev1.Pod) (jobs []*ownedJob, _ error) {
	for _, name := range slices.Sorted(maps.Keys(owner.Data)) {
		job := &ownedJob{name: name}
		job.pods = slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return pod.Labels["job"] != name })
		if err := json.Unmarshal([]byte(owner.Data[name]), &job.spec); err != nil {
			return nil, err
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

func (o *randomOperator) reconcileSet(ctx context.Context, owner *corev1.ConfigMap, jobs []*ownedJob, pods []corev1.Pod) (time.Duration, error) {
	gangs := make([]podgroup.Gang, len(jobs))
	for i, job := range jobs {
		gangs[i] = job.spec.gang(o.room, job.pods)
		gangs[i].Name = job.name
	}
	set, err := o.gangs.ReconcileSet(ctx, owner, gangs, podgroup.PodsOf(pods, "role"))
	for i, job := range jobs {
		job.state = set.Results[i]
	}
	return set.RequeueAfter, err
}

func (o *randomOperator) reconcileJob(ctx context.Context, owner *corev1.ConfigMap, job *ownedJob) (time.Duration, error) {
	annotated := owner.DeepCopy()
	for _, key := range settingKeys {
		metav1.SetMetaDataAnnotation(&annotated.ObjectMeta, key, job.spec.Setting)
	}
	gang := job.spec.gang(o.room, job.pods)
	pods := podgroup.PodsOf(job.pods, "role")
	own, err := o.gangs.Reconcile(ctx, annotated, gang, pods)
	job.state = own
	if job.spec.Call != callFollow {
		return own.RequeueAfter, err
	}

	child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: owner.Namespace, Name: owner.Name + "-child"}}
	_, childErr := controllerutil.CreateOrUpdate(ctx, o.Client, child, func() error { return controllerutil.SetControllerReference(owner, child, o.Scheme()) })
	if childErr != nil {
		job.state = podgroup.Result{}
		return 0, childErr
	}
	job.isDelayed = own.DelayPodCreation()
	job.state, childErr = o.gangs.Follow(ctx, child, gang, pods)
	return own.RequeueAfter, errors.Join(err, childErr)
}

// createPods adds the names of all the job's pods to wanted.
func (o *randomOperator) createPods(ctx context.Context, owner *corev1.ConfigMap, job *ownedJob, wanted sets.Set[string]) error {
	mayCreate := !job.state.DelayPodCreation() && !job.isDelayed && !job.spec.Blocked
	var errs []error
	for _, role := range []string{"head", "worker"} {
		for i := range job.spec.wanted(role, job.pods) {
			name := fmt.Sprintf("%s-%s-%d", job.name, role, i)
			wanted.Insert(name)
			if !mayCreate || slices.ContainsFunc(job.pods, func(pod corev1.Pod) bool { return pod.Name == name }) {
				continue
			}
			var pair string
			if role == "worker" && job.spec.InPairs {
				pair = fmt.Sprint(i / 2)
			}
			pod, err := job.state.NewSubgroupPod(role, pair)
			if err == nil {
				pod.Name = name
				pod.Labels["job"] = job.name
				pod.Labels["owner"] = owner.Name
				err = client.IgnoreAlreadyExists(o.Create(ctx, pod))
			}
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func ownerOfPod(_ context.Context, pod client.Object) []ctrl.Request {
	return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: pod.GetNamespace(), Name: pod.GetLabels()["owner"]}}}
}

// count takes "" for any role.
func count(pods []corev1.Pod, role string, matches func(corev1.Pod) bool) (n int32) {
	for _, pod := range pods {
		if (role == "" || pod.Labels["role"] == role) && matches(pod) {
			n++
		}
	}
	return n
}

func isSucceeded(pod corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded && pod.DeletionTimestamp == nil
}

func isUnfinished(pod corev1.Pod) bool {
	return pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

func takesRoom(pod corev1.Pod) bool { return pod.Spec.NodeName != "" && isUnfinished(pod) }

func isPlaced(pod corev1.Pod) bool { return takesRoom(pod) && pod.DeletionTimestamp == nil }

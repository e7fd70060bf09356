package workload

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/internal/census"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
)

// LeaderWorkerSet sets these on each pod.
const (
	setNameLabel     = "leaderworkerset.sigs.k8s.io/name"
	groupIndexLabel  = "leaderworkerset.sigs.k8s.io/group-index"
	workerIndexLabel = "leaderworkerset.sigs.k8s.io/worker-index"
	revisionLabel    = "leaderworkerset.sigs.k8s.io/template-revision-hash"
	sizeAnnotation   = "leaderworkerset.sigs.k8s.io/size"
)

const (
	// roleLabel tells which of the two templates a pod is from.
	roleLabel = keys.Prefix + "role"
	// anyReplica is the part in the name of the group that the templates are marked with. No such
	// group is stored, so a pod that misses the webhook waits, and does not start alone.
	anyReplica  = "replica"
	maxReplicas = 5000
)

type leaderWorkerSet struct {
	Replicas      *int32 `json:"replicas"`
	StartupPolicy string `json:"startupPolicy"`
	Template      struct {
		Size   *int32                  `json:"size"`
		Leader *corev1.PodTemplateSpec `json:"leaderTemplate"`
		Worker corev1.PodTemplateSpec  `json:"workerTemplate"`
		// These two make the pods of a template differ.
		Subgroups *struct{}                      `json:"subGroupPolicy"`
		Claims    []corev1.PersistentVolumeClaim `json:"volumeClaimTemplates"`
	} `json:"leaderWorkerTemplate"`
}

func readLeaderWorkerSet(w *Workload) (kind, error) {
	const at = "spec.leaderWorkerTemplate."
	s, err := readField[leaderWorkerSet](w, "spec")
	if err := cmp.Or(err, notNegative("spec.replicas", s.Replicas)); err != nil {
		return nil, err
	}
	if size := s.size(); size < 1 {
		return nil, contract.Invalid(field.Invalid(field.NewPath(at+"size"), size, "must be at least 1"))
	}
	add := func(role string, stored *corev1.PodTemplateSpec) error {
		t := template{role: role, path: at + role + "Template", countPath: at + "size", stored: stored}
		return w.addTemplate(t, w.object.Object, "spec", "leaderWorkerTemplate", role+"Template")
	}
	if s.Template.Leader != nil {
		err = add("leader", s.Template.Leader)
	}
	return &s, cmp.Or(err, add("worker", &s.Template.Worker))
}

func (s *leaderWorkerSet) size() int32 { return ptr.Deref(s.Template.Size, 1) }

// A replica is the pods of one index and revision. leader is nil if it is made from the workers' template.
type replica struct {
	size           int32
	leader, worker *corev1.PodTemplateSpec
	// pods is the number that exist. The workers are created once isLed is set, if they wait for their leader at all.
	pods  int32
	isLed bool
}

func (s *leaderWorkerSet) asSpecified(w *Workload) replica {
	r := replica{size: s.size(), worker: w.templates[len(w.templates)-1].without}
	if s.Template.Leader != nil {
		r.leader = w.templates[0].without
	}
	return r
}

// leaderStep returns how far a leader must come before its workers are created, or nil if they do not wait.
func (s *leaderWorkerSet) leaderStep(w *Workload) func(*corev1.Pod) bool {
	switch {
	case s.StartupPolicy == "LeaderReady":
		return census.IsReady
	case isExclusive(w):
		return func(leader *corev1.Pod) bool { return leader.Spec.NodeName != "" }
	default:
		return nil
	}
}

func isExclusive(w *Workload) bool {
	return w.object.GetAnnotations()["leaderworkerset.sigs.k8s.io/exclusive-topology"] != ""
}

// A layout is what all the replicas have in common.
type layout struct {
	leaderStep func(*corev1.Pod) bool
	isVaried   bool
}

func (s *leaderWorkerSet) layout(w *Workload) layout {
	podsDiffer := isExclusive(w) || s.Template.Subgroups != nil || len(s.Template.Claims) > 0
	return layout{s.leaderStep(w), w.isVaried(w.templates[0], podsDiffer)}
}

func (l layout) gang(w *Workload, part string, r replica) podgroup.Gang {
	// It replaces a pod that has succeeded.
	role := func(name string, pods int32, template *corev1.PodTemplateSpec) podgroup.Role {
		return podgroup.Role{Name: name, Replicas: pods, Remaining: &pods, Template: template, Varied: l.isVaried}
	}
	roles := []podgroup.Role{role("worker", r.size, r.worker)}
	if r.leader != nil {
		roles = []podgroup.Role{role("leader", 1, r.leader), role("worker", r.size-1, r.worker)}
	}
	if l.leaderStep != nil && r.size > 1 {
		deferred := r.size - 1
		if r.isLed || r.pods >= r.size {
			deferred = 0
		}
		roles[len(roles)-1].Deferred = &deferred
	}
	return w.newGang(part, roles...)
}

func (s *leaderWorkerSet) planned(w *Workload) (gangs []podgroup.Gang, _ error) {
	replicas := ptr.Deref(s.Replicas, 1)
	if replicas > maxReplicas {
		return nil, contract.Invalid(field.TooMany(field.NewPath("spec", "replicas"), int(replicas), maxReplicas))
	}
	shared := s.layout(w)
	for i := range replicas {
		gangs = append(gangs, shared.gang(w, fmt.Sprint(i, "-revision"), s.asSpecified(w)))
	}
	return gangs, nil
}

// members goes by the names of the StatefulSets: the leaders' has the set's own, and each of the others its leader's.
// A pod has nothing of the set's UID, or of its leader's.
func (*leaderWorkerSet) members(w *Workload, children Children) func(*corev1.Pod) bool {
	name := w.object.GetName()
	created := w.object.GetCreationTimestamp()
	leaders := map[string]*corev1.Pod{}
	for i := range children.Pods {
		if pod := &children.Pods[i]; pod.Labels[workerIndexLabel] == "0" && census.IsLive(pod) {
			leaders[pod.Name] = pod
		}
	}
	return func(pod *corev1.Pod) bool {
		controller := controllerName(pod, appsv1.GroupName, statefulSetKind)
		isWorker := controller == name+"-"+pod.Labels[groupIndexLabel]
		return controller == name || (isWorker && !outlivesLeader(pod, leaders[controller], created))
	}
}

// outlivesLeader finds a worker that awaits the garbage collector. leader is the live one of its name, or nil.
func outlivesLeader(worker, leader *corev1.Pod, setCreated metav1.Time) bool {
	isOlderThan := func(other metav1.Time) bool {
		return !worker.CreationTimestamp.IsZero() && worker.CreationTimestamp.Before(&other)
	}
	// A set that is created again takes over the replicas whose leaders have not been deleted yet.
	isTakenOver := leader != nil && leader.CreationTimestamp.Before(&setCreated)
	// Only until the leader is bound, since a restore from a backup creates pods in any order.
	hasNewLeader := leader != nil && leader.Spec.NodeName == "" && isOlderThan(leader.CreationTimestamp)
	return hasNewLeader || (isOlderThan(setCreated) && !isTakenOver)
}

// current goes by the pods. The object has neither its revision nor the templates of older
// ones, and does not tell which replicas a rollout has added.
func (s *leaderWorkerSet) current(w *Workload, members []*corev1.Pod, _ []batchv1.Job) (gangs []podgroup.Gang, _ string, _ error) {
	shared := s.layout(w)
	identity := w.identity()
	replicas := map[string]replica{}
	indexes := sets.New[string]()
	// A webhook may have sized the workers differently, and the total must not change with the order of a list.
	byName := slices.SortedFunc(slices.Values(members), func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	for _, pod := range byName {
		if pod.DeletionTimestamp != nil || pod.Annotations[keys.Workload] != identity {
			continue
		}
		part := replicaOf(pod)
		r, isSeen := replicas[part]
		if !isSeen {
			r = s.asSpecified(w)
		}
		r.add(pod, shared)
		replicas[part] = r
		indexes.Insert(replicaIndexOf(pod))
	}
	for _, part := range slices.Sorted(maps.Keys(replicas)) {
		gangs = append(gangs, shared.gang(w, part, replicas[part]))
	}
	if indexes.Len() < int(ptr.Deref(s.Replicas, 1)) {
		return gangs, roleLabel, errReplicasMissing
	}
	return gangs, roleLabel, nil
}

func (r *replica) add(pod *corev1.Pod, shared layout) {
	isLeader := pod.Labels[workerIndexLabel] == "0"
	if size, err := strconv.ParseInt(pod.Annotations[sizeAnnotation], 10, 32); err == nil && (r.pods == 0 || !isLeader) {
		r.size = int32(size)
	}
	r.pods++
	if isLeader && shared.leaderStep != nil {
		r.isLed = shared.leaderStep(pod)
	}
	template := &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	switch {
	case pod.Labels[roleLabel] == "leader":
		r.leader = template
	case isLeader:
		r.leader = nil
		r.worker = template
	default:
		r.worker = template
	}
}

var errReplicasMissing = errors.New("some replicas have no pod in a gang yet")

func (s *leaderWorkerSet) partOf(pod *corev1.Pod) string { return replicaOf(pod) }

func (s *leaderWorkerSet) roleOf(pod *corev1.Pod) string {
	if s.Template.Leader != nil && pod.Labels[workerIndexLabel] == "0" {
		return "leader"
	}
	return "worker"
}

func replicaOf(pod *corev1.Pod) string { return replicaIndexOf(pod) + "-" + pod.Labels[revisionLabel] }

// replicaIndexOf does not count on LeaderWorkerSet's own webhook having run, which labels a leader.
func replicaIndexOf(pod *corev1.Pod) string {
	return cmp.Or(pod.Labels[groupIndexLabel], pod.Name[strings.LastIndex(pod.Name, "-")+1:])
}

// DecoratePod gives a new pod of a decorated LeaderWorkerSet the name of its replica's group. It
// does no I/O, and does not change any other pod. The pod needs its name and namespace.
func DecoratePod(pod *corev1.Pod) {
	if pod == nil || pod.Annotations[keys.Workload] != leaderWorkerSetKind+"/"+pod.Labels[setNameLabel] {
		return
	}
	name := func(part string) string {
		return groupName(leaderWorkerSetKind, pod.Namespace, pod.Labels[setNameLabel], part)
	}
	standIn, own := name(anyReplica), name(replicaOf(pod))
	renamed := func(marks map[string]string) map[string]string {
		marks = maps.Clone(marks)
		for key, value := range marks {
			if value == standIn {
				marks[key] = own
			}
		}
		return marks
	}
	pod.Labels, pod.Annotations = renamed(pod.Labels), renamed(pod.Annotations)
	if group := pod.Spec.SchedulingGroup; group != nil && ptr.Deref(group.PodGroupName, "") == standIn {
		pod.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: &own}
	}
}

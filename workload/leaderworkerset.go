package workload

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/gangkit/gangkit/internal/backend/contract"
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
	leaderIsBound  bool
}

func (s *leaderWorkerSet) asSpecified(w *Workload) replica {
	r := replica{size: s.size(), worker: w.templates[len(w.templates)-1].without}
	if s.Template.Leader != nil {
		r.leader = w.templates[0].without
	}
	return r
}

func (s *leaderWorkerSet) gang(w *Workload, part string, r replica) podgroup.Gang {
	// With either, the workers are created only once their leader is placed. From then on the gang waits for all of them.
	late := !r.leaderIsBound && (s.StartupPolicy == "LeaderReady" || w.object.GetAnnotations()["leaderworkerset.sigs.k8s.io/exclusive-topology"] != "")
	if r.leader == nil {
		return w.newGang(part, podgroup.Role{Name: "worker", Replicas: r.size, Template: r.worker, Late: late})
	}
	return w.newGang(part, podgroup.Role{Name: "leader", Replicas: 1, Template: r.leader}, podgroup.Role{Name: "worker", Replicas: r.size - 1, Template: r.worker, Late: late})
}

func (s *leaderWorkerSet) planned(w *Workload) (gangs []podgroup.Gang, _ error) {
	replicas := ptr.Deref(s.Replicas, 1)
	if replicas > maxReplicas {
		return nil, contract.Invalid(field.TooMany(field.NewPath("spec", "replicas"), int(replicas), maxReplicas))
	}
	for i := range replicas {
		gangs = append(gangs, s.gang(w, fmt.Sprint(i, "-revision"), s.asSpecified(w)))
	}
	return gangs, nil
}

// current goes by the pods. The object has neither its revision nor the templates of older
// ones, and does not tell which replicas a rollout has added.
func (s *leaderWorkerSet) current(w *Workload, children Children) (gangs []podgroup.Gang, _ string, _ error) {
	pods, replicas, indexes := slices.Clone(children.Pods), map[string]replica{}, map[string]bool{}
	// A webhook may have sized the workers differently, and the total must not change with the order of a list.
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	for i := range pods {
		pod := &pods[i]
		if pod.DeletionTimestamp != nil || pod.Annotations[keys.Workload] != w.identity() {
			continue
		}
		index := replicaIndexOf(pod)
		part, template := replicaOf(pod), &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
		r, seen := replicas[part]
		if !seen {
			r = s.asSpecified(w)
		}
		if size, err := strconv.ParseInt(pod.Annotations[sizeAnnotation], 10, 32); err == nil && (!seen || pod.Labels[workerIndexLabel] != "0") {
			r.size = int32(size)
		}
		r.leaderIsBound = r.leaderIsBound || (pod.Labels[workerIndexLabel] == "0" && pod.Spec.NodeName != "")
		switch {
		case pod.Labels[roleLabel] == "leader":
			r.leader = template
		case pod.Labels[workerIndexLabel] == "0":
			r.leader, r.worker = nil, template
		default:
			r.worker = template
		}
		replicas[part], indexes[index] = r, true
	}
	for _, part := range slices.Sorted(maps.Keys(replicas)) {
		gangs = append(gangs, s.gang(w, part, replicas[part]))
	}
	if len(indexes) < int(ptr.Deref(s.Replicas, 1)) {
		return gangs, roleLabel, errReplicasMissing
	}
	return gangs, roleLabel, nil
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

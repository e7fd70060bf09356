package inspect

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/fit"
	"github.com/gangkit/gangkit/internal/cli/plan"
	"github.com/gangkit/gangkit/internal/names"
	"github.com/gangkit/gangkit/podgroup"
)

// A stored group does not say what its pods ask for. That comes from the pods or, until they exist,
// from the job that owns the group.

// shapes are pod specs, cut down to what decides where a pod fits.
type shapes map[string]*corev1.PodSpec

// slim keeps a pod's marks, owners, state and shape. Pods of one shape share its parts.
func (s shapes) slim(pod *corev1.Pod) *corev1.Pod {
	var whole resourcehelper.PodResourcesOptions
	shape := &corev1.PodSpec{
		NodeSelector: pod.Spec.NodeSelector, Tolerations: pod.Spec.Tolerations,
		Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: resourcehelper.PodRequests(pod, whole), Limits: resourcehelper.PodLimits(pod, whole)}}},
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		shape.Affinity = &corev1.Affinity{NodeAffinity: affinity.NodeAffinity}
	}
	encoded, _ := shape.Marshal() // it cannot fail, and it sorts map keys
	if s[string(encoded)] == nil {
		s[string(encoded)] = shape
	}
	slim := &corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: *s[string(encoded)], Status: corev1.PodStatus{Phase: pod.Status.Phase}}
	slim.ManagedFields = nil
	slim.Spec.NodeName, slim.Spec.SchedulingGates, slim.Spec.SchedulingGroup = pod.Spec.NodeName, pod.Spec.SchedulingGates, pod.Spec.SchedulingGroup
	if pod.Spec.NodeName == "" {
		slim.Status.Conditions = pod.Status.Conditions
	}
	return slim
}

func requestsOf(slim *corev1.Pod) corev1.ResourceList {
	return slim.Spec.Containers[0].Resources.Requests
}

func sameShape(a, b *corev1.PodSpec) bool { return &a.Containers[0] == &b.Containers[0] }

// plans are those of each owner that is a kind of job which gangkit can read.
type plans map[types.UID][]podgroup.Plan

// specOf returns nil if the owner does not tell the group's roles.
func (p plans) specOf(ctx context.Context, in *Inspector, s *scheduler, group *podgroup.PodGroup) (*podgroup.Spec, error) {
	owner := principalOwner(group.OwnerReferences)
	if owner == nil || !slices.Contains(plan.Kinds(), owner.Kind) {
		return nil, nil
	}
	if _, read := p[owner.UID]; !read {
		var err error
		if p[owner.UID], err = in.planOwner(ctx, s, owner); err != nil {
			return nil, err
		}
	}
	for _, each := range p[owner.UID] {
		// A LeaderWorkerSet's groups are all alike, and are named by a revision that no plan knows.
		if each.Group != nil && (names.IsOfGang(group.Name, each.Group.Name) || owner.Kind == "LeaderWorkerSet" ||
			(len(p[owner.UID]) == 1 && each.Group.Spec.MinMember == group.Spec.MinMember)) {
			return &each.Group.Spec, nil
		}
	}
	return nil, nil
}

func (in *Inspector) planOwner(ctx context.Context, s *scheduler, owner *metav1.OwnerReference) ([]podgroup.Plan, error) {
	object := &unstructured.Unstructured{}
	object.SetAPIVersion(owner.APIVersion)
	object.SetKind(owner.Kind)
	err := in.connection.GetAPIReader().Get(ctx, client.ObjectKey{Namespace: in.namespace, Name: owner.Name}, object)
	if in.isForbidden(err, "objects of kind "+owner.Kind) || apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	// The pods still tell of a job that cannot be planned, as one of another operator's may be.
	job, unreadable := plan.Read(object)
	if unreadable != nil {
		return nil, nil
	}
	if owner.Kind == "LeaderWorkerSet" { // its replicas are alike
		job.Gangs = job.Gangs[:min(len(job.Gangs), 1)]
	}
	gangs, err := in.Manager(ctx, s.name)
	if err != nil {
		return nil, err
	}
	plans, _ := job.Plan(ctx, gangs, func(string) {})
	return plans, nil
}

// questionOf describes a stored group to package fit. planned is the owner's spec for it, or nil.
func questionOf(s *scheduler, stored *podgroup.PodGroup, planned *podgroup.Spec, pods []*corev1.Pod) *question {
	var roles []podgroup.RoleSpec
	if planned != nil {
		roles = slices.Clone(planned.Roles)
	}
	inStages := slices.ContainsFunc(roles, func(role podgroup.RoleSpec) bool { return role.Late || role.Deferred > 0 })
	group := stored.DeepCopy()
	q := &question{Request: fit.Request{Backend: s.Describe(), Group: group, Pods: map[string]podgroup.PodCounts{}}}
	known := len(roles) > 0
	// reshaped counts each role's pods that differ from its first, and so are taken as another role.
	reshaped := map[string]int32{}
	// stems has, for each role that is named after its pods, the start that their names share.
	stems := map[int]string{}
	for _, pod := range pods {
		if !isLive(pod) && pod.Status.Phase != corev1.PodSucceeded {
			continue
		}
		_, named := s.ReadMember(pod)
		i := q.roleFor(roles, known, pod, named)
		if i < 0 {
			i, roles = len(roles), append(roles, podgroup.RoleSpec{Name: unusedName(roles, cmp.Or(named, stemOf(pod)))})
			if named == "" {
				stems[i] = stemOf(pod)
			}
		} else if stem, guessed := stems[i]; guessed {
			stems[i] = patternFor(stem, stemOf(pod))
		}
		role, counts := &roles[i], q.Pods[roles[i].Name]
		if base, _, isSplit := strings.Cut(role.Name, "#"); isSplit {
			reshaped[base]++
		}
		if counts == (podgroup.PodCounts{}) { // a pod has been through admission, and its template has not
			role.PodResources, role.Template = requestsOf(pod), &corev1.PodTemplateSpec{Spec: pod.Spec}
			role.Template.Spec.NodeName = ""
			role.Template.Spec.SchedulingGroup = nil // so that replicas are alike
		}
		switch {
		case !isLive(pod):
			counts.Succeeded++
		case pod.Spec.NodeName != "":
			counts.Live, counts.Bound = counts.Live+1, counts.Bound+1
		default:
			counts.Live++
		}
		q.Pods[role.Name], role.Replicas = counts, max(role.Replicas, counts.Live)
	}
	// What the scheduler enforces is in the stored group alone. Of a gang in stages, that is only the stage at hand.
	var roleMinimums int64
	for _, role := range stored.Spec.Roles {
		roleMinimums += int64(role.MinMember)
	}
	for i := range roles {
		role := &roles[i]
		enforced := cmp.Or(stored.Spec.Role(role.Name), &podgroup.RoleSpec{})
		role.Topology = enforced.Topology
		role.Subgroup = enforced.Subgroup
		role.Replicas = max(role.Replicas-reshaped[role.Name], q.Pods[role.Name].Live)
		switch {
		case inStages:
			role.MinMember = min(role.MinMember, role.Replicas)
		// Volcano then ignores them, and a KAI group with minSubGroup needs only some of its roles.
		case roleMinimums > int64(stored.Spec.MinMember):
			role.MinMember = 0
		default:
			role.MinMember = max(enforced.MinMember-reshaped[role.Name], 0)
		}
	}
	if inStages {
		group.Spec.MinMember = planned.MinMember
		q.Backend.CountsSucceededPods = true // nothing has taken those out of a plan
	}
	for _, i := range slices.Sorted(maps.Keys(stems)) {
		if old := roles[i].Name; strings.HasSuffix(stems[i], "*") {
			roles[i].Name = unusedName(roles, stems[i])
			q.Pods[roles[i].Name] = q.Pods[old]
			delete(q.Pods, old)
		}
	}
	if group.Spec.Roles = roles; !known {
		q.addMissingPods()
	}
	return q
}

// roleFor returns the position of the pod's role, or -1 if it needs one of its own.
func (q *question) roleFor(roles []podgroup.RoleSpec, known bool, pod *corev1.Pod, named string) int {
	hasPlace := func(role podgroup.RoleSpec) bool {
		return q.Pods[role.Name].Live+q.Pods[role.Name].Succeeded < role.Replicas
	}
	mayHold := func(role podgroup.RoleSpec) bool {
		return q.Pods[role.Name] == (podgroup.PodCounts{}) || sameShape(&role.Template.Spec, &pod.Spec)
	}
	isLabelled := func(role podgroup.RoleSpec) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(pod.Labels)), func(value string) bool { return strings.EqualFold(value, role.Name) })
	}
	for _, matches := range []func(podgroup.RoleSpec) bool{
		func(role podgroup.RoleSpec) bool { return role.Name == named },
		func(role podgroup.RoleSpec) bool { return known && hasPlace(role) && isLabelled(role) },
		func(role podgroup.RoleSpec) bool {
			return known && hasPlace(role) && equality.Semantic.DeepEqual(role.PodResources, requestsOf(pod))
		},
		func(role podgroup.RoleSpec) bool { return known && hasPlace(role) },
		func(role podgroup.RoleSpec) bool {
			return q.Pods[role.Name].Live > 0 && (named == "" || strings.HasPrefix(role.Name, named+"#"))
		},
	} {
		if i := slices.IndexFunc(roles, func(role podgroup.RoleSpec) bool { return matches(role) && mayHold(role) }); i >= 0 {
			return i
		}
	}
	return -1
}

// stemOf is a pod's name without its number or random suffix.
func stemOf(pod *corev1.Pod) string {
	return cmp.Or(strings.TrimRight(cmp.Or(pod.GenerateName, pod.Name), "-0123456789"), pod.Name)
}

// patternFor returns a name, or a prefix and an asterisk, that covers a and b.
func patternFor(a, b string) string {
	if a == b {
		return a
	}
	shared := 0
	for shared < min(len(a), len(b)) && a[shared] == b[shared] {
		shared++
	}
	return a[:shared] + "*"
}

func unusedName(roles []podgroup.RoleSpec, name string) string {
	if slices.ContainsFunc(roles, func(role podgroup.RoleSpec) bool { return role.Name == name }) {
		return fmt.Sprintf("%s#%d", name, len(roles)+1)
	}
	return name
}

// addMissingPods stands in for the pods of the minimum that do not exist, when no job tells of them.
func (q *question) addMissingPods() {
	spec := &q.Group.Spec
	missing := spec.MinMember
	for _, counts := range q.Pods {
		if missing -= counts.Live; q.Backend.CountsSucceededPods {
			missing -= counts.Succeeded
		}
	}
	hasOnlyTotal := len(spec.Roles) == 0 && len(spec.MinResources) > 0
	if missing > 0 && !hasOnlyTotal {
		spec.Roles = append(spec.Roles, podgroup.RoleSpec{Name: unusedName(spec.Roles, "uncreated"), Replicas: missing})
		q.assumed = append(q.assumed, "the size of the pods that do not exist yet")
	}
}

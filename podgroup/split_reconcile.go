package podgroup

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/internal/ability"
)

// A holding is what an owner has under one group's name.
type holding struct {
	stored bool
	pods   []*corev1.Pod
}

func (h holding) has(matches func(*corev1.Pod) bool) bool {
	return slices.ContainsFunc(h.pods, matches)
}

func isLive(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

func isBound(pod *corev1.Pod) bool { return isLive(pod) && pod.Spec.NodeName != "" }

// ownGroups returns the owner's groups that are the operator's to keep or delete.
func (m *Manager) ownGroups(ctx context.Context, request request) ([]*PodGroup, error) {
	if !m.stores || validateOwner(request.owner) != nil {
		return nil, nil // each gang's own pass reports a bad owner
	}
	uid := request.owner.GetUID()
	groups, err := m.backend.List(ctx, ListRequest{Namespace: request.owner.GetNamespace(), OwnerUID: uid, Brief: true})
	return slices.DeleteFunc(groups, func(group *PodGroup) bool { return !group.OwnedBy(uid) || group.MadeByScheduler }), err
}

// holdingsOf sorts groups and pods by the group's name.
func (m *Manager) holdingsOf(groups []*PodGroup, pods *Pods) map[string]holding {
	holdings := make(map[string]holding, len(groups))
	for _, group := range groups {
		holdings[group.Name] = holding{stored: true}
	}
	if marks, ok := ability.Of[MemberReader](m.backend); ok && pods.list != nil {
		for pod := range pods.list {
			name, _ := marks.ReadMember(pod)
			holdings[name] = holding{holdings[name].stored, append(holdings[name].pods, pod)}
		}
	}
	return holdings
}

// reconcileWithSpares finds the spare groups that a gang has, whether or not it still wants any.
func (m *Manager) reconcileWithSpares(ctx context.Context, request request) (Result, error) {
	if !m.splitsReplicas || request.pods.counts != nil || isNil(request.owner) {
		return m.reconcileGang(ctx, request, nil)
	}
	groups, err := m.ownGroups(ctx, request)
	if !request.gang.listsReplicas() && !slices.ContainsFunc(groups, func(group *PodGroup) bool { return prefixOfSpare(group.Name) != "" }) {
		return m.reconcileAndReport(ctx, request) // which meets any error of the list again
	}
	prefix, spares := sparePrefix(m.groupName(request)), m.holdingsOf(groups, request.pods)
	var others []*corev1.Pod
	maps.DeleteFunc(spares, func(name string, held holding) bool {
		if prefixOfSpare(name) != prefix {
			others = append(others, held.pods...)
		}
		return prefixOfSpare(name) != prefix
	})
	request.pods, request.updateErr = request.pods.only(others), err
	return m.reconcileGang(ctx, request, spares)
}

// reconcileGang is reconcileAndReport for a gang that may need several groups. spares has those
// that exist or have pods, and is nil in a call that cannot keep any.
func (m *Manager) reconcileGang(ctx context.Context, request request, spares map[string]holding) (Result, error) {
	whole := request
	var parts split
	if m.splits(request.gang) && !isNil(request.owner) {
		var err error
		name := m.groupName(request)
		if parts, err = m.splitGang(request.gang, name, m.homesOf(request, name, spares)); err == nil && spares == nil && len(parts.spares) > 0 {
			err = errSplitNeedsPods
		}
		if request.gang.stopped().Reason != "" {
			parts.spares = nil // only its marks are needed
		} else if request.updateErr = cmp.Or(err, request.updateErr); err == nil {
			request.gang, request.warnings = &parts.minimum, parts.warnings
		}
	}
	if strays := strayPods(whole, spares); len(strays) > 0 {
		request.pods = request.pods.only(slices.AppendSeq(strays, request.pods.list))
	}
	result, err := m.reconcileAndReport(ctx, request)
	if len(spares)+len(parts.groupOf) == 0 && request.gang == whole.gang {
		return result, err
	}
	if result.marker.roles, result.marker.spares = whole.gang.Roles, parts.groupOf; parts.groupOf == nil {
		result.marker.spares = m.storedSpares(whole, spares)
	}
	if err != nil { // the spares stay as they are
		return result, err
	}
	return m.reconcileSpares(ctx, whole, result, parts.spares, spares)
}

// rolesOfPods returns a function that gives a pod's role, or the zero Role.
func rolesOfPods(request request) func(*corev1.Pod) Role {
	if request.pods.roleLabel == "" && len(request.gang.Roles) == 1 {
		return func(*corev1.Pod) Role { return request.gang.Roles[0] }
	}
	roles := map[string]Role{}
	for _, role := range request.gang.Roles {
		roles[strings.ToLower(role.Name)] = role
	}
	return func(pod *corev1.Pod) Role { return roles[strings.ToLower(pod.Labels[request.pods.roleLabel])] }
}

// strayPods are in spare groups although their role no longer lists its replicas. The gang's own
// group must count them, or it would wait for as many more.
func strayPods(request request, spares map[string]holding) (strays []*corev1.Pod) {
	if len(spares) == 0 {
		return nil
	}
	roleOf := rolesOfPods(request)
	for _, held := range spares {
		for _, pod := range held.pods {
			if role := roleOf(pod); role.Name != "" && !role.isListed() {
				strays = append(strays, pod)
			}
		}
	}
	return strays
}

// homesOf returns the group that the live pods of each listed replica name: the gang's own, or a spare.
func (m *Manager) homesOf(request request, own string, spares map[string]holding) map[replicaKey]string {
	homes := map[replicaKey]string{}
	if spares == nil {
		return homes
	}
	roleOf := rolesOfPods(request)
	note := func(group string, pods []*corev1.Pod) {
		for _, pod := range pods {
			if role := roleOf(pod); role.Subgroup != nil && isLive(pod) {
				homes[replicaKey{role.Subgroup.nameIn(role.Name), pod.Labels[role.Subgroup.IndexLabel]}] = group
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(spares)) {
		note(name, spares[name].pods)
	}
	note(own, m.holdingsOf(nil, request.pods)[own].pods)
	return homes
}

// storedSpares is for a gang that cannot be split as it is now. Its replicas stay in the spare groups that they have.
func (m *Manager) storedSpares(request request, spares map[string]holding) map[replicaKey]string {
	groupOf, prefix := map[replicaKey]string{}, sparePrefix(m.groupName(request))
	for _, role := range request.gang.Roles {
		if !role.isListed() {
			continue
		}
		for _, index := range role.SubgroupIndexes {
			key := replicaKey{role.Subgroup.nameIn(role.Name), index}
			if held := spares[spareName(prefix, key)]; held.stored || held.has(isLive) {
				groupOf[key] = spareName(prefix, key)
			}
		}
	}
	return groupOf
}

// reconcileSpares stores a spare's group once the minimum is bound, and keeps it while it has pods.
func (m *Manager) reconcileSpares(ctx context.Context, whole request, result Result, wanted []spare, held map[string]holding) (Result, error) {
	var errs []error
	pass := func(gang Gang) Result {
		part := request{owner: whole.owner, gang: &gang, pods: whole.pods.only(held[gang.Name].pods), option: whole.option, isSpare: true}
		own, err := m.reconcileAndReport(ctx, part)
		result.Operation, result.RequeueAfter = cmp.Or(result.Operation, own.Operation), sooner(result.RequeueAfter, own.RequeueAfter)
		errs = append(errs, err)
		return own
	}
	unwanted := maps.Clone(held)
	for _, needed := range []bool{true, false} {
		isDue := result.Status.State == StateScheduled
		for _, part := range wanted {
			own := held[part.gang.Name]
			if isInUse := own.has(isBound) || (own.stored && own.has(isLive)); part.needed != needed || (!isDue && !isInUse) {
				continue
			}
			if delete(unwanted, part.gang.Name); result.Group != nil { // its pods are marked with that class
				part.gang.PriorityClassName = result.Group.Spec.PriorityClassName
			}
			if status := pass(part.gang).Status; needed && result.Status.State == StateScheduled {
				result.Status = status
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unwanted)) {
		if mode := m.convention.modeOf(whole.gang); unwanted[name].stored {
			pass(Gang{Name: name, Mode: ModeOff, Finished: mode == ModeGang || whole.gang.stopped().Reason != ""})
		}
	}
	return result, cmp.Or(errs...)
}

package podgroup

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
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
	if marks, ok := m.backend.(MemberReader); ok && pods.list != nil {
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
	if m.splits(request.gang) && !isNil(request.owner) && request.gang.stopped().Reason == "" {
		var err error
		name := m.groupName(request)
		if parts, err = m.splitGang(request.gang, name, m.homesOf(request, name, spares)); err == nil && spares == nil && len(parts.spares) > 0 {
			err = errSplitNeedsPods
		}
		if request.updateErr = cmp.Or(err, request.updateErr); err == nil {
			request.gang, request.warnings = &parts.minimum, parts.warnings
		}
	}
	result, err := m.reconcileAndReport(ctx, request)
	if len(spares)+len(parts.spares) == 0 && request.gang == whole.gang {
		return result, err
	}
	result.marker.roles, result.marker.spares = whole.gang.Roles, parts.groupOf
	if err != nil { // the spares stay as they are, and their replicas stay in them
		result.marker.spares = m.homesOf(whole, "", spares)
		return result, err
	}
	return m.reconcileSpares(ctx, whole, result, parts.spares, spares)
}

// homesOf returns the group that the live pods of each listed replica name: the gang's own, or a spare.
func (m *Manager) homesOf(request request, own string, spares map[string]holding) map[replicaKey]string {
	homes, roles := map[replicaKey]string{}, map[string]Role{}
	if spares == nil {
		return homes
	}
	for _, role := range request.gang.Roles {
		roles[strings.ToLower(role.Name)] = role
	}
	note := func(group string, pods []*corev1.Pod) {
		for _, pod := range pods {
			role := roles[strings.ToLower(pod.Labels[request.pods.roleLabel])]
			if request.pods.roleLabel == "" && len(request.gang.Roles) == 1 {
				role = request.gang.Roles[0]
			}
			if role.Subgroup != nil && isLive(pod) {
				homes[replicaKey{role.Subgroup.nameIn(role.Name), pod.Labels[role.Subgroup.IndexLabel]}] = group
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(spares)) {
		note(name, spares[name].pods)
	}
	if own != "" {
		note(own, m.holdingsOf(nil, request.pods)[own].pods)
	}
	return homes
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
			if part.needed != needed || !(isDue || own.has(isBound) || (own.stored && own.has(isLive))) {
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

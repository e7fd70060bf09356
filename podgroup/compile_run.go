package podgroup

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gangkit/gangkit/internal/census"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/internal/names"
)

// groupOfRun returns the name of the group of a gang's run, and the owner's groups of its earlier runs. The answer must not
// depend on what is left of a predecessor, or two replicas of a webhook could put one gang's pods into two groups.
func (m *Manager) groupOfRun(ctx context.Context, j *job, gang, run string, hasOptedOut bool) (name string, earlier []*PodGroup, _ error) {
	if (run == "" && (!hasOptedOut || j.isDryRun)) || !m.stores || j.follows {
		return gang, nil, nil
	}
	if run == "" { // it need not know of its runs to release their groups
		groups, _ := m.backend.List(ctx, ListRequest{Namespace: j.namespace, NamePrefix: names.RunPrefix(gang), Brief: true}) // the next step reports a failure
		return gang, slices.DeleteFunc(groups, func(group *PodGroup) bool { return !j.owns(group) }), nil
	}
	name = names.Run(gang, run)
	if j.isDryRun {
		return name, nil, nil
	}
	groups, err := m.readRuns(ctx, j.namespace, gang, true)
	isNamed := func(group *PodGroup) bool { return group.Name == name }
	if err == nil && len(groups) > 0 && !slices.ContainsFunc(groups, isNamed) {
		groups, err = m.readRuns(ctx, j.namespace, gang, false)
	}
	if err != nil {
		return name, nil, err
	}
	if !slices.ContainsFunc(groups, isNamed) {
		name = m.inheritedName(j, groups, gang, run)
	}
	return name, slices.DeleteFunc(groups, func(group *PodGroup) bool { return group.Name == name || !j.owns(group) }), nil
}

// inheritedName looks for a group that the run has from before it had a name, or from an orphaning delete or a backup.
func (m *Manager) inheritedName(j *job, groups []*PodGroup, gang, run string) string {
	for _, group := range groups {
		record := group.Annotations[keys.Run]
		isOfEarlierRun := record != j.recordOf(run) && strings.HasPrefix(record, string(j.reference.UID))
		isClaimed := j.option.claimOrphan && len(group.OwnerReferences) == 0 && group.DeletionTimestamp == nil
		if isClaimed || (j.owns(group) && !isOfEarlierRun) {
			return group.Name
		}
	}
	// Unless that is an earlier run's, it is lost, or the job has taken over its predecessor's pods.
	inUse := m.groupInUse(j, gang)
	if inUse != "" && !slices.ContainsFunc(groups, func(group *PodGroup) bool { return group.Name == inUse && j.owns(group) }) {
		return inUse
	}
	return names.Run(gang, run)
}

// recordOf has the owner too, since another owner's record says nothing of this one's runs.
func (j *job) recordOf(run string) string { return string(j.reference.UID) + "/" + names.Hash(run) }

// readRuns returns the groups of any owner that have a name of the gang's.
func (m *Manager) readRuns(ctx context.Context, namespace, gang string, brief bool) ([]*PodGroup, error) {
	groups, err := m.backend.List(ctx, ListRequest{Namespace: namespace, NamePrefix: names.RunPrefix(gang), Brief: brief})
	if errors.Is(err, ErrNotInstalled) {
		return nil, nil // the next step reports it, if it matters
	}
	if err != nil {
		return nil, err
	}
	unnumbered, err := m.backend.Get(ctx, GetRequest{Key: types.NamespacedName{Namespace: namespace, Name: gang}, Brief: brief})
	if apierrors.IsNotFound(err) {
		return groups, nil
	}
	if err != nil {
		return nil, err
	}
	return append(groups, unnumbered), nil
}

// groupInUse returns a group of one of the gang's runs that a live pod names, or "". The pods are walked once for all gangs.
func (m *Manager) groupInUse(j *job, gang string) string {
	if j.groupsInUse == nil {
		j.groupsInUse = map[string]string{}
		for pod := range j.pods.all() {
			if group := m.readMember(pod).Group; census.IsLive(pod) && j.isMember(pod) {
				j.groupsInUse[cmp.Or(names.PrefixOfRun(group), group)] = group
			}
		}
	}
	return cmp.Or(j.groupsInUse[names.RunPrefix(gang)], j.groupsInUse[gang])
}

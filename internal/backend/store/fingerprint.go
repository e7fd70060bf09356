package store

import (
	"hash/maphash"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/gangkit/gangkit/podgroup"
)

// fingerprint hashes all that a [Kind] may encode, by value. It is never stored.
func fingerprint(seed maphash.Seed, group *podgroup.PodGroup) uint64 {
	var h maphash.Hash
	h.SetSeed(seed)
	spec := &group.Spec
	maphash.WriteComparable(&h, [...]uint64{
		hashStrings(seed, group.Labels), hashStrings(seed, group.Annotations), hashAmounts(seed, spec.MinResources),
		uint64(spec.MinMember), uint64(spec.ScheduleTimeout), bit(spec.NeedsRoleMinimums), uint64(len(spec.Roles)),
		bit(spec.Preemptible != nil), bit(ptr.Deref(spec.Preemptible, false)),
	})
	maphash.WriteComparable(&h, [...]string{spec.Queue, spec.PriorityClassName, spec.RunID, string(spec.DisruptionMode)})
	writeTopology(&h, spec.Topology)
	for _, name := range spec.Inherited {
		maphash.WriteComparable(&h, name)
	}
	for i := range spec.Roles {
		role := &spec.Roles[i]
		maphash.WriteComparable(&h, role.Name)
		maphash.WriteComparable(&h, [...]uint64{uint64(role.Replicas), uint64(role.MinMember), uint64(role.Deferred), bit(role.Late), bit(role.Varied), bit(role.Subgroup != nil)})
		writeTopology(&h, role.Topology)
		for _, index := range role.SubgroupIndexes {
			maphash.WriteComparable(&h, index)
			maphash.WriteComparable(&h, role.Excused[index])
		}
		if subgroup := role.Subgroup; subgroup != nil {
			maphash.WriteComparable(&h, subgroup.Name)
			maphash.WriteComparable(&h, subgroup.Size)
			maphash.WriteComparable(&h, subgroup.IndexLabel)
			writeTopology(&h, subgroup.Topology)
		}
	}
	return h.Sum64()
}

func writeTopology(h *maphash.Hash, topology *podgroup.Topology) {
	maphash.WriteComparable(h, topology != nil)
	if topology != nil {
		maphash.WriteComparable(h, *topology)
	}
}

// hashStrings adds up the entries' hashes, so their order makes no difference.
func hashStrings(seed maphash.Seed, m map[string]string) (sum uint64) {
	for key, value := range m {
		sum += maphash.Comparable(seed, [...]string{key, value})
	}
	return sum
}

func hashAmounts(seed maphash.Seed, list corev1.ResourceList) (sum uint64) {
	for name, amount := range list {
		// Either value can wrap around, but not both for an amount in range.
		sum += maphash.Comparable(seed, [...]uint64{maphash.String(seed, string(name)), uint64(amount.Value()), uint64(amount.MilliValue())})
	}
	return sum
}

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

package podgroup

import "k8s.io/apimachinery/pkg/types"

// Remembered returns the number of gangs' groups of which the Manager remembers anything.
func (m *Manager) Remembered() int {
	groups := map[types.NamespacedName]bool{}
	m.memories.ForgetIf(func(group types.NamespacedName, _ types.UID, _ bool) bool {
		groups[group] = true
		return false
	})
	return len(groups)
}

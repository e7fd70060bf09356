package podgroup

// Remembered returns the number of entries that the Manager keeps about gangs.
func (m *Manager) Remembered() (entries int) {
	for _, memory := range m.memories() {
		memory.forgetIf(func(remembered) bool { entries++; return false })
	}
	return entries
}

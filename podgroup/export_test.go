package podgroup

// Remembered returns the number of owners of which the Manager keeps anything.
func (m *Manager) Remembered() int { return len(m.notes.snapshot()) }

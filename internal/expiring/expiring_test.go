package expiring

import (
	"maps"
	"testing"
	"testing/synctest"
	"time"
)

func TestEntriesEndAndAreFreed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Map[string, int]
		m.Set("short", 1, time.Second)
		m.Set("renewed", 2, time.Second)
		m.Set("renewed", 3, time.Minute)
		m.Set("kept", 4, Forever)

		time.Sleep(2 * time.Second)
		_, found := m.Get("short")
		if got := maps.Collect(m.All()); found || !maps.Equal(got, map[string]int{"renewed": 3, "kept": 4}) {
			t.Errorf("got %v, and the expired entry: %t", got, found)
		}

		time.Sleep(time.Hour)
		if value, _ := m.Get("kept"); value != 4 || len(m.entries) != 1 {
			t.Errorf("got %d, among %d entries", value, len(m.entries))
		}
		m.Delete("kept")
		if m.entries != nil {
			t.Error("an empty map is kept")
		}
	})
}

package names_test

import (
	"strings"
	"testing"

	"github.com/gangkit/gangkit/internal/names"
)

// Running pods name their groups, so these can never change.
func TestSpareNamesGolden(t *testing.T) {
	for gang, want := range map[string]string{
		"job":                            "job-spare-5e8c9902-a3ff4978",
		strings.Repeat("a", 29) + ".bcd": strings.Repeat("a", 29) + "-spare-0d680ed8-a3ff4978",
	} {
		prefix := names.SparePrefix(gang)
		got := names.Spare(prefix, "worker", "7")
		if got != want || names.PrefixOfSpare(got) != prefix || names.PrefixOfSpare(gang) != "" {
			t.Errorf("%s: got %s with the prefix %q, want %s", gang, got, names.PrefixOfSpare(got), want)
		}
	}
}

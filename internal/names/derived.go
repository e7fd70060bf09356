package names

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// A derivation makes the names of a gang's further groups. They share a prefix, so that they can be
// found from the gang's name alone. Clusters store these names, so they can never change.
type derivation struct {
	infix string
	// readable is how much of the gang's name is kept.
	readable int
}

var (
	spares = derivation{"-spare-", 30}
	runs   = derivation{"-run-", 41}
)

const hashLength = 8

// SparePrefix starts the name of every spare group of a gang.
func SparePrefix(gang string) string { return spares.prefix(gang) }

// Spare returns the name of one replica's group.
func Spare(prefix, subgroup, index string) string { return prefix + Hash(subgroup+"/"+index) }

// PrefixOfSpare returns "" for a name that is no spare's.
func PrefixOfSpare(name string) string { return spares.prefixOf(name) }

// RunPrefix starts the name of the group of every run of a gang.
func RunPrefix(gang string) string { return runs.prefix(gang) }

// Run returns the name of one run's group.
func Run(gang, run string) string { return RunPrefix(gang) + Hash(run) }

// PrefixOfRun returns "" for a name that is no run's.
func PrefixOfRun(name string) string { return runs.prefixOf(name) }

// IsOfGang reports whether a group has the gang's name, or that of one of its runs.
func IsOfGang(group, gang string) bool {
	return group == gang || PrefixOfRun(group) == RunPrefix(gang)
}

// IsPrefix reports whether text has the form of a result of [SparePrefix] or [RunPrefix].
func IsPrefix(text string) bool { return spares.isPrefix(text) || runs.isPrefix(text) }

// Hash returns eight characters that any name may have.
func Hash(text string) string {
	digest := sha256.Sum256([]byte(text))
	return hex.EncodeToString(digest[:hashLength/2])
}

func (d derivation) prefix(gang string) string {
	readable := strings.TrimRight(gang[:min(len(gang), d.readable)], ".-")
	return readable + d.infix + Hash(gang) + "-"
}

func (d derivation) prefixOf(name string) string {
	prefix := name[:max(len(name)-hashLength, 0)]
	if !d.isPrefix(prefix) {
		return ""
	}
	return prefix
}

func (d derivation) isPrefix(text string) bool {
	return strings.HasSuffix(text[:max(len(text)-hashLength-1, 0)], d.infix)
}

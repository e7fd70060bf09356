package names

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// Clusters store these names, so they can never change.
const (
	spareInfix        = "-spare-"
	spareReadablePart = 30
	spareHashLength   = 8
)

// SparePrefix starts the name of every spare group of a gang, so that they can be found without its roles.
func SparePrefix(group string) string {
	readable := strings.TrimRight(group[:min(len(group), spareReadablePart)], ".-")
	return readable + spareInfix + spareHash(group) + "-"
}

// Spare returns the name of one replica's group.
func Spare(prefix, subgroup, index string) string { return prefix + spareHash(subgroup+"/"+index) }

// PrefixOfSpare returns "" for a name that is no spare's.
func PrefixOfSpare(name string) string {
	prefix := name[:max(len(name)-spareHashLength, 0)]
	if !IsSparePrefix(prefix) {
		return ""
	}
	return prefix
}

// IsSparePrefix reports whether text has the form of a result of [SparePrefix].
func IsSparePrefix(text string) bool {
	return strings.HasSuffix(text[:max(len(text)-spareHashLength-1, 0)], spareInfix)
}

func spareHash(text string) string {
	digest := sha256.Sum256([]byte(text))
	return hex.EncodeToString(digest[:spareHashLength/2])
}

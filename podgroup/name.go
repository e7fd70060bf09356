package podgroup

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

const nameHashLength = 10

// GroupName returns the name of the group of an owner with that name: the name
// itself if it is both an object name and a label value, or else a readable part
// of it and a hash of the whole. It is the same on every backend and in every release.
func GroupName(ownerName string) string {
	if isPlainName(ownerName) || (len(ownerName) <= validation.LabelValueMaxLength && len(validation.IsDNS1123Subdomain(ownerName)) == 0) {
		return ownerName
	}
	digest := sha256.Sum256([]byte(ownerName))
	hash := hex.EncodeToString(digest[:])[:nameHashLength]

	readable := strings.Map(func(r rune) rune {
		switch {
		case 'a' <= r && r <= 'z', '0' <= r && r <= '9':
			return r
		case 'A' <= r && r <= 'Z':
			return r - 'A' + 'a'
		default:
			return '-'
		}
	}, ownerName)
	readable = readable[:min(len(readable), validation.LabelValueMaxLength-nameHashLength-1)]
	if readable = strings.Trim(readable, "-"); readable == "" {
		return hash
	}
	return readable + "-" + hash
}

// isPlainName reports whether name is a DNS label, and so valid as any kind of name
// here. Nearly all are, and the patterns that say why not are slow.
func isPlainName(name string) bool {
	for i, c := range []byte(name) {
		if (c < 'a' || c > 'z') && (c < '0' || c > '9') && (c != '-' || i == 0 || i == len(name)-1) {
			return false
		}
	}
	return name != "" && len(name) <= validation.DNS1123LabelMaxLength
}

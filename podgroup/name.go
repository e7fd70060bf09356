package podgroup

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gangkit/gangkit/internal/names"
)

const nameHashLength = 10

// GroupName returns the name of the group of an owner with that name: the name
// itself if it is both an object name and a label value, or else a readable part
// of it and a hash of the whole. It is the same on every backend and in every release.
func GroupName(ownerName string) string {
	if ownerName != "" && len(ownerName) <= validation.LabelValueMaxLength && len(names.Problems(ownerName, validation.IsDNS1123Subdomain)) == 0 {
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
	readable = strings.Trim(readable, "-")
	if readable == "" {
		return hash
	}
	return readable + "-" + hash
}

// groupName returns "" for a follower that names no group and has no controller.
func (m *Manager) groupName(r request, gang *Gang) string {
	switch controller := metav1.GetControllerOfNoCopy(r.owner); {
	case gang.Name != "":
		return gang.Name
	case !r.follows:
		return m.convention.defaultName(r.owner.GetName())
	case controller != nil:
		return m.convention.defaultName(controller.Name)
	default:
		return ""
	}
}

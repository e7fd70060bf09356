package podgroup

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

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
	if readable = strings.Trim(readable, "-"); readable == "" {
		return hash
	}
	return readable + "-" + hash
}

// groupName returns "" for a follower that names no group and has no controller.
func (m *Manager) groupName(request request) string {
	switch controller := metav1.GetControllerOfNoCopy(request.owner); {
	case request.gang.Name != "":
		return request.gang.Name
	case !request.follows:
		return m.convention.defaultName(request.owner.GetName())
	case controller != nil:
		return m.convention.defaultName(controller.Name)
	default:
		return ""
	}
}

func (g *Gang) defaultRunID(owner client.Object, groupName string) string {
	switch uid := string(owner.GetUID()); {
	case uid == "": // only in a Plan, for an owner that is not stored yet
		return GroupName(owner.GetNamespace() + "/" + groupName)
	case g.Name != "": // one of several gangs, perhaps
		return GroupName(uid + "-" + g.Name)
	default:
		return uid
	}
}

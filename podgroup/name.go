package podgroup

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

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

func (g *Gang) groupName(owner client.Object) string {
	if g.Name != "" {
		return g.Name
	}
	return GroupName(owner.GetName())
}

func (g *Gang) runID(owner client.Object) string {
	switch uid := string(owner.GetUID()); {
	case g.RunID != "":
		return g.RunID
	case uid == "": // only in a Plan, for an owner that is not stored yet
		return GroupName(owner.GetNamespace() + "/" + g.groupName(owner))
	case g.Name != "": // one of several gangs, perhaps
		return GroupName(uid + "-" + g.Name)
	default:
		return uid
	}
}

package contract

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/internal/names"
	"github.com/gangkit/gangkit/podgroup"
)

// Selects reports whether a request selects a group by its namespace and name.
func Selects(request podgroup.ListRequest, key types.NamespacedName) bool {
	return (request.Namespace == "" || request.Namespace == key.Namespace) && strings.HasPrefix(key.Name, request.NamePrefix)
}

// A PrefixIndex finds the groups of a gang's spares or runs at a cost that does not grow with the number of other
// groups. It needs its user's lock. The zero value is empty.
type PrefixIndex struct {
	byPrefix map[types.NamespacedName]sets.Set[types.NamespacedName]
}

// Add takes the key of any group.
func (x *PrefixIndex) Add(key types.NamespacedName) {
	prefix := prefixOf(key)
	if prefix.Name == "" {
		return
	}
	if x.byPrefix == nil {
		x.byPrefix = map[types.NamespacedName]sets.Set[types.NamespacedName]{}
	}
	if x.byPrefix[prefix] == nil {
		x.byPrefix[prefix] = sets.New[types.NamespacedName]()
	}
	x.byPrefix[prefix].Insert(key)
}

// Remove takes the key of any group.
func (x *PrefixIndex) Remove(key types.NamespacedName) {
	prefix := prefixOf(key)
	x.byPrefix[prefix].Delete(key)
	if len(x.byPrefix[prefix]) == 0 {
		delete(x.byPrefix, prefix)
	}
}

// Find answers a request that is for the spares or the runs of one gang.
func (x *PrefixIndex) Find(request podgroup.ListRequest) (_ []types.NamespacedName, ok bool) {
	if request.Namespace == "" || !names.IsPrefix(request.NamePrefix) {
		return nil, false
	}
	groups := x.byPrefix[types.NamespacedName{Namespace: request.Namespace, Name: request.NamePrefix}]
	return slices.Collect(maps.Keys(groups)), true
}

func prefixOf(key types.NamespacedName) types.NamespacedName {
	return types.NamespacedName{Namespace: key.Namespace, Name: cmp.Or(names.PrefixOfSpare(key.Name), names.PrefixOfRun(key.Name))}
}

// BriefAnnotations are all that a brief read must have.
func BriefAnnotations(recovery string) map[string]string {
	if recovery == "" {
		return nil
	}
	return map[string]string{keys.Recovery: recovery}
}

package store

import (
	"fmt"
	"maps"
	"reflect"

	"github.com/gangkit/gangkit/internal/podsize"
)

// A tree is a JSON object, as in an unstructured object.
type tree = map[string]any

// A fieldSet names fields of a tree. An empty set is a leaf. Lists are leaves.
// A list, such as Volcano's subGroupPolicy, counts as one field.
type fieldSet map[string]fieldSet

// branch returns value if it is a tree with something in it.
func branch(value any) tree {
	if t, ok := value.(tree); ok && len(t) > 0 {
		return t
	}
	return nil
}

func fieldsOf(t tree) fieldSet {
	fields := make(fieldSet, len(t))
	for key, value := range t {
		fields[key] = fieldsOf(branch(value))
	}
	return fields
}

// lacks reports whether one of the fields is absent from t.
func lacks(t tree, fields fieldSet) bool {
	for key, below := range fields {
		if value, found := t[key]; !found || lacks(branch(value), below) {
			return true
		}
	}
	return false
}

// missing returns the fields of want that live does not hold. Whatever else live
// holds, such as the server's defaults, makes no difference. Under the key
// quantities, values are compared as amounts: a scheduler's write respells them.
func missing(want, live tree, quantities string) fieldSet {
	var fields fieldSet
	for key, value := range want {
		var below fieldSet
		switch inner := branch(value); {
		case inner != nil && key == quantities:
			below = missingAmounts(inner, branch(live[key]))
		case inner != nil:
			below = missing(inner, branch(live[key]), quantities)
		case !holds(value, live[key]):
			below = fieldSet{}
		}
		if below != nil {
			fields = fields.with(key, below)
		}
	}
	return fields
}

func missingAmounts(want, live tree) fieldSet {
	var fields fieldSet
	for key, value := range want {
		wanted, wantErr := podsize.Parse(fmt.Sprint(value))
		held, heldErr := podsize.Parse(fmt.Sprint(live[key]))
		if wantErr != nil || heldErr != nil || !wanted.Equal(held) {
			fields = fields.with(key, fieldSet{})
		}
	}
	return fields
}

// withoutOddAmounts leaves out the amounts under the key quantities that a CRD's pattern lets
// through, and that cannot be parsed or would take minutes.
func withoutOddAmounts(spec tree, quantities string) tree {
	amounts := maps.Clone(branch(spec[quantities]))
	maps.DeleteFunc(amounts, func(_ string, amount any) bool {
		_, err := podsize.Parse(fmt.Sprint(amount))
		return err != nil
	})
	if len(amounts) < len(branch(spec[quantities])) {
		spec = maps.Clone(spec)
		spec[quantities] = amounts
	}
	return spec
}

func (f fieldSet) with(key string, below fieldSet) fieldSet {
	if f == nil {
		f = fieldSet{}
	}
	f[key] = below
	return f
}

// union adds other's fields to f.
func (f fieldSet) union(other fieldSet) fieldSet {
	for key, below := range other {
		if held, found := f[key]; found {
			below = held.union(below)
		}
		f = f.with(key, below)
	}
	return f
}

func holds(want, live any) bool {
	switch want := want.(type) {
	case tree:
		held, ok := live.(tree)
		return ok && missing(want, held, "") == nil
	case []any:
		held, _ := live.([]any)
		for i := range min(len(want), len(held)) {
			if !holds(want[i], held[i]) {
				return false
			}
		}
		return len(want) == len(held)
	default:
		return reflect.DeepEqual(want, live)
	}
}

// merge sets every leaf of want in live.
func merge(live, want tree) {
	for key, value := range want {
		if inner, held := branch(value), branch(live[key]); inner != nil && held != nil {
			merge(held, inner)
		} else {
			live[key] = value
		}
	}
}

// remove deletes from t the leaves of fields that are not in keep.
func remove(t tree, fields, keep fieldSet) {
	for key, below := range fields {
		_, kept := keep[key]
		switch inner := branch(t[key]); {
		case len(below) == 0 && !kept:
			delete(t, key)
		case len(below) > 0 && inner != nil:
			if remove(inner, below, keep[key]); len(inner) == 0 {
				delete(t, key)
			}
		}
	}
}

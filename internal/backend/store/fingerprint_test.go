package store

import (
	"hash/maphash"
	"reflect"
	"testing"

	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

// A field that the fingerprint missed would never be updated, so this walks them all.
func TestFingerprintCoversEveryField(t *testing.T) {
	seed := maphash.MakeSeed()
	group := &podgroup.PodGroup{Spec: podgroup.Spec{
		Topology: &podgroup.Topology{}, Preemptible: new(false), Inherited: []string{""},
		Roles: []podgroup.RoleSpec{{Topology: &podgroup.Topology{}, Subgroup: &podgroup.Subgroup{Topology: &podgroup.Topology{}}, SubgroupIndexes: []string{""}}},
	}}
	seen := map[uint64]string{fingerprint(seed, group): "nothing"}
	wantNew := func(path string) {
		sum := fingerprint(seed, group)
		if other, found := seen[sum]; found {
			t.Errorf("a change of %s gives the same fingerprint as one of %s", path, other)
		}
		seen[sum] = path
	}
	var change func(value reflect.Value, path string)
	change = func(value reflect.Value, path string) {
		switch path {
		case "Spec.Adopted", "Spec.Extensions": // the store's own; never memoised
			return
		case "Spec.Roles.PodResources", "Spec.Roles.Template", "Spec.Roles.SchedulerName": // not encoded
			return
		case "Spec.Roles.Excused": // only that of a listed replica counts
			role := &group.Spec.Roles[0]
			role.SubgroupIndexes = []string{"0"}
			wantNew("Spec.Roles.SubgroupIndexes")
			role.Excused = map[string]int32{"0": 1}
			wantNew(path)
			return
		}
		switch value.Kind() {
		case reflect.Struct:
			for field, inner := range value.Fields() {
				change(inner, path+"."+field.Name)
			}
			return
		case reflect.Pointer:
			change(value.Elem(), path)
			value.SetZero()
		case reflect.Slice:
			change(value.Index(0), path)
			value.SetZero()
		case reflect.Map:
			for _, amount := range []string{"1", "1001m", "4Ei"} {
				value.Set(reflect.ValueOf(testjob.Amounts("memory", amount)))
				wantNew(path)
			}
			return
		case reflect.Bool:
			value.SetBool(true)
		case reflect.String:
			value.SetString("x")
		default:
			value.SetInt(1)
		}
		wantNew(path)
	}
	change(reflect.ValueOf(&group.Spec).Elem(), "Spec")
	for _, text := range []map[string]string{{"a": "bc"}, {"ab": "c"}} {
		group.Labels = text
		wantNew("Labels")
		group.Annotations = text
		wantNew("Annotations")
	}
}

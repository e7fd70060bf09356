// Package decode reads a field of an unstructured object into a Go type, and names the field that is wrong.
package decode

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sort"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"

	"github.com/gangkit/gangkit/internal/podsize"
)

// Field returns the value at a path as a T, and the paths in it that T lacks.
func Field[T any](object *unstructured.Unstructured, path ...string) (T, []string, error) {
	var zero T
	at := field.NewPath(path[0], path[1:]...)
	value, _, err := unstructured.NestedFieldNoCopy(object.Object, path...)
	if err != nil {
		return zero, nil, fmt.Errorf("%s: %w", at, err)
	}
	if err := checkQuantities(value, at, "", path[len(path)-1]); err != nil {
		return zero, nil, err
	}
	decoded, unknownFields, err := strictly[T](value)
	if err != nil {
		return zero, nil, blame(value, at, func(part any) error {
			_, _, err := strictly[T](part)
			return err
		})
	}
	var unknown []string
	for _, problem := range unknownFields {
		if located, ok := problem.(kjson.FieldError); ok { //nolint:errorlint // the decoder does not wrap these
			unknown = append(unknown, at.Child(located.FieldPath()).String())
		}
	}
	return decoded, unknown, nil
}

func strictly[T any](value any) (decoded T, unknownFields []error, _ error) {
	text, err := json.Marshal(value)
	if err != nil {
		return decoded, nil, err
	}
	unknownFields, err = kjson.UnmarshalStrict(text, &decoded, kjson.DisallowUnknownFields)
	return decoded, unknownFields, err
}

// blame narrows a value that fails to decode down to the first field at fault. The
// decoder's own errors leave out list indexes and map keys, or for a quantity, the
// whole path.
func blame(value any, at *field.Path, try func(any) error) error {
	switch value := value.(type) {
	case map[string]any:
		keys := slices.Sorted(maps.Keys(value))
		only := func(keys []string) map[string]any {
			part := map[string]any{}
			for _, key := range keys {
				part[key] = value[key]
			}
			return part
		}
		if n := sort.Search(len(keys), func(n int) bool { return try(only(keys[:n])) != nil }); n > 0 {
			key := keys[n-1]
			return blame(value[key], at.Child(key), func(part any) error { return try(map[string]any{key: part}) })
		}
	case []any:
		if n := sort.Search(len(value), func(n int) bool { return try(value[:n]) != nil }); n > 0 {
			return blame(value[n-1], at.Index(n-1), func(part any) error { return try([]any{part}) })
		}
	}
	return fmt.Errorf("%s: %s", at, goWording.ReplaceAllString(fmt.Sprint(try(value)), "got $1, want $2"))
}

var goWording = regexp.MustCompile(`^json: cannot unmarshal (.+) into Go (?:struct field \S+|value) of type (.+)$`)

// checkQuantities refuses amounts such as 1e-999999999 before they are parsed, which
// would take hours.
func checkQuantities(value any, at *field.Path, parentKey, key string) error {
	switch value := value.(type) {
	case map[string]any:
		for _, child := range slices.Sorted(maps.Keys(value)) {
			if err := checkQuantities(value[child], at.Child(child), key, child); err != nil {
				return err
			}
		}
	case []any:
		for i := range value {
			if err := checkQuantities(value[i], at.Index(i), "", ""); err != nil {
				return err
			}
		}
	case string:
		isQuantity := slices.Contains([]string{"limits", "requests", "overhead", "minResources"}, parentKey) ||
			(key == "sizeLimit" && parentKey == "emptyDir") || (key == "divisor" && parentKey == "resourceFieldRef")
		if err := podsize.CheckText(value); isQuantity && err != nil {
			return fmt.Errorf("%s: %w", at, err)
		}
	}
	return nil
}

// Package manifest reads objects as people write them, with errors that name the field or the cause.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// Limits on a manifest file.
const (
	MaxBytes   = 16 << 20
	MaxNesting = 100
)

// Objects yields the wanted objects in a file of YAML or JSON documents and Lists, and an
// error for each document that cannot be read. It passes over other objects. A
// [DuplicateKeyError] is only a warning.
func Objects(file io.Reader, wanted func(*unstructured.Unstructured) bool) iter.Seq2[*unstructured.Unstructured, error] {
	return func(yield func(*unstructured.Unstructured, error) bool) {
		content, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), MaxBytes+1))
		if err == nil && len(content) > MaxBytes {
			err = fmt.Errorf("larger than the limit of %d MiB", MaxBytes>>20)
		}
		var duplicates []*DuplicateKeyError
		if err == nil {
			duplicates, err = inspect(content)
		}
		if err != nil {
			yield(nil, err)
			return
		}
		for _, duplicate := range duplicates {
			if !yield(nil, duplicate) {
				return
			}
		}
		decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(content), 4096)
		for number := 1; ; number++ {
			var document any
			var text json.RawMessage
			err := decoder.Decode(&text)
			if errors.Is(err, io.EOF) {
				return
			}
			// Only YAML has a separator at which reading can start again.
			_, resumable := errors.AsType[yaml.YAMLSyntaxError](err)
			resumable = resumable || err == nil
			if err == nil && len(text) > 0 {
				err = utiljson.Unmarshal(text, &document)
			}
			if (err == nil && nestsDeeper(document, MaxNesting)) || (err != nil && strings.Contains(err.Error(), "exceeded max depth")) {
				err = fmt.Errorf("nested deeper than the limit of %d levels", MaxNesting)
			}
			if err != nil && strings.Contains(err.Error(), "unsupported map key") {
				err = errors.New("a mapping has a key that is null or is not text, as when a line starts with a colon or a question mark")
			}
			if err != nil {
				if !yield(nil, fmt.Errorf("document %d: %w", number, err)) || !resumable {
					return
				}
			} else if !walk(document, func(object *unstructured.Unstructured) bool { return !wanted(object) || yield(object, nil) }) {
				return
			}
		}
	}
}

func walk(document any, yield func(*unstructured.Unstructured) bool) bool {
	switch document := document.(type) {
	case []any:
		for _, item := range document {
			if !walk(item, yield) {
				return false
			}
		}
	case map[string]any:
		object := &unstructured.Unstructured{Object: document}
		if strings.HasSuffix(object.GetKind(), "List") {
			return walk(document["items"], yield)
		}
		return yield(object)
	}
	return true
}

func nestsDeeper(value any, levels int) bool {
	switch value := value.(type) {
	case map[string]any:
		for _, child := range value {
			if levels == 0 || nestsDeeper(child, levels-1) {
				return true
			}
		}
	case []any:
		for _, child := range value {
			if levels == 0 || nestsDeeper(child, levels-1) {
				return true
			}
		}
	}
	return false
}

// CompleteName stands in for kubectl and the API server. It leaves malformed values for
// [Field] to report.
func CompleteName(object *unstructured.Unstructured, namespace string) {
	unset := func(name string) bool {
		value, _, err := unstructured.NestedFieldNoCopy(object.Object, "metadata", name)
		return err == nil && (value == nil || value == "")
	}
	if unset("namespace") {
		object.SetNamespace(namespace)
	}
	if unset("name") && object.GetGenerateName() != "" {
		object.SetName(object.GetGenerateName() + "xxxxx")
	}
}

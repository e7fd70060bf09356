package store

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gangkit/gangkit/internal/keys"
)

const recordVersion = 1

// A record is the value of the [keys.Owned] annotation. It lets any later process
// remove what an earlier one set, and nothing else.
type record struct {
	Version int `json:"v"`
	// Fields are those that gangkit set, except for the queue, which it never removes.
	Fields fieldSet `json:"fields"`
	// Digest is of their values.
	Digest string `json:"digest"`
	// Unkept are fields that the server did not store as written. They are not
	// written again until Digest changes.
	Unkept fieldSet `json:"unkept,omitempty"`
	// Required are the spec's fields that hold a required topology. They are known
	// before the write, so a reader need not wait for Unkept to see that one was dropped.
	Required []string `json:"required,omitempty"`
	// Adopted is the group's [podgroup.Spec.Adopted].
	Adopted bool `json:"adopted,omitempty"`
}

// recordOf returns nil for a group that gangkit has not written, or whose record
// someone has mangled. Either is taken over. Of a newer record it returns only the version.
func recordOf(object *unstructured.Unstructured) *record {
	text, _, _ := unstructured.NestedString(object.Object, "metadata", "annotations", keys.Owned)
	var r record
	wellFormed := json.Unmarshal([]byte(text), &r) == nil
	if r.Version > recordVersion {
		return &record{Version: r.Version}
	}
	if !wellFormed || r.Version != recordVersion {
		return nil
	}
	// The annotation is open to edits, and must not lead to more than gangkit can set.
	metadata := r.Fields["metadata"]
	r.Fields = branches(fieldSet{
		"spec":     r.Fields["spec"],
		"metadata": branches(fieldSet{"labels": metadata["labels"], "annotations": metadata["annotations"]}),
	})
	return &r
}

func branches(fields fieldSet) fieldSet {
	for key, below := range fields {
		if len(below) == 0 {
			delete(fields, key)
		}
	}
	return fields
}

func (r *record) writeTo(object *unstructured.Unstructured) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return unstructured.SetNestedField(object.Object, string(text), "metadata", "annotations", keys.Owned)
}

func digestOf(t tree) (string, error) {
	text, err := json.Marshal(t)
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8]), err
}

package store

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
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
	// Asked has the queue and the priority class as they were written, if they are in Unkept,
	// and a new group's placeholder queue. They are not written again until the job names others.
	Asked map[string]string `json:"asked,omitempty"`
	// Required are the spec's fields that hold a required topology. They are known
	// before the write, so a reader need not wait for Unkept to see that one was dropped.
	Required []string `json:"required,omitempty"`
	// Adopted is the group's [podgroup.Spec.Adopted].
	Adopted bool `json:"adopted,omitempty"`
	// Replicas are the roles that list theirs.
	Replicas []listedRole `json:"replicas,omitempty"`
	// Inherited is the group's [podgroup.Spec.Inherited]. Digest leaves it out, so that a release
	// which does not know it finds nothing to write.
	Inherited []string `json:"inherited,omitempty"`
}

// checkVersion refuses a change to a group of a newer release. r may be nil.
func (r *record) checkVersion(group types.NamespacedName) error {
	if r == nil || r.Version <= recordVersion {
		return nil
	}
	return fmt.Errorf("%w: a newer gangkit has written %s: annotation %s has version %d", errors.ErrUnsupported, group, keys.Owned, r.Version)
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
	r.Fields = settable(r.Fields)
	r.Unkept = settable(r.Unkept)
	r.Required = slices.DeleteFunc(r.Required, func(name string) bool { return r.Fields["spec"][name] == nil })
	return &r
}

// settable returns those of the fields that gangkit could have set.
func settable(fields fieldSet) fieldSet {
	metadata := fields["metadata"]
	fields = branches(fieldSet{
		"spec":     fields["spec"],
		"metadata": branches(fieldSet{"labels": metadata["labels"], "annotations": metadata["annotations"]}),
	})
	if len(fields) == 0 {
		return nil
	}
	return fields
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
	if err := unstructured.SetNestedField(object.Object, string(text), "metadata", "annotations", keys.Owned); err != nil {
		return err
	}
	if apivalidation.ValidateAnnotationsSize(object.GetAnnotations()) != nil {
		return contract.Invalid(field.Invalid(field.NewPath("annotations"), field.OmitValueType{}, fmt.Sprintf(
			"must fit in %d bytes together with %s, which repeats the key of each label, annotation, role and resource", apivalidation.TotalAnnotationSizeLimitB, keys.Owned)))
	}
	return nil
}

func digestOf(t tree) (string, error) {
	text, err := json.Marshal(t)
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8]), err
}

// removeUnwanted deletes what the previous write set and the next one does not.
func (s *Store[Spec, Status]) removeUnwanted(object tree, previous, next *record) {
	spec := branch(object["spec"])
	total := s.fieldFor(podgroup.FeatureMinResources)
	if previous == nil {
		// A takeover. What gangkit now sets, the operator's earlier code set: a
		// resource or role left over from that would be wrong for good.
		for name := range next.Fields["spec"] {
			if s.kind.Fields[name] != "" {
				delete(spec, name)
			}
		}
		delete(spec, total) // also if the gang has none, or nothing would ever resize it
		return
	}
	for name := range previous.Fields["spec"] {
		// The server's defaults in a struct must go with it, or an unasked setting remains.
		if _, wanted := next.Fields["spec"][name]; !wanted && name != total {
			delete(spec, name)
		}
	}
	metadata := branch(object["metadata"])
	remove(spec, previous.Fields["spec"], next.Fields["spec"])
	for name, set := range previous.Fields["metadata"] {
		// Key by key: the cache may be set to hide some of what the map holds.
		remove(branch(metadata[name]), set, next.Fields["metadata"][name])
	}
}

package manifest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	yamlnodes "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// maxDuplicates bounds the warnings about one file.
const maxDuplicates = 20

// A DuplicateKeyError is only a warning. As in kubectl, the last value counts.
type DuplicateKeyError struct {
	// Line is counted from the start of the document.
	Document, Line int
	Key            string
}

func (e *DuplicateKeyError) Error() string {
	return fmt.Sprintf("document %d: line %d: the key %.100q is given again, and only its last value counts", e.Document, e.Line, e.Key)
}

// An inspection finds what decoding would hide, or run out of memory on. It reads the syntax
// tree, in which an alias is not expanded.
type inspection struct {
	document   int
	duplicates []*DuplicateKeyError
	// sizes are those of the anchored nodes.
	sizes map[*yamlnodes.Node]int
	// aliased is how many bytes the file's aliases stand for.
	aliased int
}

func inspect(content []byte) ([]*DuplicateKeyError, error) {
	var in inspection
	for document := range documents(content) {
		var root yamlnodes.Node
		if in.document++; yamlnodes.Unmarshal(document, &root) != nil {
			continue // decoding reports it
		}
		in.sizes = map[*yamlnodes.Node]int{}
		if in.measure(&root); in.aliased > MaxBytes {
			return nil, fmt.Errorf("document %d: aliases expand the file by more than the limit of %d MiB", in.document, MaxBytes>>20)
		}
	}
	return in.duplicates, nil
}

func documents(content []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		// The decoder lets YAML follow one JSON value with no separator.
		var first json.RawMessage
		if decoder := json.NewDecoder(bytes.NewReader(content)); yaml.IsJSONBuffer(content) && decoder.Decode(&first) == nil {
			if content = content[decoder.InputOffset():]; !yield(first) {
				return
			}
		}
		reader := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(content)))
		for {
			// After a bad separator, reading goes on with the next line.
			document, err := reader.Read()
			if _, resumable := errors.AsType[yaml.YAMLSyntaxError](err); (err != nil && !resumable) || !yield(document) {
				return
			}
		}
	}
}

// measure returns a node's size with its aliases expanded, or else one past the limit.
func (in *inspection) measure(node *yamlnodes.Node) int {
	if node.Kind == yamlnodes.AliasNode {
		in.aliased = min(in.aliased+in.sizes[node.Alias], MaxBytes+1)
		return in.sizes[node.Alias]
	}
	// Even an empty node takes memory.
	size, seen := len(node.Value)+16, map[string]bool{}
	for i, child := range node.Content {
		size = min(size+in.measure(child), MaxBytes+1)
		if isKey := node.Kind == yamlnodes.MappingNode && i%2 == 0; isKey && child.Kind == yamlnodes.ScalarNode && child.Tag != "!!merge" {
			if seen[child.Value] && len(in.duplicates) < maxDuplicates {
				in.duplicates = append(in.duplicates, &DuplicateKeyError{in.document, child.Line, child.Value})
			}
			seen[child.Value] = true
		}
	}
	if node.Anchor != "" {
		in.sizes[node] = size
	}
	return size
}

package apiserver_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
)

func (m *model) editAsOthers(t *rapid.T) {
	live := m.live(t)
	if live == nil {
		return
	}
	label := fmt.Sprint("foreign-", rapid.IntRange(0, 3).Draw(t, "label"))
	m.foreign[label] = true
	harness.Must(t, m.EditMetadata(context.Background(), local.Client, m.key, func(meta *metav1.ObjectMeta) { metav1.SetMetaDataLabel(meta, label, "x") }))
	if rapid.Bool().Draw(t, "also the minimum") {
		harness.Must(t, m.SetMinMember(context.Background(), local.Client, m.key, 9))
	}
}

func (m *model) deleteAsOthers(t *rapid.T) {
	if live := m.live(t); live != nil {
		harness.Must(t, local.Client.Delete(context.Background(), live))
		err := m.EditMetadata(context.Background(), local.Client, m.key, func(meta *metav1.ObjectMeta) { meta.Finalizers = nil })
		harness.Must(t, client.IgnoreNotFound(err))
		clear(m.foreign)
	}
}

// collectGarbage removes an earlier job's group, and finishes a deletion.
func (m *model) collectGarbage(t *rapid.T) {
	if live := m.live(t); live != nil && (!metav1.IsControlledBy(live, m.job) || live.GetDeletionTimestamp() != nil) {
		m.deleteAsOthers(t)
	}
}

func (m *model) writeStatus(t *rapid.T) {
	live := m.live(t)
	if live == nil {
		return
	}
	n := rapid.IntRange(1, 3).Draw(t, "pods")
	harness.Must(t, m.PatchStatus(context.Background(), local.Client, m.key, fmt.Sprintf(map[string]string{
		"volcano":           `{"phase":"Inqueue","running":%d}`,
		"scheduler-plugins": `{"phase":"Scheduling","running":%d}`,
		"kai":               `{"schedulingConditions":[{"type":"UnschedulableOnNodePool","status":"True","message":"%d"}]}`,
		"native": `{"conditions":[{"type":"PodGroupInitiallyScheduled","status":"False","reason":"Unschedulable",
			"message":"%d","lastTransitionTime":"2026-01-01T00:00:00Z"}]}`,
	}[m.Backend], n)))
	m.admitted = append(m.admitted, grantOf(live))
}

func (m *model) editRecord(t *rapid.T) {
	if m.live(t) == nil {
		return
	}
	edit := rapid.SampledFrom([][2]string{
		{`"v":1`, `"v":1,"unkept":{"spec":{}}`}, {`"v":1`, `"v":1,"required":["ghost"]`}, {`"spec":{`, `"spec":{"queue":{},`}, {`{`, `mangled`},
	}).Draw(t, "edit")
	if edit[1] == "mangled" {
		m.lostRecord.Store(true)
	}
	harness.Must(t, m.EditMetadata(context.Background(), local.Client, m.key, func(meta *metav1.ObjectMeta) {
		if record, found := meta.Annotations[recordKey]; found && !strings.Contains(record, edit[1]) {
			meta.Annotations[recordKey] = strings.Replace(record, edit[0], edit[1], 1)
		}
	}))
}

func (m *model) setOddAmount(t *rapid.T) {
	if (m.Backend != "scheduler-plugins" && m.Backend != "volcano") || m.live(t) == nil {
		return
	}
	amount := rapid.SampledFrom([]string{"1e1.5", "1e-999999999", "1e999999999"}).Draw(t, "amount")
	harness.Must(t, m.Edit(context.Background(), local.Client, m.key, func(group *unstructured.Unstructured) error {
		return unstructured.SetNestedField(group.Object, amount, "spec", "minResources", "cpu")
	}))
}

// restore gives the job a new UID and its group no owner, and starts the operator anew.
func (m *model) restore(t *rapid.T) {
	if m.live(t) != nil {
		harness.Must(t, m.EditMetadata(context.Background(), local.Client, m.key, func(meta *metav1.ObjectMeta) { meta.OwnerReferences = nil }))
	}
	m.earlier, m.job = m.job, harness.Owner(m.key.Namespace, m.key.Name)
	m.restart(t)
}

// withoutRecord makes a create leave the record out, and a patch remove it.
func withoutRecord(request *http.Request) *http.Request {
	if request.Method != http.MethodPost && request.Method != http.MethodPatch {
		return request
	}
	var body map[string]any
	err := json.NewDecoder(request.Body).Decode(&body)
	if unstructured.RemoveNestedField(body, "metadata", "annotations", recordKey); request.Method == http.MethodPatch {
		err = errors.Join(err, unstructured.SetNestedField(body, nil, "metadata", "annotations", recordKey))
	}
	text, marshalErr := json.Marshal(body)
	if err := errors.Join(err, marshalErr); err != nil {
		panic(err)
	}
	request = request.Clone(request.Context())
	request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(text)), int64(len(text))
	return request
}

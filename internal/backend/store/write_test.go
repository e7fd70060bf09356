package store

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

type stubSpec struct {
	Min      int32               `json:"min"`
	Size     int32               `json:"size,omitempty"`
	Total    corev1.ResourceList `json:"total,omitempty"`
	Shares   map[string]int32    `json:"shares,omitempty"`
	Queue    string              `json:"queue,omitempty"`
	Priority string              `json:"priority,omitempty"`
	Rack     string              `json:"rack,omitempty"`
}

var stubKind = Kind[stubSpec, struct{}]{
	Description: podgroup.Description{Features: podgroup.AllFeatures()},
	Version:     stubVersion,
	Fields: map[string]podgroup.Feature{
		"total": podgroup.FeatureMinResources, "shares": podgroup.FeatureRoleMinimums, "queue": podgroup.FeatureQueue,
		"priority": podgroup.FeaturePriority, "rack": podgroup.FeatureRequiredTopology,
	},
	Optional:         "size",
	PlaceholderQueue: "default",
	Encode: func(spec *podgroup.Spec) stubSpec {
		native := stubSpec{Min: spec.MinMember, Size: spec.Roles[0].Replicas, Total: spec.MinResources, Queue: spec.Queue, Priority: spec.PriorityClassName}
		if !spec.Adopted {
			native.Shares = map[string]int32{spec.Roles[0].Name: spec.Roles[0].MinMember}
		}
		if spec.Topology != nil {
			native.Rack = spec.Topology.Level
		}
		return native
	},
	Decode: func(native *stubSpec) podgroup.Spec {
		spec := podgroup.Spec{MinMember: native.Min, MinResources: native.Total, Queue: native.Queue, PriorityClassName: native.Priority}
		for name, share := range native.Shares {
			spec.Roles = append(spec.Roles, podgroup.RoleSpec{Name: name, MinMember: share})
		}
		return spec
	},
	DecodeStatus: func(*struct{}) podgroup.Status { return podgroup.AdmittedStatus() },
}

// A writer keeps one group as a Manager would.
type writer struct {
	*stubCluster
	store *Store[stubSpec, struct{}]
	group *podgroup.PodGroup
}

func newWriter(t *testing.T) *writer {
	w := &writer{stubCluster: newStubCluster(t), group: &podgroup.PodGroup{
		ObjectMeta: metav1.ObjectMeta{Namespace: testKey.Namespace, Name: testKey.Name, OwnerReferences: []metav1.OwnerReference{{UID: "job"}}},
		Spec:       podgroup.Spec{MinMember: 2, Roles: []podgroup.RoleSpec{{Name: "worker", MinMember: 2}}},
	}}
	w.restart()
	return w
}

func (w *writer) restart() {
	w.store = New(w.stubCluster, stubKind)
	w.must(w.store.view.ready(w.t.Context(), ""))
	w.sync()
}

func (w *writer) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *writer) try() (podgroup.WriteResult, error) {
	stored, err := w.store.Get(w.t.Context(), podgroup.GetRequest{Key: testKey, Brief: true})
	if apierrors.IsNotFound(err) {
		return w.store.Create(w.t.Context(), w.group)
	}
	w.must(err)
	w.group.UID = stored.UID
	return w.store.Update(w.t.Context(), w.group)
}

// write checks which requests it took.
func (w *writer) write(requests string) podgroup.WriteResult {
	w.t.Helper()
	w.requests = nil
	result, err := w.try()
	if got := strings.Join(w.requests, " "); err != nil || got != requests {
		w.t.Fatalf("got %v and the requests %q, want %q", err, got, requests)
	}
	return result
}

// edit changes the group as someone else would.
func (w *writer) edit(patch string) {
	w.t.Helper()
	text, err := yaml.YAMLToJSON([]byte(patch))
	w.must(errors.Join(err, w.server.Patch(w.t.Context(), w.live(), client.RawPatch(types.MergePatchType, text))))
}

func (w *writer) wantSpec(text string) {
	w.t.Helper()
	var want, got map[string]any
	live, err := yaml.Marshal(w.live().Object["spec"])
	w.must(errors.Join(err, yaml.Unmarshal([]byte(text), &want), yaml.Unmarshal(live, &got)))
	if diff := cmp.Diff(want, got); diff != "" {
		w.t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestOnlyAChangeIsWritten(t *testing.T) {
	w := newWriter(t)
	w.write("create")
	w.write("")
	w.group.Spec.Roles[0].Replicas = 8
	w.write("patch")
	w.restart()
	if w.write("").Changed {
		t.Error("a write is reported")
	}
	w.wantSpec(`{min: 2, size: 8, shares: {worker: 2}}`)
}

func TestUpdateRemovesOnlyWhatTheStoreSet(t *testing.T) {
	w := newWriter(t)
	spec := &w.group.Spec
	spec.Queue, spec.PriorityClassName, spec.MinResources = "team-a", "high", testjob.Amounts("cpu", "2", "memory", "1Gi")
	w.group.Labels = map[string]string{"ours": "1"}
	w.write("create")
	w.edit(`{metadata: {labels: {theirs: "1"}}, spec: {theirs: 1, total: {cpu: 2000m, gpu: "1"}}}`)
	w.restart()
	w.write("")

	spec.Queue, spec.PriorityClassName, spec.MinResources, w.group.Labels = "", "", testjob.Amounts("cpu", "3"), nil
	w.write("patch")
	w.wantSpec(`{min: 2, shares: {worker: 2}, queue: team-a, theirs: 1, total: {cpu: "3", gpu: "1"}}`)
	if labels := w.live().GetLabels(); len(labels) != 1 || labels["theirs"] == "" {
		t.Errorf("got the labels %v", labels)
	}
}

func TestAnEditOfOurFieldIsUndone(t *testing.T) {
	w := newWriter(t)
	w.write("create")
	w.edit(`{spec: {min: 1}}`)
	w.sync()
	w.write("patch")
	w.wantSpec(`{min: 2, shares: {worker: 2}}`)
}

func TestResizeChangesNothingElse(t *testing.T) {
	w := newWriter(t)
	w.group.Labels, w.group.Spec.MinResources, w.group.Spec.Topology = map[string]string{"ours": "1"}, testjob.Amounts("cpu", "2"), &podgroup.Topology{Level: "a"}
	w.write("create")
	stored, err := w.store.Get(t.Context(), podgroup.GetRequest{Key: testKey})
	w.must(err)
	stored.Spec.MinMember, stored.Spec.Roles[0].MinMember, stored.Spec.MinResources = 1, 1, nil
	w.must(w.store.Resize(t.Context(), stored))
	w.wantSpec(`{min: 1, shares: {worker: 1}, rack: a}`)
	if w.live().GetLabels()["ours"] == "" {
		t.Error("the label is gone")
	}
	w.write("patch")
	w.wantSpec(`{min: 2, shares: {worker: 2}, rack: a, total: {cpu: "2"}}`)
}

// legacy stores a group as an operator's earlier code did.
func (w *writer) legacy() {
	object := w.store.api.newObject(testKey)
	object.SetOwnerReferences(w.group.OwnerReferences)
	w.must(w.client.Create(w.t.Context(), object))
	w.edit(`{spec: {min: 1, queue: team-a, priority: high, total: {gpu: "1"}}}`)
	w.sync()
}

func TestTakeOverAddsNoShares(t *testing.T) {
	w := newWriter(t)
	w.legacy()
	if !w.write("list patch").Adopted {
		t.Error("the group is not reported as adopted")
	}
	w.restart()
	w.write("")
	w.wantSpec(`{min: 2, queue: team-a, priority: high}`)
}

func TestDeletedGroupOfARunningGangReturnsAsItWas(t *testing.T) {
	const fresh, revived = `{min: 2, shares: {worker: 2}}`, `{min: 2, queue: team-a, priority: high}`
	for name, c := range map[string]struct {
		started, cacheLags bool
		owner              types.UID
		want               string
	}{
		"running":                {started: true, owner: "job", want: revived},
		"before the cache knows": {started: true, cacheLags: true, owner: "job", want: revived},
		"with no pods":           {owner: "job", want: fresh},
		"another job":            {started: true, owner: "other", want: fresh},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWriter(t)
			w.legacy()
			w.must(w.store.Delete(t.Context(), podgroup.DeleteRequest{Key: testKey, UID: w.live().GetUID()}))
			if !c.cacheLags {
				w.sync()
			}
			w.group.Started, w.group.OwnerReferences[0].UID = c.started, c.owner
			w.write("create")
			w.wantSpec(c.want)
			w.sync()
			w.write("")
			if _, found := w.store.view.tombstones.Get(testKey); found {
				t.Error("the tombstone is kept")
			}
		})
	}
}

func TestPrunedFieldIsReportedAndNotWrittenAgain(t *testing.T) {
	for field, want := range map[string][]podgroup.UnkeptField{
		"priority": {{Path: "spec.priority", Feature: podgroup.FeaturePriority}},
		"rack":     {{Path: "spec.rack", Feature: podgroup.FeatureRequiredTopology}},
		"size":     nil,
	} {
		t.Run(field, func(t *testing.T) {
			w := newWriter(t)
			spec := &w.group.Spec
			w.prunes, spec.PriorityClassName, spec.Topology, spec.Roles[0].Replicas = field, "high", &podgroup.Topology{Level: "rack", Required: true}, 2
			first := w.write("create patch")
			w.restart()
			if again := w.write(""); !slices.Equal(first.Unkept, want) || !slices.Equal(again.Unkept, want) {
				t.Errorf("got %v and then %v", first.Unkept, again.Unkept)
			}
		})
	}
}

func TestWriteOnAStaleCacheConflictsAndIsFollowedByARead(t *testing.T) {
	w := newWriter(t)
	w.write("create")
	w.sync()
	w.edit(`{spec: {theirs: 1}}`)
	w.group.Spec.MinMember = 3
	if _, err := w.try(); !apierrors.IsConflict(err) {
		t.Fatalf("got %v", err)
	}
	w.write("list patch")
	w.wantSpec(`{min: 3, shares: {worker: 2}, theirs: 1}`)
}

func TestCreateWhoseReplyIsLostIsNotRepeated(t *testing.T) {
	w := newWriter(t)
	w.loseReply = context.DeadlineExceeded
	if _, err := w.try(); !errors.Is(err, podgroup.ErrUnavailable) {
		t.Fatalf("got %v", err)
	}
	w.write("list")
}

func TestAnotherUIDIsNeitherChangedNorDeleted(t *testing.T) {
	w := newWriter(t)
	w.write("create")
	w.group.UID, w.group.Spec.MinMember, w.requests = "other", 3, nil
	_, updateErr := w.store.Update(t.Context(), w.group)
	deleteErr := w.store.Delete(t.Context(), podgroup.DeleteRequest{Key: testKey, UID: "other"})
	if !apierrors.IsConflict(updateErr) || !apierrors.IsConflict(deleteErr) || len(w.requests) > 0 {
		t.Errorf("got %v, %v and the requests %v", updateErr, deleteErr, w.requests)
	}
}

func TestGroupOfANewerFormatIsNotChanged(t *testing.T) {
	w := newWriter(t)
	w.write("create")
	w.edit(`{metadata: {annotations: {` + keys.Owned + `: '{"v":2}'}}}`)
	w.sync()
	w.group.Spec.MinMember = 3
	if _, err := w.try(); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
	w.wantSpec(`{min: 2, shares: {worker: 2}}`)
}

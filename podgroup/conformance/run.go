package conformance

import (
	"cmp"
	"context"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gangkit/gangkit/podgroup"
)

// A Target is a backend under test, and the means to look and act behind its back.
// Cases run at once, so all of the functions must be safe for concurrent use.
type Target struct {
	// NewBackend returns a backend on the storage under test, as a restarted
	// operator would make it.
	NewBackend func(t testing.TB) podgroup.Backend
	// ReadMarks reads a decorated template as the scheduler would. It must not
	// share code or constants with the backend.
	ReadMarks func(template *corev1.PodTemplateSpec) Marks

	// The next four are needed only with FeatureStorage.

	// NewNamespace returns an empty namespace, whose name is at most 40 characters long.
	NewNamespace func(t testing.TB) string
	// EditMetadata changes a stored group's metadata as another client would.
	EditMetadata func(ctx context.Context, key types.NamespacedName, edit func(*metav1.ObjectMeta)) error
	// SetMinMember changes a stored group's minimum as another client would.
	SetMinMember func(ctx context.Context, key types.NamespacedName, minMember int32) error
	// Writes counts the creates, updates and deletes that backends have sent to
	// storage for a namespace.
	Writes func(namespace string) int

	// ReadGroup reads a stored group as the scheduler would, and must not share code with the
	// backend. It needs the minimum, and whatever the claimed features set. If it is nil, the suite
	// uses the backend's Get, and passes an encoder and a decoder that agree on a wrong field.
	ReadGroup func(ctx context.Context, key types.NamespacedName) (podgroup.Spec, error)
	// Admit writes the status that the scheduler gives an admitted group. It is needed
	// only with FeatureAdmission.
	Admit func(ctx context.Context, key types.NamespacedName) error
	// PriorityClass must exist in the cluster, if the backend checks that. It
	// defaults to "conformance".
	PriorityClass string
	// Timeout bounds each wait for an event. It defaults to 30 seconds.
	Timeout time.Duration
}

// Marks are what a scheduler reads from a pod.
type Marks struct {
	// Group is what the scheduler groups pods by: the group's name, if one is stored.
	Group string
	// Role is needed only with FeatureRoleMinimums.
	Role string
	// Subgroup is needed only with FeatureSubgroupIndexes. It is all that the scheduler tells replicas
	// apart by, for a pod whose index is in the label "replica".
	Subgroup string
	// Spec is needed only without FeatureStorage. It holds the minimum and whatever
	// the claimed features set.
	Spec podgroup.Spec
}

// Run runs the cases that need no scheduler. The owners in them do not exist, so the
// storage must have no garbage collector.
func Run(ctx context.Context, t *testing.T, target Target) Report {
	t.Helper()
	if target.NewBackend == nil || target.ReadMarks == nil {
		t.Fatal("Target.NewBackend and Target.ReadMarks must be set")
	}
	description := target.NewBackend(t).Describe()
	if description.Has(podgroup.FeatureStorage) &&
		(target.NewNamespace == nil || target.EditMetadata == nil || target.SetMinMember == nil || target.Writes == nil) {
		t.Fatal("Target.NewNamespace, EditMetadata, SetMinMember and Writes must be set for a backend with FeatureStorage")
	}
	if description.Has(podgroup.FeatureAdmission) && target.Admit == nil {
		t.Fatal("Target.Admit must be set for a backend with FeatureAdmission")
	}
	return runCases(t, description, storageTier(), func(t testing.TB) *env { return newEnv(ctx, t, target) })
}

func storageTier() []testCase[*env] {
	return slices.Concat(contractCases(), featureCases(), lifecycleCases(), ownershipCases(), decorationCases(), setCases())
}

func newEnv(ctx context.Context, t testing.TB, target Target) *env {
	ctx, cancel := context.WithCancel(ctx)
	t.Cleanup(cancel)
	target.Timeout = cmp.Or(target.Timeout, 30*time.Second)
	target.PriorityClass = cmp.Or(target.PriorityClass, "conformance")
	e := &env{checker: checker{t}, ctx: ctx, target: target, namespace: "default"}
	if target.NewNamespace != nil {
		e.namespace = target.NewNamespace(t)
	}
	e.restart()
	e.job = e.newOwner("Job", e.name("job"))
	e.key = types.NamespacedName{Namespace: e.namespace, Name: e.job.Name}
	return e
}

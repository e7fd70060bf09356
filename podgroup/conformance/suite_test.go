package conformance

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/podgroup"
)

// fakeTarget tests backend, which is storage or a wrapper around it.
func fakeTarget(storage *fake.Backend, backend podgroup.Backend) Target {
	return Target{
		NewBackend:   func(testing.TB) podgroup.Backend { return backend },
		NewNamespace: func(testing.TB) string { return rand.String(10) },
		ReadMarks: func(template *corev1.PodTemplateSpec) Marks {
			return Marks{Group: template.Annotations["fake.gangkit.github.io/group"], Role: template.Annotations["fake.gangkit.github.io/role"], Subgroup: template.Labels["replica"]}
		},
		EditMetadata: func(_ context.Context, key types.NamespacedName, edit func(*metav1.ObjectMeta)) error {
			return storage.Edit(key, func(group *podgroup.PodGroup) { edit(&group.ObjectMeta) })
		},
		SetMinMember: func(_ context.Context, key types.NamespacedName, minMember int32) error {
			return storage.Edit(key, func(group *podgroup.PodGroup) { group.Spec.MinMember = minMember })
		},
		ReadGroup: func(ctx context.Context, key types.NamespacedName) (podgroup.Spec, error) {
			group, err := storage.Get(ctx, podgroup.GetRequest{Key: key})
			if err != nil {
				return podgroup.Spec{}, err
			}
			return group.Spec, nil
		},
		Admit: func(_ context.Context, key types.NamespacedName) error { return storage.Admit(key) },
		Writes: func(namespace string) int {
			return len(slices.DeleteFunc(storage.Writes(), func(call fake.Call) bool { return call.Key.Namespace != namespace }))
		},
	}
}

func TestFakeConforms(t *testing.T) {
	for name, features := range map[string][]podgroup.Feature{
		"every feature": nil,
		"storage alone": {podgroup.FeatureStorage},
		"immutable":     {podgroup.FeatureStorage, podgroup.FeaturePriority, podgroup.FeatureRequiredTopology},
	} {
		t.Run(name, func(t *testing.T) {
			backend := fake.New(fake.Options{Features: features})
			for _, result := range Run(t.Context(), t, fakeTarget(backend, backend)).Cases {
				if claimed := backend.Describe().Has(result.Feature); result.Feature != "" && claimed != (result.Outcome == Passed) {
					t.Errorf("%s is claimed: %t, and reported as %s", result.Feature, claimed, result.Outcome)
				}
			}
		})
	}
}

func TestEveryFeatureHasACase(t *testing.T) {
	for _, feature := range podgroup.AllFeatures() {
		if !slices.ContainsFunc(storageTier(), func(c testCase[*env]) bool { return c.decides == feature }) {
			t.Errorf("no case decides %s", feature)
		}
	}
}

// broken is a fake with some of its methods replaced.
type broken struct {
	*fake.Backend
	describe func(*podgroup.Description)
	// write runs before Create and Update, on a copy of their argument.
	write    func(context.Context, *broken, *podgroup.PodGroup)
	updated  func(*broken, types.NamespacedName)
	delete   func(context.Context, *broken, podgroup.DeleteRequest) error
	list     func(*podgroup.ListRequest)
	watch    func(context.Context, *broken, func(podgroup.Event)) error
	delay    func(*podgroup.PodGroup) bool
	decorate func(*broken, *corev1.PodTemplateSpec, podgroup.Member) error
	read     func(*podgroup.PodGroup)
	misreads bool
}

func (b *broken) Describe() podgroup.Description {
	description := b.Backend.Describe()
	if b.describe != nil {
		b.describe(&description)
	}
	return description
}

func (b *broken) altered(ctx context.Context, group *podgroup.PodGroup) *podgroup.PodGroup {
	if group = group.DeepCopy(); b.write != nil {
		b.write(ctx, b, group)
	}
	return group
}

func (b *broken) Create(ctx context.Context, group *podgroup.PodGroup) (podgroup.WriteResult, error) {
	return b.Backend.Create(ctx, b.altered(ctx, group))
}

func (b *broken) Update(ctx context.Context, group *podgroup.PodGroup) (podgroup.WriteResult, error) {
	written, err := b.Backend.Update(ctx, b.altered(ctx, group))
	if written.Changed && b.updated != nil {
		b.updated(b, group.Key())
	}
	return written, err
}

func (b *broken) Get(ctx context.Context, request podgroup.GetRequest) (*podgroup.PodGroup, error) {
	group, err := b.Backend.Get(ctx, request)
	if err == nil && b.read != nil {
		b.read(group)
	}
	return group, err
}

func (b *broken) Delete(ctx context.Context, request podgroup.DeleteRequest) error {
	if b.delete != nil {
		return b.delete(ctx, b, request)
	}
	return b.Backend.Delete(ctx, request)
}

func (b *broken) List(ctx context.Context, request podgroup.ListRequest) ([]*podgroup.PodGroup, error) {
	if b.list != nil {
		b.list(&request)
	}
	return b.Backend.List(ctx, request)
}

func (b *broken) Watch(ctx context.Context, handler func(podgroup.Event)) error {
	if b.watch != nil {
		return b.watch(ctx, b, handler)
	}
	return b.Backend.Watch(ctx, handler)
}

func (b *broken) DelayPodCreation(group *podgroup.PodGroup) bool {
	if b.delay != nil {
		return b.delay(group)
	}
	return b.Backend.DelayPodCreation(group)
}

func (b *broken) Decorate(template *corev1.PodTemplateSpec, member podgroup.Member) error {
	if b.decorate != nil {
		return b.decorate(b, template, member)
	}
	return b.Backend.Decorate(template, member)
}

func (b *broken) ReadMember(pod *corev1.Pod) (group, role string) {
	if b.misreads {
		return "", ""
	}
	return b.Backend.ReadMember(pod)
}

func (b *broken) stored(ctx context.Context, key types.NamespacedName) *podgroup.PodGroup {
	if group, err := b.Get(ctx, podgroup.GetRequest{Key: key}); err == nil {
		return group
	}
	return &podgroup.PodGroup{}
}

func onWrite(edit func(*podgroup.PodGroup)) broken {
	return broken{write: func(_ context.Context, _ *broken, group *podgroup.PodGroup) { edit(group) }}
}

func swapQueueAndClass(group *podgroup.PodGroup) {
	group.Spec.Queue, group.Spec.PriorityClassName = group.Spec.PriorityClassName, group.Spec.Queue
}

func afterUpdate(edit func(*podgroup.PodGroup)) broken {
	return broken{updated: func(b *broken, key types.NamespacedName) { _ = b.Edit(key, edit) }}
}

func afterDecorate(edit func(*corev1.PodTemplateSpec, podgroup.Member)) broken {
	return broken{decorate: func(b *broken, template *corev1.PodTemplateSpec, member podgroup.Member) error {
		defer edit(template, member)
		return b.Backend.Decorate(template, member)
	}}
}

func TestBrokenBackendsAreCaught(t *testing.T) {
	for _, c := range []struct {
		flaw, caughtBy string
		backend        broken
	}{
		{"marks pods under the wrong key", "MarksMembership", afterDecorate(func(t *corev1.PodTemplateSpec, m podgroup.Member) {
			t.Annotations = map[string]string{"fake.gangkit.github.io/group-name": m.Group.Name}
		})},
		{"keeps the role's case", "MarksRole", afterDecorate(func(t *corev1.PodTemplateSpec, m podgroup.Member) { t.Annotations[fake.RoleAnnotation] = m.Role })},
		{"finds no pod in its group", "ReadsItsMarks", broken{misreads: true}},
		{"forces its scheduler", "SchedulerName", afterDecorate(func(t *corev1.PodTemplateSpec, _ podgroup.Member) { t.Spec.SchedulerName = fake.Name })},
		{"decorates by half", "AnotherGroupsTemplate", afterDecorate(func(t *corev1.PodTemplateSpec, _ podgroup.Member) { t.Spec.SchedulerName = fake.Name })},
		{"drops the pod's labels", "DecorateTwice", afterDecorate(func(t *corev1.PodTemplateSpec, _ podgroup.Member) { t.Labels = nil })},
		{"updates whatever the UID", "UpdateChecksUID", broken{write: func(ctx context.Context, b *broken, g *podgroup.PodGroup) { g.UID = b.stored(ctx, g.Key()).UID }}},
		{"deletes whatever the UID", "DeleteChecksUID", broken{delete: func(ctx context.Context, b *broken, r podgroup.DeleteRequest) error {
			return b.Backend.Delete(ctx, podgroup.DeleteRequest{Key: r.Key, UID: b.stored(ctx, r.Key).UID})
		}}},
		{"only pretends to delete", "ReleaseOnce", broken{delete: func(context.Context, *broken, podgroup.DeleteRequest) error { return nil }}},
		{"erases the status", "StatusSurvives", afterUpdate(func(g *podgroup.PodGroup) { g.Status = podgroup.Status{} })},
		{"erases foreign labels", "ForeignMetadataSurvives", afterUpdate(func(g *podgroup.PodGroup) { g.Labels = nil })},
		{"resets the queue", "UnsetQueueIsKept", afterUpdate(func(g *podgroup.PodGroup) { g.Spec.Queue = "default" })},
		{"never removes a label", "DroppedMetadataGoes", afterUpdate(func(g *podgroup.PodGroup) { g.Labels["example.com/dropped"] = "1" })},
		{"writes on every pass", "UnchangedWritesNothing", onWrite(func(g *podgroup.PodGroup) { g.Labels = map[string]string{"at": rand.String(10)} })},
		{"claims a queue and drops it", "FeatureQueue", onWrite(func(g *podgroup.PodGroup) { g.Spec.Queue = "" })},
		{"writes and reads the queue in the wrong field", "FeatureQueue", broken{
			write: func(_ context.Context, _ *broken, g *podgroup.PodGroup) { swapQueueAndClass(g) }, read: swapQueueAndClass,
		}},
		{"lets any gang be preempted", "FeaturePreemptibility", onWrite(func(g *podgroup.PodGroup) { g.Spec.Preemptible = nil })},
		{"always preempts pod by pod", "FeatureDisruptionMode", onWrite(func(g *podgroup.PodGroup) { g.Spec.DisruptionMode = podgroup.DisruptSingle })},
		{"softens a required topology", "FeatureRequiredTopology", onWrite(func(g *podgroup.PodGroup) { g.Spec.Topology = &podgroup.Topology{Level: "zone"} })},
		{"drops a role's topology", "FeatureRoleTopology", onWrite(func(g *podgroup.PodGroup) { g.Spec.Roles[0].Topology = nil })},
		{"stores replicas flat", "FeatureSubgroupIndexes", onWrite(func(g *podgroup.PodGroup) { g.Spec.Roles[0].Subgroup = nil })},
		{"needs every replica", "FeatureSubgroupIndexes", onWrite(func(g *podgroup.PodGroup) { g.Spec.Roles[1].MinMember = 12 })},
		{"marks every replica alike", "FeatureSubgroupIndexes", afterDecorate(func(t *corev1.PodTemplateSpec, _ podgroup.Member) { t.Labels["replica"] = "0" })},
		{"finds no pod in an old group", "SetKeepsOldGroupForItsPods", broken{misreads: true}},
		{"forgets the owner", "FeatureStorage", onWrite(func(g *podgroup.PodGroup) { g.OwnerReferences = nil })},
		{"takes a setting that it does not claim", "FeaturePriority", broken{describe: func(d *podgroup.Description) {
			d.Features = slices.DeleteFunc(d.Features, func(f podgroup.Feature) bool { return f == podgroup.FeaturePriority })
		}}},
		{"lists every owner's groups", "ListByOwner", broken{list: func(r *podgroup.ListRequest) { r.OwnerUID = "" }}},
		{"lists every name", "ListByOwner", broken{list: func(r *podgroup.ListRequest) { r.NamePrefix = "" }}},
		{"forgets what is inherited", "InheritedIsStored", onWrite(func(g *podgroup.PodGroup) { g.Spec.Inherited = nil })},
		{"takes its own create for news", "OwnCreationIsAnEcho", broken{watch: func(ctx context.Context, b *broken, handler func(podgroup.Event)) error {
			return b.Backend.Watch(ctx, func(event podgroup.Event) { handler(podgroup.Event{Key: event.Key, Owners: event.Owners}) })
		}}},
		{"reads no annotations", "BackOffIsStored", broken{read: func(g *podgroup.PodGroup) { g.Annotations = nil }}},
		{"tells of no orphan", "OrphanIsTold", broken{watch: func(ctx context.Context, b *broken, handler func(podgroup.Event)) error {
			return b.Backend.Watch(ctx, func(event podgroup.Event) { handler(podgroup.Event{Key: event.Key, Echo: event.Echo}) })
		}}},
		{"never delays", "FeatureAdmission", broken{delay: func(*podgroup.PodGroup) bool { return false }}},
		{"always delays", "FeatureAdmission", broken{delay: func(*podgroup.PodGroup) bool { return true }}},
		{"never wakes", "ForeignEditIsUndone", broken{watch: func(context.Context, *broken, func(podgroup.Event)) error { return nil }}},
		{"never stops watching", "WatchEnds", broken{watch: func(ctx context.Context, b *broken, handler func(podgroup.Event)) error {
			return b.Backend.Watch(context.WithoutCancel(ctx), handler)
		}}},
	} {
		t.Run(c.flaw, func(t *testing.T) {
			cases := storageTier()
			check := cases[slices.IndexFunc(cases, func(tc testCase[*env]) bool { return tc.name == c.caughtBy })]
			c.backend.Backend = fake.New(fake.Options{})
			target := fakeTarget(c.backend.Backend, &c.backend)
			target.Timeout = 100 * time.Millisecond
			witness := &witness{TB: t}
			var done sync.WaitGroup
			done.Go(func() { check.run(newEnv(t.Context(), witness, target)) })
			done.Wait()
			if witness.failure == "" {
				t.Errorf("%s passed", c.caughtBy)
			}
			t.Logf("%s: %s", c.caughtBy, witness.failure)
		})
	}
}

// A witness records a case's failure in place of failing the test.
type witness struct {
	testing.TB
	failure string
}

func (w *witness) Fatalf(format string, args ...any) {
	w.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

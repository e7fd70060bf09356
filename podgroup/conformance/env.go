package conformance

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/gangkit/gangkit/podgroup"
)

const holdFinalizer = "conformance.gangkit.github.io/hold"

var (
	needsStorage   = []podgroup.Feature{podgroup.FeatureStorage}
	needsAdmission = []podgroup.Feature{podgroup.FeatureStorage, podgroup.FeatureAdmission}
)

// An env is one case's namespace, operator and job.
type env struct {
	checker
	ctx       context.Context
	target    Target
	namespace string
	backend   podgroup.Backend
	gangs     *podgroup.Manager
	job       *metav1.PartialObjectMetadata
	key       types.NamespacedName
	pods      []*corev1.Pod
}

func (e *env) restart() {
	e.backend = e.target.NewBackend(e.TB)
	e.gangs = e.newManager(podgroup.Options{})
}

func (e *env) newManager(options podgroup.Options) *podgroup.Manager {
	gangs, err := podgroup.NewManager(e.backend, options)
	e.must(err)
	return gangs
}

// name makes a name unique across cases: not every scheduler goes by namespaces.
func (e *env) name(short string) string { return e.namespace + "-" + short }

func (e *env) newOwner(kind, name string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "conformance.gangkit.github.io/v1", Kind: kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: e.namespace, Name: name, UID: uuid.NewUUID()},
	}
}

// newGroup returns the plainest group of the job, for calls that bypass the Manager.
func (e *env) newGroup() *podgroup.PodGroup {
	return &podgroup.PodGroup{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: e.key.Namespace, Name: e.key.Name,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(e.job, e.job.GroupVersionKind())},
		},
		Spec: podgroup.Spec{MinMember: 2, Roles: []podgroup.RoleSpec{{Name: "worker", Replicas: 2, MinMember: 2}}},
	}
}

func (e *env) has(feature podgroup.Feature) bool { return e.backend.Describe().Has(feature) }

// try reconciles a job with the case's pods.
func (e *env) try(owner *metav1.PartialObjectMetadata, gang podgroup.Gang, options ...podgroup.EnsureOption) (podgroup.Result, error) {
	return e.gangs.Reconcile(e.ctx, owner, gang, podgroup.PodsOf(e.pods, roleLabel), options...)
}

// reconcile is try for the case's own job, which must be accepted.
func (e *env) reconcile(gang podgroup.Gang, options ...podgroup.EnsureOption) podgroup.Result {
	e.Helper()
	result, err := e.try(e.job, gang, options...)
	e.must(cmp.Or(err, result.Refusal))
	return result
}

func (e *env) release(options ...podgroup.ReleaseOption) bool {
	e.Helper()
	released, err := e.gangs.Release(e.ctx, e.job, options...)
	e.must(err)
	return released
}

func (e *env) stored() *podgroup.PodGroup {
	e.Helper()
	group, err := e.backend.Get(e.ctx, podgroup.GetRequest{Key: e.key})
	e.must(err)
	return group
}

// isGone is also true for a terminating group: some servers add a finalizer.
func (e *env) isGone(name string) bool {
	e.Helper()
	group, err := e.backend.Get(e.ctx, podgroup.GetRequest{Key: types.NamespacedName{Namespace: e.namespace, Name: name}})
	if apierrors.IsNotFound(err) {
		return true
	}
	e.must(err)
	return group.DeletionTimestamp != nil
}

// finishDeletion does the part of whoever holds a deleted group's finalizers.
func (e *env) finishDeletion() {
	e.Helper()
	if err := e.target.EditMetadata(e.ctx, e.key, func(meta *metav1.ObjectMeta) { meta.Finalizers = nil }); !apierrors.IsNotFound(err) {
		e.must(err)
	}
	e.eventually("the group to go", func() bool {
		_, err := e.backend.Get(e.ctx, podgroup.GetRequest{Key: e.key})
		return apierrors.IsNotFound(err)
	})
}

// editMetadata makes a foreign edit, and waits until the backend can see it.
func (e *env) editMetadata(edit func(*metav1.ObjectMeta)) {
	e.Helper()
	mark := string(uuid.NewUUID())
	e.must(e.target.EditMetadata(e.ctx, e.key, func(meta *metav1.ObjectMeta) {
		edit(meta)
		metav1.SetMetaDataAnnotation(meta, "conformance.gangkit.github.io/edit", mark)
	}))
	e.eventually("a foreign edit to show", func() bool { return e.stored().Annotations["conformance.gangkit.github.io/edit"] == mark })
}

// admit lets the group through, where the backend has admission.
func (e *env) admit() {
	e.Helper()
	if e.has(podgroup.FeatureAdmission) {
		e.must(e.target.Admit(e.ctx, e.key))
		e.eventually("the admission to show", func() bool { return e.stored().Status.State == podgroup.StateAdmitted })
	}
}

func (e *env) eventually(awaited string, holds func() bool) {
	e.Helper()
	err := wait.PollUntilContextTimeout(e.ctx, 10*time.Millisecond, e.target.Timeout, true, func(context.Context) (bool, error) { return holds(), nil })
	e.check(err == nil, "gave up waiting for %s: %v", awaited, err)
}

func (e *env) wantWrites(want int, during string, action func()) {
	e.Helper()
	before := e.target.Writes(e.namespace)
	action()
	got := e.target.Writes(e.namespace) - before
	e.check(got == want, "%s: got %d writes, want %d", during, got, want)
}

// wantWake fails unless the job is woken while the backend shows what awaited looks
// for. An earlier event that arrives late can only pass by the same standard.
func (e *env) wantWake(cause string, action func(), awaited func(group *podgroup.PodGroup) bool) {
	e.Helper()
	ctx, stop := context.WithCancel(e.ctx)
	defer stop()
	var woken atomic.Int32
	e.must(e.gangs.WatchOwners(ctx, e.job, func(owner types.NamespacedName) {
		if owner == e.key {
			woken.Add(1)
		}
	}))
	action()
	e.eventually("the owner to be woken by "+cause, func() bool {
		if woken.Swap(0) == 0 {
			return false
		}
		group, _ := e.backend.Get(e.ctx, podgroup.GetRequest{Key: e.key})
		return awaited(group)
	})
}

func (e *env) marksOf(result podgroup.Result, role string) Marks {
	e.Helper()
	template := podTemplate("1")
	e.must(result.Decorate(template, role))
	return e.target.ReadMarks(template)
}

// specOf returns what the scheduler would read of the job's gang.
func (e *env) specOf(result podgroup.Result) podgroup.Spec {
	e.Helper()
	if !e.has(podgroup.FeatureStorage) {
		return e.marksOf(result, "worker").Spec
	}
	if e.target.ReadGroup == nil {
		return e.stored().Spec
	}
	spec, err := e.target.ReadGroup(e.ctx, e.key)
	e.must(err)
	return spec
}

func podTemplate(cpu string) *corev1.PodTemplateSpec {
	return &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Name: "main", Image: "main",
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}},
	}}}}
}

// workers returns a gang of pods with one CPU each.
func workers(replicas int32) podgroup.Gang {
	return podgroup.Gang{Roles: []podgroup.Role{{Name: "worker", Replicas: replicas, Template: podTemplate("1")}}}
}

func warnsOf(result podgroup.Result, feature podgroup.Feature) bool {
	return slices.ContainsFunc(result.Warnings, func(w podgroup.Warning) bool { return w.Feature == feature })
}

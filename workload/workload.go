// Package workload gang-schedules the kinds that make pods from templates: Job, JobSet,
// LeaderWorkerSet and StatefulSet. It reads them unstructured, and so needs none of their modules.
//
//	Kind             Gangs                                  Minimum
//	Job              one                                    its parallelism, or the completions left
//	JobSet           one; in steps, one per replicated job  all pods of its Jobs
//	LeaderWorkerSet  one per replica and revision           its size
//	StatefulSet      one                                    its replicas
//
// A workload's templates must be decorated before it is created: by [Workload.Decorate] in the operator
// that creates it, or by [Handler] in a webhook. [Workload.Reconcile] then keeps its groups. A
// LeaderWorkerSet's pods also need [PodHandler], since their group differs by replica.
package workload

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/internal/decode"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/workload/internal/undo"
)

// Label opts a workload in, with the value "true".
const Label = keys.Prefix + "gang"

const jobKind, jobSetKind, leaderWorkerSetKind, statefulSetKind = "Job", "JobSet", "LeaderWorkerSet", "StatefulSet"

// Kinds returns the kinds that [Read] takes.
func Kinds() []schema.GroupVersionKind {
	return []schema.GroupVersionKind{
		batchv1.SchemeGroupVersion.WithKind(jobKind),
		{Group: "jobset.x-k8s.io", Version: "v1alpha2", Kind: jobSetKind},
		{Group: "leaderworkerset.x-k8s.io", Version: "v1", Kind: leaderWorkerSetKind},
		appsv1.SchemeGroupVersion.WithKind(statefulSetKind),
	}
}

// A Workload is one version of an object of one of the [Kinds].
type Workload struct {
	// UnknownFields are paths in its pod templates that this release does not know. They are kept.
	UnknownFields []string

	original client.Object
	// object is a copy. Its changes are passed on to original.
	object    *unstructured.Unstructured
	kind      kind
	templates []*template
}

// A kind knows the gangs of one kind of workload.
type kind interface {
	// planned returns every gang that the workload will need, as it starts.
	planned(w *Workload) ([]podgroup.Gang, error)
	// current returns the gangs that it needs now, and the pod label that holds a role.
	current(w *Workload, children Children) (_ []podgroup.Gang, roleLabel string, _ error)
}

// A template is the pods of one role.
type template struct {
	role string
	// path is that of the template, and countPath that of the number of its pods.
	path, countPath string
	// raw is a part of Workload.object.
	raw             map[string]any
	stored, without *corev1.PodTemplateSpec
}

// Read takes an object that is unstructured, is a typed Job or StatefulSet, or has its type
// fields set. It matches [podgroup.ErrInvalid] for a malformed one, and names the field.
func Read(object client.Object) (*Workload, error) {
	if value := reflect.ValueOf(object); !value.IsValid() || value.IsNil() {
		return nil, contract.Invalid(field.Required(field.NewPath("object"), ""))
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object.DeepCopyObject())
	if err != nil {
		return nil, err
	}
	w := &Workload{original: object, object: &unstructured.Unstructured{Object: content}}
	switch object.(type) {
	case *batchv1.Job:
		w.object.SetGroupVersionKind(batchv1.SchemeGroupVersion.WithKind(jobKind))
	case *appsv1.StatefulSet:
		w.object.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind(statefulSetKind))
	}
	if kind := w.object.GroupVersionKind(); !slices.Contains(Kinds(), kind) {
		return nil, contract.Invalid(field.Invalid(field.NewPath("apiVersion"), strings.TrimSpace(w.object.GetAPIVersion()+" "+kind.Kind),
			"must be batch/v1 Job, jobset.x-k8s.io/v1alpha2 JobSet, leaderworkerset.x-k8s.io/v1 LeaderWorkerSet or apps/v1 StatefulSet"))
	}
	if _, err = readField[metav1.ObjectMeta](w, "metadata"); err == nil {
		w.kind, err = map[string]func(*Workload) (kind, error){
			jobKind: readJob, jobSetKind: readJobSet, leaderWorkerSetKind: readLeaderWorkerSet, statefulSetKind: readStatefulSet,
		}[w.object.GetKind()](w)
	}
	if err != nil {
		return nil, err
	}
	w.UnknownFields = slices.DeleteFunc(w.UnknownFields, func(path string) bool {
		return !slices.ContainsFunc(w.templates, func(t *template) bool { return strings.HasPrefix(path, t.path+".") })
	})
	return w, nil
}

func readField[T any](w *Workload, path ...string) (T, error) {
	value, unknown, err := decode.Field[T](w.object, path...)
	if w.UnknownFields = append(w.UnknownFields, unknown...); err != nil {
		return value, fmt.Errorf("%w: %w", podgroup.ErrInvalid, err)
	}
	return value, nil
}

// addTemplate finds the raw template at a path below parent.
func (w *Workload) addTemplate(t template, parent map[string]any, below ...string) error {
	if len(t.stored.Spec.Containers) == 0 {
		return contract.Invalid(field.Required(field.NewPath(t.path, "spec", "containers"), ""))
	}
	raw, _, _ := unstructured.NestedFieldNoCopy(parent, below...)
	t.raw, _ = raw.(map[string]any)
	t.without = t.stored.DeepCopy()
	w.templates = append(w.templates, &t)
	if err := undo.Restore(t.without); err != nil {
		return contract.Invalid(field.Forbidden(field.NewPath(t.path), err.Error()))
	}
	return nil
}

// OptedIn reports whether the workload has the [Label], and is not a part of another workload.
// A LeaderWorkerSet copies its labels to its StatefulSets.
func (w *Workload) OptedIn() bool {
	controller := metav1.GetControllerOf(w.object)
	isPart := controller != nil && (controller.Kind == jobSetKind || controller.Kind == leaderWorkerSetKind || (controller.Kind == "Pod" && w.object.GetKind() == statefulSetKind))
	return w.object.GetLabels()[Label] == "true" && !isPart
}

// Gangs returns every gang that the workload will need, as it starts. For a LeaderWorkerSet, the
// word "revision" stands in for the revision in their names.
func (w *Workload) Gangs() ([]podgroup.Gang, error) { return w.kind.planned(w) }

// newGang names a gang after the workload and, if there are several, after its part of it.
func (w *Workload) newGang(part string, roles ...podgroup.Role) podgroup.Gang {
	name := groupName(w.object.GetKind(), w.object.GetNamespace(), w.object.GetName(), part)
	return podgroup.Gang{Name: name, RunID: name, Roles: roles}
}

// groupName is unique in the cluster, as KAI and YuniKorn need. It cannot use the UID, which a
// workload lacks when it is decorated. Clusters store these names, so they can never change.
func groupName(kind, namespace, name, part string) string {
	return podgroup.GroupName(strings.Join(slices.DeleteFunc([]string{name, part, kind, namespace}, func(s string) bool { return s == "" }), "/"))
}

var rolePath = regexp.MustCompile(`^roles\[(\d+)\](\.template)?(.*)`)

// LocateField turns a path in one of the workload's gangs, as in a warning, into the path in the workload.
func (w *Workload) LocateField(gang podgroup.Gang, path string) string {
	parts := rolePath.FindStringSubmatch(path)
	if parts == nil {
		return strings.TrimPrefix(path, "owner.")
	}
	role, _ := strconv.Atoi(parts[1])
	for _, t := range w.templates {
		switch {
		case role >= len(gang.Roles) || gang.Roles[role].Name != t.role:
		case parts[2] != "":
			return t.path + parts[3]
		case parts[3] == ".name":
			return strings.TrimSuffix(t.countPath, "replicas") + "name"
		default:
			return t.countPath
		}
	}
	return path
}

// LocateError makes an error about one of the workload's gangs name the workload's own fields.
func (w *Workload) LocateError(gang podgroup.Gang, err error) error {
	invalid, ok := errors.AsType[*podgroup.InvalidError](err)
	if !ok {
		return err
	}
	located := &podgroup.InvalidError{}
	for _, problem := range invalid.Fields {
		moved := *problem
		moved.Field = w.LocateField(gang, problem.Field)
		located.Fields = append(located.Fields, &moved)
	}
	return located
}

func notNegative(path string, count *int32) error {
	if count != nil && *count < 0 {
		return contract.Invalid(field.Invalid(field.NewPath(path), *count, "must not be negative"))
	}
	return nil
}

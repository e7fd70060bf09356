// Package workload gang-schedules the kinds that make pods from templates: Job, JobSet,
// LeaderWorkerSet and StatefulSet. It reads them unstructured, and so needs none of their modules.
//
//	Kind             Gangs                                  Minimum
//	Job              one                                    its parallelism, or the completions left
//	JobSet           one for the Jobs that run together     all pods of those Jobs
//	LeaderWorkerSet  one per replica and revision           its size
//	StatefulSet      one                                    its replicas
//
// An operator that creates a workload calls [Workload.Decorate] first, and then keeps its groups with
// [Workload.Reconcile]. A LeaderWorkerSet's pods also need [PodHandler], since their group differs by replica.
//
// Workloads that others declare are for gangkit's controller, which calls [Workload.Enroll] and
// [Workload.AdmitPod] in place of Decorate.
//
// The workload owns its groups. Their names start with its name, and are unique in the cluster.
//
// On the native backend, a decorated JobSet needs v0.12 and a LeaderWorkerSet v0.9, since older CRDs drop the field that names
// the group. Do not change the backend under decorated workloads: their templates name the old scheduler. Without PodHandler, the
// pods of a decorated LeaderWorkerSet wait, and none starts alone.
package workload

import (
	"cmp"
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

	"github.com/gangkit/gangkit/internal/annotation"
	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/internal/decode"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/workload/internal/undo"
)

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
	settings  annotation.Settings
	// fault is a mistake that refuses a new workload, and that a running one outlives.
	fault error
}

// A kind knows the gangs of one kind of workload.
type kind interface {
	// planned returns every gang that the workload will need, as it starts.
	planned(w *Workload) ([]podgroup.Gang, error)
	// members tells the pods of the workload's present run from others that were found by their labels.
	members(w *Workload, children Children) func(*corev1.Pod) bool
	// current returns the gangs that it needs now, and the pod label that holds a role.
	current(w *Workload, members []*corev1.Pod, jobs []batchv1.Job) (_ []podgroup.Gang, roleLabel string, _ error)
	// partOf returns the part of the workload whose gang a pod is in, and roleOf its role there.
	partOf(pod *corev1.Pod) string
	roleOf(pod *corev1.Pod) string
}

// oneGang is for a kind that has one gang of one role.
type oneGang struct{}

func (oneGang) partOf(*corev1.Pod) string { return "" }
func (oneGang) roleOf(*corev1.Pod) string { return "worker" }

func (oneGang) members(w *Workload, _ Children) func(*corev1.Pod) bool {
	uid := w.object.GetUID()
	return func(pod *corev1.Pod) bool { return isControlledBy(pod, uid) }
}

// A template is the pods of one role.
type template struct {
	role string
	// path is that of the template, and countPath that of the number of its pods.
	path, countPath string
	// raw is a part of Workload.object. So is rawJob, the Job's template around that of a JobSet.
	raw, rawJob     map[string]any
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
	w.settings, w.fault = annotation.Read(w.object.GetAnnotations())
	w.fault = cmp.Or(w.fault, w.refuseOwnScheduling())
	w.UnknownFields = slices.DeleteFunc(w.UnknownFields, func(path string) bool {
		return !slices.ContainsFunc(w.templates, func(t *template) bool { return strings.HasPrefix(path, t.path+".") })
	})
	return w, nil
}

// refuseOwnScheduling finds the field by which a Job or a JobSet asks its own controller for a group.
func (w *Workload) refuseOwnScheduling() error {
	if scheduling, _, _ := unstructured.NestedFieldNoCopy(w.object.Object, "spec", "scheduling"); scheduling == nil {
		return nil
	}
	return contract.Invalid(field.Forbidden(field.NewPath("spec", "scheduling"), "the workload's own controller would give its pods a second gang; use that or gangkit"))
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

// OptedIn reports whether the workload has the label gangkit.github.io/gang, and is not a part of another workload.
// A LeaderWorkerSet copies its labels to its StatefulSets, which keep them when they are orphaned.
func (w *Workload) OptedIn() bool {
	whole, _ := OwnerOf(w.object)
	isPart := (whole == jobSetKind && w.object.GetKind() == jobKind) || (whole == leaderWorkerSetKind && w.object.GetKind() == statefulSetKind)
	return w.object.GetLabels()[keys.Gang] == "true" && !isPart
}

// ManagedElsewhere reports whether spec.managedBy names another controller than the kind's own, as under MultiKueue.
// The pods then run in another cluster, so the workload gets no group here. Leave its status to that controller.
func (w *Workload) ManagedElsewhere() bool {
	manager, _, _ := unstructured.NestedString(w.object.Object, "spec", "managedBy")
	own := batchv1.JobControllerName
	if w.object.GetKind() == jobSetKind {
		own = "jobset.sigs.k8s.io/jobset-controller"
	}
	return manager != "" && manager != own
}

// Gangs returns every gang that the workload will need, as it starts. For a LeaderWorkerSet, the
// word "revision" stands in for the revision in their names.
func (w *Workload) Gangs() ([]podgroup.Gang, error) {
	gangs, err := w.kind.planned(w)
	return gangs, cmp.Or(w.fault, err)
}

// newGang names a gang after the workload and, if there are several, after its part of it.
func (w *Workload) newGang(part string, roles ...podgroup.Role) podgroup.Gang {
	name := w.groupName(part)
	gang := podgroup.Gang{Name: name, RunID: name, Roles: roles}
	if w.ManagedElsewhere() {
		gang.Mode = podgroup.ModeOff
		return gang
	}
	w.settings.Apply(&gang)
	return gang
}

func (w *Workload) groupName(part string) string {
	return groupName(w.object.GetKind(), w.object.GetNamespace(), w.object.GetName(), part)
}

// groupName is unique in the cluster, as KAI and YuniKorn need. It cannot use the UID, which a
// workload lacks when it is decorated. Clusters store these names, so they can never change.
func groupName(kind, namespace, name, part string) string {
	return podgroup.GroupName(strings.Join(slices.DeleteFunc([]string{name, part, kind, namespace}, func(s string) bool { return s == "" }), "/"))
}

var rolePath = regexp.MustCompile(`^roles\[(\d+)\](\.template)?(.*)`)

// locateField turns a path in one of the workload's gangs, as in a warning, into the path in the workload.
func (w *Workload) locateField(gang podgroup.Gang, path string) string {
	parts := rolePath.FindStringSubmatch(path)
	if parts == nil {
		return cmp.Or(w.settings.Locate(path), strings.TrimPrefix(path, "owner."))
	}
	role, _ := strconv.Atoi(parts[1])
	for _, t := range w.templates {
		switch {
		case role >= len(gang.Roles) || gang.Roles[role].Name != t.role:
		case parts[2] != "":
			return t.path + parts[3]
		case parts[3] == "":
			return t.path
		case parts[3] == ".name":
			return strings.TrimSuffix(t.countPath, "replicas") + "name"
		default:
			return t.countPath
		}
	}
	return path
}

// locateError makes an error about one of the workload's gangs name the workload's own fields.
func (w *Workload) locateError(gang podgroup.Gang, err error) error {
	if errors.Is(err, errors.ErrUnsupported) { // its text goes on with a path
		if parts := strings.SplitN(err.Error(), ": ", 3); len(parts) == 3 && parts[0] == errors.ErrUnsupported.Error() {
			return fmt.Errorf("%w: %s: %s", errors.ErrUnsupported, w.locateField(gang, parts[1]), parts[2])
		}
	}
	return contract.Located(err, func(path string) string { return w.locateField(gang, path) })
}

func notNegative(path string, count *int32) error {
	if count != nil && *count < 0 {
		return contract.Invalid(field.Invalid(field.NewPath(path), *count, "must not be negative"))
	}
	return nil
}

package workload

import (
	"cmp"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
)

// delayedAnnotation tells a Job that waits for its gang from one that its owner has suspended.
const delayedAnnotation = keys.Prefix + "delayed"

type job struct {
	oneGang
	spec   batchv1.JobSpec
	status batchv1.JobStatus
}

func readJob(w *Workload) (kind, error) {
	spec, specErr := readField[batchv1.JobSpec](w, "spec")
	status, statusErr := readField[batchv1.JobStatus](w, "status")
	if err := cmp.Or(specErr, statusErr, validateJob("spec", &spec)); err != nil {
		return nil, err
	}
	return &job{spec: spec, status: status}, w.addTemplate(template{role: "worker", path: "spec.template", countPath: "spec.parallelism", stored: &spec.Template}, w.object.Object, "spec", "template")
}

func validateJob(path string, spec *batchv1.JobSpec) error {
	return cmp.Or(notNegative(path+".parallelism", spec.Parallelism), notNegative(path+".completions", spec.Completions))
}

func (j *job) gang(w *Workload, pods int32) podgroup.Gang {
	gang := w.newGang("", podgroup.Role{Name: "worker", Replicas: pods, Remaining: &pods, Template: w.templates[0].without})
	gang.Suspended = ptr.Deref(j.spec.Suspend, false) && !w.isDelayed() && !w.isGivingWay()
	return gang
}

func (j *job) planned(w *Workload) ([]podgroup.Gang, error) {
	return []podgroup.Gang{j.gang(w, podsAtFirst(&j.spec))}, nil
}

func (j *job) current(w *Workload, members []*corev1.Pod, _ []batchv1.Job) ([]podgroup.Gang, string, error) {
	gang := j.gang(w, podsToRun(&j.spec, &j.status, members))
	gang.Finished = hasEnded(&j.status)
	return []podgroup.Gang{gang}, "", nil
}

func (w *Workload) isDelayed() bool { return w.object.GetAnnotations()[delayedAnnotation] != "" }

func (w *Workload) isSuspended() bool {
	suspended, _, _ := unstructured.NestedBool(w.object.Object, "spec", "suspend")
	return suspended
}

// SetDelayed keeps a Job from creating pods while its gang is delayed. It changes the object that was
// read, and reports whether it did; write that back with an optimistic lock.
//
// With delayed set, it suspends a Job that is about to be created, and never one that is stored.
// Without, it resumes a Job that it has suspended. It leaves other kinds alone, and Jobs that Kueue suspends.
func (w *Workload) SetDelayed(delayed bool) (changed bool, _ error) {
	if delayed && w.object.GetResourceVersion() != "" {
		return false, nil
	}
	annotations, inKueue := w.object.GetAnnotations(), w.object.GetLabels()["kueue.x-k8s.io/queue-name"] != ""
	switch {
	case w.object.GetKind() != jobKind, delayed && (w.isSuspended() || inKueue), !delayed && !w.isDelayed():
		return false, nil
	case delayed:
		annotations = contract.With(annotations, delayedAnnotation, "true")
	default:
		delete(annotations, delayedAnnotation)
	}
	if w.object.SetAnnotations(annotations); inKueue { // it has joined a queue since, and is Kueue's to resume
		return true, w.save()
	}
	w.kind.(*job).spec.Suspend = &delayed
	return true, cmp.Or(unstructured.SetNestedField(w.object.Object, delayed, "spec", "suspend"), w.save())
}

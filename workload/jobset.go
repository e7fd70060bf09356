package workload

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/podgroup"
)

// JobSet sets these on each Job and pod.
const (
	jobSetNameLabel    = "jobset.sigs.k8s.io/jobset-name"
	replicatedJobLabel = "jobset.sigs.k8s.io/replicatedjob-name"
	jobIndexLabel      = "jobset.sigs.k8s.io/job-index"
	attemptLabel       = "jobset.sigs.k8s.io/restart-attempt"
)

const maxReplicatedJobs = 1000

type jobSet struct {
	jobSetSpec
	jobSetStatus
}

type jobSetSpec struct {
	ReplicatedJobs []replicatedJob `json:"replicatedJobs"`
	Suspend        bool            `json:"suspend"`
	StartupPolicy  struct {
		Order string `json:"startupPolicyOrder"`
	} `json:"startupPolicy"`
}

type replicatedJob struct {
	Name      string                  `json:"name"`
	Replicas  *int32                  `json:"replicas"`
	Template  batchv1.JobTemplateSpec `json:"template"`
	DependsOn []dependency            `json:"dependsOn"`
}

type dependency struct {
	Name   string `json:"name"`
	Status string `json:"status"`
}

type jobSetStatus struct {
	Conditions []metav1.Condition `json:"conditions"`
	Restarts   int                `json:"restarts"`
	Jobs       []jobCounts        `json:"replicatedJobsStatus"`
}

type jobCounts struct {
	Name      string `json:"name"`
	Ready     int32  `json:"ready"`
	Succeeded int32  `json:"succeeded"`
	Failed    int32  `json:"failed"`
}

func readJobSet(w *Workload) (kind, error) {
	spec, specErr := readField[jobSetSpec](w, "spec")
	status, statusErr := readField[jobSetStatus](w, "status")
	list := field.NewPath("spec", "replicatedJobs")
	switch err := cmp.Or(specErr, statusErr); {
	case err != nil:
		return nil, err
	case len(spec.ReplicatedJobs) == 0:
		return nil, contract.Invalid(field.Required(list, ""))
	case len(spec.ReplicatedJobs) > maxReplicatedJobs:
		return nil, contract.Invalid(field.TooMany(list, len(spec.ReplicatedJobs), maxReplicatedJobs))
	}
	raw, _, _ := unstructured.NestedFieldNoCopy(w.object.Object, "spec", "replicatedJobs")
	earlier := map[string]bool{}
	for i := range spec.ReplicatedJobs {
		job, at := &spec.ReplicatedJobs[i], list.Index(i)
		parent, _ := raw.([]any)[i].(map[string]any)
		t := template{role: job.Name, path: at.String() + ".template.spec.template", countPath: at.String() + ".replicas", stored: &job.Template.Spec.Template}
		t.rawJob, _ = parent["template"].(map[string]any)
		if err := cmp.Or(job.validate(at, earlier), w.addTemplate(t, parent, "template", "spec", "template")); err != nil {
			return nil, err
		}
		earlier[job.Name] = true
	}
	return &jobSet{spec, status}, nil
}

func (j *replicatedJob) validate(at *field.Path, earlier map[string]bool) error {
	if earlier[j.Name] {
		return contract.Invalid(field.Duplicate(at.Child("name"), j.Name))
	}
	for i, needed := range j.DependsOn {
		if !earlier[needed.Name] {
			return contract.Invalid(field.Invalid(at.Child("dependsOn").Index(i).Child("name"), needed.Name, "must name an earlier replicated job"))
		}
	}
	if pods := int64(j.jobs()) * int64(podsToRun(&j.Template.Spec, 0)); pods > math.MaxInt32 {
		return contract.Invalid(field.Invalid(at.Child("replicas"), j.jobs(), fmt.Sprintf("must give at most %d pods", math.MaxInt32)))
	}
	return cmp.Or(notNegative(at.String()+".replicas", j.Replicas), validateJob(at.String()+".template.spec", &j.Template.Spec))
}

func (j *replicatedJob) jobs() int32 { return ptr.Deref(j.Replicas, 1) }

// startsInSteps reports whether some Jobs wait for others, and so cannot be in one gang with them.
func (s *jobSet) startsInSteps() bool {
	return s.StartupPolicy.Order == "InOrder" || slices.ContainsFunc(s.ReplicatedJobs, func(job replicatedJob) bool { return len(job.DependsOn) > 0 })
}

func (s *jobSet) partOf(pod *corev1.Pod) string {
	if s.startsInSteps() {
		return s.roleOf(pod)
	}
	return ""
}

func (s *jobSet) roleOf(pod *corev1.Pod) string { return pod.Labels[replicatedJobLabel] }

// gangs takes the completions that are done, by replicated job and job index.
func (s *jobSet) gangs(w *Workload, done map[string]map[string]int32) (gangs []podgroup.Gang) {
	var roles []podgroup.Role
	for i := range s.ReplicatedJobs {
		roles = append(roles, s.role(w, i, done[s.ReplicatedJobs[i].Name]))
	}
	if !s.startsInSteps() {
		gangs = append(gangs, w.newGang("", roles...))
		roles = nil
	}
	for _, role := range roles {
		gangs = append(gangs, w.newGang(role.Name, role))
	}
	for i := range gangs {
		gangs[i].Suspended = s.Suspend
	}
	return gangs
}

// role counts Job by Job, since each has its own completions.
func (s *jobSet) role(w *Workload, i int, doneByJob map[string]int32) podgroup.Role {
	job := &s.ReplicatedJobs[i]
	spec := &job.Template.Spec
	role := podgroup.Role{Name: job.Name, Replicas: job.jobs() * podsToRun(spec, 0), Template: w.templates[i].without}
	var finished int32
	if spec.Completions != nil {
		for _, done := range doneByJob {
			if role.Replicas -= podsToRun(spec, 0) - podsToRun(spec, done); podsToRun(spec, done) == 0 {
				finished++
			}
		}
		unseen := max(s.countsOf(job.Name).Succeeded-finished, 0) // Jobs that have been deleted since
		role.Replicas, finished = max(role.Replicas-unseen*podsToRun(spec, 0), 0), finished+unseen
		role.Remaining = new(role.Replicas)
	}
	// With exclusive placement, JobSet refuses a Job's other pods until its first is bound.
	for _, annotations := range []map[string]string{w.object.GetAnnotations(), job.Template.Annotations} {
		if _, byNodeSelector := annotations["alpha.jobset.sigs.k8s.io/node-selector"]; annotations["alpha.jobset.sigs.k8s.io/exclusive-topology"] != "" && !byNodeSelector {
			role.MinMember = new(min(max(job.jobs()-finished, 0), role.Replicas))
		}
	}
	return role
}

func (s *jobSet) countsOf(name string) jobCounts {
	if i := slices.IndexFunc(s.Jobs, func(counts jobCounts) bool { return counts.Name == name }); i >= 0 {
		return s.Jobs[i]
	}
	return jobCounts{}
}

// isDue reports whether the JobSet controller would create a replicated job's Jobs now.
func (s *jobSet) isDue(i int) bool {
	needs := s.ReplicatedJobs[i].DependsOn
	if s.StartupPolicy.Order == "InOrder" && i > 0 {
		needs = []dependency{{Name: s.ReplicatedJobs[i-1].Name}}
	}
	return !slices.ContainsFunc(needs, func(needed dependency) bool {
		counts, job := s.countsOf(needed.Name), slices.IndexFunc(s.ReplicatedJobs, func(job replicatedJob) bool { return job.Name == needed.Name })
		if needed.Status != "Complete" {
			counts.Succeeded += counts.Ready + counts.Failed
		}
		return counts.Succeeded < s.ReplicatedJobs[job].jobs()
	})
}

func (s *jobSet) planned(w *Workload) ([]podgroup.Gang, error) {
	return (&jobSet{jobSetSpec: s.jobSetSpec}).gangs(w, nil), nil
}

func (s *jobSet) current(w *Workload, children Children) ([]podgroup.Gang, string, error) {
	done, hasPods := map[string]map[string]int32{}, map[string]bool{}
	for _, job := range s.ReplicatedJobs {
		done[job.Name] = map[string]int32{}
	}
	isCurrent := func(child *metav1.ObjectMeta) bool {
		attempt, _ := strconv.Atoi(child.Labels[attemptLabel])
		return attempt >= s.Restarts && child.DeletionTimestamp == nil && done[child.Labels[replicatedJobLabel]] != nil
	}
	for i := range children.Pods {
		if pod := &children.Pods[i]; isCurrent(&pod.ObjectMeta) {
			name := pod.Labels[replicatedJobLabel]
			if hasPods[name] = true; pod.Status.Phase == corev1.PodSucceeded {
				done[name][pod.Labels[jobIndexLabel]]++
			}
		}
	}
	for i := range children.Jobs {
		if job := &children.Jobs[i]; isCurrent(&job.ObjectMeta) {
			byIndex, index := done[job.Labels[replicatedJobLabel]], job.Labels[jobIndexLabel]
			byIndex[index] = completionsDone(&job.Status, byIndex[index])
		}
	}
	gangs, inSteps := s.gangs(w, done), s.startsInSteps()
	for i := range gangs {
		gangs[i].Finished = meta.IsStatusConditionTrue(s.Conditions, "Completed") || meta.IsStatusConditionTrue(s.Conditions, "Failed")
		gangs[i].Suspended = gangs[i].Suspended || (inSteps && !hasPods[s.ReplicatedJobs[i].Name] && !s.isDue(i))
	}
	return gangs, replicatedJobLabel, nil
}

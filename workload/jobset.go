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
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/internal/census"
	"github.com/gangkit/gangkit/podgroup"
)

// JobSet sets these on each Job and pod.
const (
	jobSetNameLabel    = "jobset.sigs.k8s.io/jobset-name"
	replicatedJobLabel = "jobset.sigs.k8s.io/replicatedjob-name"
	jobIndexLabel      = "jobset.sigs.k8s.io/job-index"
	attemptLabel       = "jobset.sigs.k8s.io/restart-attempt"
	jobSetUIDLabel     = "jobset.sigs.k8s.io/jobset-uid"
)

const maxReplicatedJobs = 1000

type jobSet struct {
	jobSetSpec
	jobSetStatus
	// positions are those of the replicated jobs, by name. parts has the part of each, by position.
	positions map[string]int
	parts     []string
}

type jobSetSpec struct {
	ReplicatedJobs []replicatedJob `json:"replicatedJobs"`
	Suspend        bool            `json:"suspend"`
	StartupPolicy  struct {
		Order string `json:"startupPolicyOrder"`
	} `json:"startupPolicy"`
	Claims []struct{} `json:"volumeClaimPolicies"`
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
	s := &jobSet{jobSetSpec: spec, jobSetStatus: status, positions: map[string]int{}}
	for i := range spec.ReplicatedJobs {
		job, at := &spec.ReplicatedJobs[i], list.Index(i)
		parent, _ := raw.([]any)[i].(map[string]any)
		t := template{role: job.Name, path: at.String() + ".template.spec.template", countPath: at.String() + ".replicas", stored: &job.Template.Spec.Template}
		t.rawJob, _ = parent["template"].(map[string]any)
		if err := cmp.Or(job.validate(at, s.positions), w.addTemplate(t, parent, "template", "spec", "template")); err != nil {
			return nil, err
		}
		s.positions[job.Name] = i
		job.applyDefaults()
		if i > 0 && spec.StartupPolicy.Order == "InOrder" {
			job.DependsOn = append(job.DependsOn, dependency{Name: spec.ReplicatedJobs[i-1].Name, Status: string(podgroup.UntilReady)})
		}
	}
	s.parts = s.divide(w)
	return s, nil
}

func (j *replicatedJob) validate(at *field.Path, earlier map[string]int) error {
	if _, found := earlier[j.Name]; found {
		return contract.Invalid(field.Duplicate(at.Child("name"), j.Name))
	}
	for i, needed := range j.DependsOn {
		if _, found := earlier[needed.Name]; !found {
			return contract.Invalid(field.Invalid(at.Child("dependsOn").Index(i).Child("name"), needed.Name, "must name an earlier replicated job"))
		}
	}
	if pods := int64(j.jobs()) * int64(podsAtFirst(&j.Template.Spec)); pods > math.MaxInt32 {
		return contract.Invalid(field.Invalid(at.Child("replicas"), j.jobs(), fmt.Sprintf("must give at most %d pods", math.MaxInt32)))
	}
	return cmp.Or(notNegative(at.String()+".replicas", j.Replicas), validateJob(at.String()+".template.spec", &j.Template.Spec))
}

func (j *replicatedJob) jobs() int32 { return ptr.Deref(j.Replicas, 1) }

// applyDefaults does to the template what JobSet's webhook and the API server do to its Jobs.
func (j *replicatedJob) applyDefaults() {
	spec := &j.Template.Spec
	if spec.Completions == nil && spec.Parallelism == nil {
		spec.Completions = new(int32(1))
	}
	spec.CompletionMode = cmp.Or(spec.CompletionMode, new(batchv1.IndexedCompletion))
}

// placement reports whether each Job gets a domain of its own, and whether its other pods are then refused until its first is bound.
func (j *replicatedJob) placement(w *Workload) (isExclusive, followsLeader bool) {
	for _, annotations := range []map[string]string{w.object.GetAnnotations(), j.Template.Annotations} {
		if annotations["alpha.jobset.sigs.k8s.io/exclusive-topology"] != "" {
			_, isByNodeSelector := annotations["alpha.jobset.sigs.k8s.io/node-selector"]
			isExclusive = true
			followsLeader = followsLeader || !isByNodeSelector
		}
	}
	return isExclusive, followsLeader
}

func (s *jobSet) partOf(pod *corev1.Pod) string { return s.parts[s.positions[s.roleOf(pod)]] }

func (s *jobSet) roleOf(pod *corev1.Pod) string { return pod.Labels[replicatedJobLabel] }

// members goes by the UID of a pod's Job. One that is not among the Jobs must have a name that the JobSet gives.
func (s *jobSet) members(w *Workload, children Children) func(*corev1.Pod) bool {
	jobs := children.Jobs
	name := w.object.GetName()
	uid := w.object.GetUID()
	isOwn := make(map[types.UID]bool, len(jobs))
	for i := range jobs {
		isOwn[jobs[i].UID] = isControlledBy(&jobs[i], uid)
	}
	return func(pod *corev1.Pod) bool {
		job := controllerName(pod, batchv1.GroupName, jobKind)
		if job == "" || !s.isOfThisAttempt(&pod.ObjectMeta) {
			return false
		}
		if own, isKnown := isOwn[metav1.GetControllerOfNoCopy(pod).UID]; isKnown {
			return own
		}
		return job == name+"-"+s.roleOf(pod)+"-"+pod.Labels[jobIndexLabel] && cmp.Or(types.UID(pod.Labels[jobSetUIDLabel]), uid) == uid
	}
}

func (s *jobSet) isOfThisAttempt(child *metav1.ObjectMeta) bool {
	attempt, _ := strconv.Atoi(child.Labels[attemptLabel])
	_, isKnown := s.positions[child.Labels[replicatedJobLabel]]
	return isKnown && attempt >= s.Restarts
}

// A child is what exists of one of a JobSet's Jobs.
type child struct {
	// job is nil if it is not known.
	job  *batchv1.Job
	pods []*corev1.Pod
}

// children returns those of each replicated job, by their index.
func (s *jobSet) children(w *Workload, members []*corev1.Pod, jobs []batchv1.Job) []map[string]*child {
	all := make([]map[string]*child, len(s.ReplicatedJobs))
	childOf := func(labels map[string]string) *child {
		position := s.positions[labels[replicatedJobLabel]]
		index := labels[jobIndexLabel]
		if all[position] == nil {
			all[position] = map[string]*child{}
		}
		if all[position][index] == nil {
			all[position][index] = &child{}
		}
		return all[position][index]
	}
	for _, pod := range members {
		if pod.DeletionTimestamp == nil {
			c := childOf(pod.Labels)
			c.pods = append(c.pods, pod)
		}
	}
	uid := w.object.GetUID()
	for i := range jobs {
		if job := &jobs[i]; job.DeletionTimestamp == nil && isControlledBy(job, uid) && s.isOfThisAttempt(&job.ObjectMeta) {
			childOf(job.Labels).job = job
		}
	}
	return all
}

func (c *child) podsToRun(template *batchv1.JobSpec) int32 {
	switch {
	case c.job == nil:
		return podsToRun(template, &batchv1.JobStatus{}, c.pods)
	case hasFailed(&c.job.Status): // it is run again, unless the whole JobSet fails
		return podsAtFirst(template)
	default:
		return podsToRun(&c.job.Spec, &c.job.Status, c.pods)
	}
}

// hasBegun is false for a Job that a suspended JobSet has created ahead of its turn.
func (c *child) hasBegun() bool { return len(c.pods) > 0 || !ptr.Deref(c.job.Spec.Suspend, false) }

// followersToCome is the number of its pods that exclusive placement refuses for now.
func (c *child) followersToCome(toRun int32) int32 {
	var followers int32
	for _, pod := range c.pods {
		index, _ := indexOf(pod)
		if index == 0 && pod.Spec.NodeName != "" && pod.Status.Phase != corev1.PodFailed {
			return 0
		}
		if index > 0 && census.IsLive(pod) {
			followers++
		}
	}
	return max(toRun-1-followers, 0)
}

// role counts Job by Job, since each has its own completions.
func (s *jobSet) role(w *Workload, i int, children map[string]*child) podgroup.Role {
	job := &s.ReplicatedJobs[i]
	var pods, followers, ended int32
	for _, c := range children {
		toRun := c.podsToRun(&job.Template.Spec)
		pods += toRun
		followers += c.followersToCome(toRun)
		if toRun == 0 {
			ended++
		}
	}
	// The others have yet to be created, or have succeeded and been deleted since.
	deleted := max(s.countsOf(job.Name).Succeeded-ended, 0)
	toCreate := max(job.jobs()-int32(len(children))-deleted, 0)
	each := podsAtFirst(&job.Template.Spec)
	pods += toCreate * each
	followers += toCreate * max(each-1, 0)

	t := w.templates[i]
	isExclusive, followsLeader := job.placement(w)
	role := podgroup.Role{Name: job.Name, Replicas: pods, Remaining: &pods, Template: t.without, Varied: w.isVaried(t, isExclusive || len(s.Claims) > 0)}
	if followsLeader && each > 1 {
		role.Deferred = &followers
	}
	return role
}

func (s *jobSet) countsOf(name string) jobCounts {
	if i := slices.IndexFunc(s.Jobs, func(counts jobCounts) bool { return counts.Name == name }); i >= 0 {
		return s.Jobs[i]
	}
	return jobCounts{}
}

// gangs takes whether the Jobs of each replicated job can exist by now.
func (s *jobSet) gangs(w *Workload, children []map[string]*child, isDue []bool) (gangs []podgroup.Gang) {
	roles := map[string][]podgroup.Role{}
	hasDueRole := map[string]bool{}
	var parts []string
	for i, part := range s.parts {
		role := s.role(w, i, children[i])
		for _, needed := range s.ReplicatedJobs[i].DependsOn {
			if s.parts[s.positions[needed.Name]] == part {
				role.After = append(role.After, podgroup.Dependency{Role: needed.Name, Until: needed.until()})
			} else if !isDue[i] {
				role.MinMember = new(int32(0)) // it waits for another gang to complete
			}
		}
		if roles[part] == nil {
			parts = append(parts, part)
		}
		roles[part] = append(roles[part], role)
		hasDueRole[part] = hasDueRole[part] || isDue[i]
	}
	for _, part := range parts {
		gang := w.newGang(part, roles[part]...)
		gang.Suspended = (s.Suspend && !w.isGivingWay()) || !hasDueRole[part]
		gangs = append(gangs, gang)
	}
	return gangs
}

func (s *jobSet) planned(w *Workload) ([]podgroup.Gang, error) {
	asNew := *s
	asNew.jobSetStatus = jobSetStatus{}
	return asNew.gangs(w, make([]map[string]*child, len(s.parts)), slices.Repeat([]bool{true}, len(s.parts))), nil
}

func (s *jobSet) current(w *Workload, members []*corev1.Pod, jobs []batchv1.Job) ([]podgroup.Gang, string, error) {
	children := s.children(w, members, jobs)
	gangs := s.gangs(w, children, s.dueSteps(children))
	for i := range gangs {
		gangs[i].Finished = meta.IsStatusConditionTrue(s.Conditions, "Completed") || meta.IsStatusConditionTrue(s.Conditions, "Failed")
	}
	return gangs, replicatedJobLabel, nil
}

package workload

import (
	"maps"
	"math/big"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/gangkit/gangkit/podgroup"
)

func (d dependency) until() podgroup.Milestone {
	if d.Status == string(podgroup.UntilComplete) {
		return podgroup.UntilComplete
	}
	return podgroup.UntilReady
}

// divide returns the part of each replicated job. Those that run together share one, which has the name of the first.
func (s *jobSet) divide(w *Workload) []string {
	parts := make([]string, len(s.ReplicatedJobs))
	if s.StartupPolicy.Order != "InOrder" && !slices.ContainsFunc(s.ReplicatedJobs, func(job replicatedJob) bool { return len(job.DependsOn) > 0 }) {
		return parts
	}
	firsts := s.firstsOfGangs()
	isDecorated := w.Decorated()
	for i, job := range s.ReplicatedJobs {
		parts[i] = s.ReplicatedJobs[firsts[i]].Name
		// Its templates cannot change, and may have been decorated with a gang for each replicated job.
		if isDecorated && namesGroup(w.templates[i].stored, w.groupName(job.Name)) {
			parts[i] = job.Name
		}
	}
	return parts
}

// firstsOfGangs joins the replicated jobs that follow the same completions, and each with those that it needs Ready.
func (s *jobSet) firstsOfGangs() []int {
	firsts := make([]int, len(s.ReplicatedJobs))
	join := func(a, b int) {
		kept, dropped := min(firsts[a], firsts[b]), max(firsts[a], firsts[b])
		for i := range firsts {
			if firsts[i] == dropped {
				firsts[i] = kept
			}
		}
	}
	// completions has a bit for each replicated job that must have completed before.
	completions := make([]big.Int, len(firsts))
	byCompletions := map[string]int{}
	for i, job := range s.ReplicatedJobs {
		firsts[i] = i
		for _, needed := range job.DependsOn {
			earlier := s.positions[needed.Name]
			completions[i].Or(&completions[i], &completions[earlier])
			if needed.until() == podgroup.UntilComplete {
				completions[i].SetBit(&completions[i], earlier, 1)
			} else if firsts[i] != firsts[earlier] {
				join(i, earlier)
			}
		}
		key := string(completions[i].Bytes())
		if other, found := byCompletions[key]; found {
			join(i, other)
		}
		byCompletions[key] = i
	}
	return firsts
}

func namesGroup(template *corev1.PodTemplateSpec, group string) bool {
	native := ptr.Deref(template.Spec.SchedulingGroup, corev1.PodSchedulingGroup{}).PodGroupName
	marks := slices.Concat(slices.Collect(maps.Values(template.Labels)), slices.Collect(maps.Values(template.Annotations)))
	return ptr.Deref(native, "") == group || slices.Contains(marks, group)
}

// dueSteps reports of each replicated job whether the JobSet controller has created its Jobs, or would now.
func (s *jobSet) dueSteps(children []map[string]*child) []bool {
	isDue := make([]bool, len(s.ReplicatedJobs))
	isUnmet := func(needed dependency) bool {
		earlier := s.positions[needed.Name]
		counts := s.countsOf(needed.Name)
		reached := counts.Succeeded
		if needed.until() == podgroup.UntilReady {
			reached += counts.Ready + counts.Failed
		}
		return !isDue[earlier] || reached < s.ReplicatedJobs[earlier].jobs()
	}
	for i, job := range s.ReplicatedJobs {
		hasBegun := slices.ContainsFunc(slices.Collect(maps.Values(children[i])), (*child).hasBegun) || s.countsOf(job.Name).Succeeded > 0
		isDue[i] = hasBegun || !slices.ContainsFunc(job.DependsOn, isUnmet)
	}
	return isDue
}

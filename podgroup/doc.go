// Package podgroup gives a job operator gang scheduling on any scheduler: all of
// a job's pods start, or none.
//
// The operator describes a job as a [Gang] of roles. A [Manager] sizes it, keeps
// the matching [PodGroup] through a [Backend], and returns a [Result] that says
// whether pods may be created, says why not, and marks their templates:
//
//	gang, err := gangs.Ensure(ctx, job, podgroup.Gang{Roles: roles})
//	meta.SetStatusCondition(&job.Status.Conditions, gang.Condition())
//	if !gang.DelayPodCreation() {
//		err = gang.Decorate(template, "worker")
//		// create the pod
//	}
//
// [Manager.Source] wakes the controller when a group changes, and
// [Manager.Release] deletes a job's groups once its pods are gone. For a job that
// waits, [Manager.Explain] finds the cause and [Manager.Nudge] keeps the scheduler
// trying and says when to look again.
//
// Backends live in their own packages: volcano, schedulerplugins, native, kai,
// yunikorn and, for unit tests, fake. Package backends picks one by a flag's value.
package podgroup

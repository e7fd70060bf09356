// Package podgroup gives a job operator gang scheduling on any scheduler: all of
// a job's pods start, or none.
//
// The operator describes a job as a [Gang] of roles, and passes that and the job's pods to
// [Manager.Reconcile] on every reconcile. The Manager keeps the matching [PodGroup] through a
// [Backend] for the job's whole life. The [Result] says what the operator should do:
//
//	state, err := gangs.Reconcile(ctx, job, podgroup.Gang{Roles: roles}, podgroup.PodsOf(pods, "role"))
//	meta.SetStatusCondition(&job.Status.Conditions, state.Condition())
//	if !state.DelayPodCreation() {
//		pod, err := state.NewPod("worker")
//		// create the pod
//	}
//	return ctrl.Result{RequeueAfter: state.RequeueAfter}, err
//
// [Manager.Source] wakes the controller when a group changes. [Manager.Follow] is the same
// call for a job whose pods join another object's group, and [Manager.ReconcileSet] for an owner
// with many gangs.
//
// An operator needs little else: [Options] for the Manager, [Role] for each kind of pod, and
// [Manager.Plan] or [Manager.Validate] in a webhook.
//
// # Low-level calls
//
// [CountPods], [Manager.Ensure], [Manager.Explain], [Manager.Nudge] and [Manager.Release] are
// the parts of Reconcile, for an operator that needs them one by one.
//
// # Backends
//
// Backends live in their own packages: volcano, schedulerplugins, native, kai,
// yunikorn and, for unit tests, fake. Package backends picks one by a flag's value.
//
// These names are only for the authors of backends: [Backend] and the optional interfaces that it
// lists, [Description], [Spec], [RoleSpec], [SubgroupSpec], [Settings], [GetRequest], [ListRequest],
// [DeleteRequest], [WriteResult], [UnkeptField], [Objectless], [AdmittedStatus] and [ScheduledStatus].
package podgroup

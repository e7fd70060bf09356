// Package podgroup gives a job operator gang scheduling on any scheduler: all of
// a job's pods start, or none.
//
// Describe a job as a [Gang] of roles. Pass that and the job's pods to [Manager.Reconcile] on
// every reconcile. It creates, updates and deletes the job's PodGroup, and its [Result] says what to do next:
//
//	state, err := gangs.Reconcile(ctx, job, podgroup.Gang{Roles: roles}, podgroup.PodsOf(pods, "role"))
//	meta.SetStatusCondition(&job.Status.Conditions, state.Condition())
//	if !state.DelayPodCreation() {
//		pod, err := state.NewPod("worker")
//		// create the pod
//	}
//	return ctrl.Result{RequeueAfter: state.RequeueAfter}, err
//
// Package backends makes the [Manager] from a flag's value. Add [Manager.Source] to the controller's
// watches, so that a change of the PodGroup enqueues its job.
//
// # Other needs
//
//   - [Manager.ReconcileSet] is for an owner with many gangs.
//   - [Manager.Follow] is for a job whose pods join another object's PodGroup.
//   - [Manager.Validate] and [Manager.Plan] are for admission webhooks.
//   - [Manager.Observe] reads any group, and [Manager.Release] deletes an owner's groups at once.
//
// # Names for backend authors
//
// Outside its tests, an operator needs none of these: [Backend] and the optional interfaces that it lists,
// [Description], [Spec], [RoleSpec], [SubgroupSpec], [Settings], [GetRequest], [ListRequest],
// [DeleteRequest], [InterpretRequest], [WriteResult], [UnkeptField], [Objectless], [AdmittedStatus] and [ScheduledStatus].
//
// The backends are the packages volcano, schedulerplugins, native, kai, yunikorn and, for unit tests, fake.
package podgroup

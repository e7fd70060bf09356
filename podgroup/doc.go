// Package podgroup gives a job operator gang scheduling on any scheduler: all of
// a job's pods start, or none.
//
// # For an operator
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
// watches, so that a change of the PodGroup enqueues its job. Package fake is for unit tests.
//
// Most operators need no more than [Manager], [Options], [Gang], [Role], [PodsOf] and [Result].
//
// # An operator's other needs
//
// To describe a job:
//
//   - [Role.After], [Role.Deferred] and [Role.Late] are for pods that start later.
//   - [Role.Subgroup] is for replicas of several pods, and [Gang.Run] for a job that runs again.
//   - [Gang.Recovery] is for a gang that holds room which it cannot use. [Result.GiveWay] says when to end it,
//     [Result.MustEnd] which pods, and [Result.RetryPodCreation] when to wake the controller that creates them.
//   - [Role.Varied] is for pods that share a template and need different nodes.
//   - [Gang.Mode] opts one job out, and the backend [Off] all of them.
//   - [Pods.WithRoles] is for pods that have no label for their role, [Pods.WithMembers] for a list that has others' pods too,
//     and [CountsOf] for pods that the operator does not see.
//   - A backend's Customize sets a native field, and its Object reads the native object if it stores one.
//
// To keep groups in another way:
//
//   - [Manager.ReconcileSet] is for an owner with many gangs.
//   - [Manager.Follow] and [Manager.MappedSource] are for a job whose pods join another object's group. If followers
//     are resized, the owner sets [Gang.OmitRoleMinimums].
//   - [Manager.Observe] reads any group, [Manager.GroupOf] names that of a pod, and [Manager.Release] deletes an owner's groups at once.
//   - [Manager.Plan] and [Plan.Objects] are for an operator that applies the native objects itself.
//   - [WithoutDelay] and [Gang.OmitResources] let a node autoscaler see pending pods.
//   - [CreateOnly], [KeepQueueAndPriority] and [Options.Conventions] keep what an operator did before it used gangkit.
//   - [ClaimOrphan] takes a group back after a restore from a backup.
//   - Where each job chooses its scheduler, make one Manager for each backend: two on one backend would undo each other's
//     writes. Also call Reconcile on each Manager that the job has not chosen, with a Gang that has only [ModeOff] and
//     the Name. A job that changes its choice then leaves no group behind.
//
// To report and to check:
//
//   - [Result.Warnings] has the settings that take no effect, and [Result.Refusal] what is invalid, as an [InvalidError].
//   - [Manager.Check] finds a missing CRD or permission at start-up, and [Manager.Describe] lists each [Feature] and RBAC rule.
//
// Without controller-runtime's manager, [Connect] makes the [Cluster], and [Manager.WatchOwners] feeds a work queue.
//
// In a webhook:
//
//   - [Manager.Validate] rejects a bad job.
//   - [Manager.DecoratePod] and [MemberOf] decorate a pod by names alone, and [Plan.Decorate] a template.
//   - [Manager.AdmitPod] and [Result.HoldGates] decorate a pod and keep it waiting with a scheduling gate.
//
// # For a backend's author
//
// An operator implements none of the following. It may read a [PodGroup] or a [Description].
//
// A backend implements [Backend], and any of the optional interfaces that its comment lists. It states its features in a
// [Description]. One that stores no group embeds [Objectless].
//
// It receives a [PodGroup], whose [Spec] is a Gang with every default resolved into [RoleSpec] and [SubgroupSpec] values. Its
// methods take [GetRequest], [ListRequest], [DeleteRequest], [InterpretRequest] and [Settings]. It answers with [WriteResult],
// [UnkeptField], [RefusedError], [AdmittedStatus] and [ScheduledStatus].
//
// Package conformance gives the steps for writing a backend, and checks the result.
package podgroup

// Package conformance checks a [podgroup.Backend], on plain package testing.
//
// [Run] needs the backend's storage, and no scheduler. It checks the contract of the
// interface, the lifecycle of a job through a Manager, that every claimed feature
// works, and that every unclaimed one is refused.
//
// [RunScheduler] needs a cluster with the scheduler. It checks that pods are bound all-or-nothing
// through a job's whole life, that no bound pod is evicted, and that the condition follows the pods.
// Its control is a job without a group, which must bind in part.
//
// Each case is a subtest with a one-line rule, so go test -run selects them. Both functions return a
// [Report], from which [Table] makes a support table. The suite is itself tested with broken
// backends, each of which a named case must catch.
//
// # Writing a backend
//
// The directory examples/backend has a small, complete one, with its test.
//
//  1. Describe it. Claim only the features that you write: the Manager drops and reports the rest.
//  2. Store groups as the comments on [podgroup.Backend] say, or embed [podgroup.Objectless] if the
//     scheduler reads everything from pods. Check the UID on every update and delete, keep what others
//     wrote, and never let a read miss your own earlier write. An uncached client meets that last rule, at
//     the cost of a request on each reconcile. Unless it honours [podgroup.GetRequest.Stale], each scrape of
//     the metrics costs requests too.
//  3. Decorate pods with decorate.Apply, which changes a template wholly or not at all.
//  4. Refuse what you do not claim, with [podgroup.Description.Supports]. Do so in Create and Update or,
//     without storage, in Decorate.
//  5. Add the optional interfaces that apply. Sets of gangs and spare replicas need [podgroup.MemberReader], and
//     lowering the minimum of a job that opts out needs [podgroup.Resizer].
//  6. Run the suite. Spell the scheduler's keys out again in [Target.ReadMarks] and [Target.ReadGroup], so that
//     a wrong constant is caught.
package conformance

// Package conformance checks a [podgroup.Backend], on plain package testing.
//
// [Run] needs the backend's storage, and no scheduler. It checks the contract of the
// interface, the lifecycle of a job through a Manager, that every claimed feature
// works, and that every unclaimed one is refused.
//
// [RunScheduler] needs a cluster with the scheduler, and checks that pods are bound
// all-or-nothing.
//
// Each case is a subtest, so go test -run selects them. Both functions return a
// [Report], from which [Table] makes a support table.
package conformance

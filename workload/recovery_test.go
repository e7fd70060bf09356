package workload_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/internal/annotation"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/workload"
)

// An enrolled workload gets its pods through the webhook.
type enrolled struct {
	stored
	children workload.Children
}

func enroll(t *testing.T, kind, spec string, annotations map[string]string) *enrolled {
	e := &enrolled{stored: stored{T: t, object: parse(t, kind, spec), backend: fake.New(fake.Options{})}}
	e.object.SetAnnotations(annotations)
	var err error
	e.gangs, err = podgroup.NewManager(e.backend, podgroup.Options{})
	must(t, err)
	_, err = read(t, e.object).Enroll(t.Context(), e.gangs)
	must(t, err)
	return e
}

// admit adds a bound pod, unless it is refused.
func (e *enrolled) admit(meta metav1.ObjectMeta) error {
	pod := corev1.Pod{ObjectMeta: *meta.DeepCopy(), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "a"}}}}
	needsGate, err := read(e.T, e.object).AdmitPod(e.Context(), e.gangs, e.children, &pod)
	if !needsGate || pod.Annotations[keys.HeldBack] == "" {
		pod.Spec.NodeName = "node"
	}
	if err == nil {
		e.children.Pods = append(e.children.Pods, pod)
	}
	return err
}

func (e *enrolled) reconcile() workload.Result {
	e.Helper()
	state, err := read(e.T, e.object).Reconcile(e.Context(), e.gangs, e.children)
	must(e.T, err)
	return state
}

// loseLastPod returns the result a day later.
func (e *enrolled) loseLastPod() workload.Result {
	e.reconcile()
	e.children.Pods = e.children.Pods[:len(e.children.Pods)-1]
	e.reconcile()
	time.Sleep(24 * time.Hour)
	return e.reconcile()
}

func TestWhichWorkloadsGiveWay(t *testing.T) {
	const job, set = "parallelism: 2, template: POD", "replicas: 2, podManagementPolicy: Parallel, template: POD"
	for name, c := range map[string]struct {
		kind, spec, timeout string
		edit                func(*enrolled)
		want                bool
	}{
		"a Job":                   {kind: "Job", spec: job, want: true},
		"a Job that says no":      {kind: "Job", spec: job, timeout: "0s"},
		"a StatefulSet":           {kind: "StatefulSet", spec: set},
		"a StatefulSet that asks": {kind: "StatefulSet", spec: set, timeout: "1h", want: true},
		"a StatefulSet that rolls out": {kind: "StatefulSet", spec: set, timeout: "1h", edit: func(e *enrolled) {
			e.setStatus("{currentRevision: a, updateRevision: b}")
		}},
		"a Job in Kueue": {kind: "Job", spec: job, timeout: "15s", edit: func(e *enrolled) {
			e.object.SetLabels(map[string]string{keys.Gang: "true", "kueue.x-k8s.io/queue-name": "queue"})
		}},
		"a Job whose timeout has become wrong": {kind: "Job", spec: job, edit: func(e *enrolled) {
			e.object.SetAnnotations(map[string]string{annotation.RecoveryTimeout: "never"})
		}},
	} {
		synctest.Test(t, func(t *testing.T) {
			annotations := map[string]string{}
			if c.timeout != "" {
				annotations[annotation.RecoveryTimeout] = c.timeout
			}
			e := enroll(t, c.kind, c.spec, annotations)
			for range 2 {
				must(t, e.admit(metav1.ObjectMeta{OwnerReferences: controlledBy(e.object.GetAPIVersion(), c.kind, "w", "uid")}))
			}
			if c.edit != nil {
				c.edit(e)
			}
			if state := e.loseLastPod(); (len(state.ToEnd) == 1) != c.want {
				t.Errorf("%s: got %+v, and %d pods to end", name, state.Status, len(state.ToEnd))
			}
		})
	}
}

func podOfReplica(replica, worker int) metav1.ObjectMeta {
	const prefix = "leaderworkerset.sigs.k8s.io/"
	meta := metav1.ObjectMeta{Name: fmt.Sprint("w-", replica), OwnerReferences: controlledBy("apps/v1", "StatefulSet", "w", "leaders"), Labels: map[string]string{
		prefix + "name": "w", prefix + "group-index": fmt.Sprint(replica), prefix + "worker-index": fmt.Sprint(worker), prefix + "template-revision-hash": "a",
	}}
	if worker > 0 {
		meta.OwnerReferences = controlledBy("apps/v1", "StatefulSet", meta.Name, "workers")
		meta.Name += fmt.Sprint("-", worker)
	}
	return meta
}

func TestReplicaKeepsItsBackOffWhileItHasNoPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := enroll(t, "LeaderWorkerSet", "replicas: 2, leaderWorkerTemplate: {size: 3, workerTemplate: POD}", nil)
		for i := range 6 {
			must(t, e.admit(podOfReplica(i/3, i%3)))
		}
		if state := e.loseLastPod(); len(state.ToEnd) != 1 || state.ToEnd[0].Name != "w-1" {
			t.Fatalf("got %v, want the broken replica's leader", state.ToEnd)
		}
		e.children.Pods = e.children.Pods[:3]
		e.reconcile()
		must(t, e.admit(podOfReplica(1, 0)))
		if err := e.admit(podOfReplica(1, 1)); !strings.Contains(fmt.Sprint(err), "back-off") {
			t.Errorf("a worker got %v", err)
		}
		if state := e.reconcile(); len(state.ToEnd) > 0 || !state.HoldGate(&e.children.Pods[3]) || state.Status.Reason != podgroup.ReasonBackingOff {
			t.Errorf("got %+v", state)
		}
		time.Sleep(time.Minute)
		if state := e.reconcile(); len(state.ToRetry) != 1 || state.ToRetry[0].Name != "w-1" {
			t.Errorf("got %v, want the workers' StatefulSet", state.ToRetry)
		}
		must(t, e.admit(podOfReplica(1, 1)))
	})
}

func TestJobSetIsNotSuspendedWhileAnotherOfItsGangsRuns(t *testing.T) {
	const spec = `replicatedJobs: [{name: init, template: {spec: {template: POD}}}, {name: server, template: {spec: {template: POD}}},
		{name: b, dependsOn: [{name: init, status: Complete}], template: {spec: {parallelism: 2, completions: 2, template: POD}}}]`
	for serverPhase, want := range map[corev1.PodPhase]int{corev1.PodRunning: 0, corev1.PodSucceeded: 1} {
		synctest.Test(t, func(t *testing.T) {
			e := enroll(t, "JobSet", spec, nil)
			for _, role := range []string{"init", "server", "b", "b"} {
				labels := map[string]string{"jobset.sigs.k8s.io/replicatedjob-name": role, "jobset.sigs.k8s.io/job-index": "0"}
				index := map[string]string{"batch.kubernetes.io/job-completion-index": "0"}
				must(t, e.admit(metav1.ObjectMeta{Labels: labels, Annotations: index, OwnerReferences: controlledBy("batch/v1", "Job", "w-"+role+"-0", "job")}))
			}
			e.children.Pods[0].Status.Phase = corev1.PodSucceeded
			e.children.Pods[1].Status.Phase = serverPhase
			if state := e.loseLastPod(); len(state.ToEnd) != want {
				t.Errorf("with the server %s, got %+v and %d pods to end", serverPhase, state.Status, len(state.ToEnd))
			}
		})
	}
}

func TestWorkloadThatRunsElsewhereHasNoGroup(t *testing.T) {
	for kind, spec := range map[string]string{"Job": "template: POD", "JobSet": twoJobs + "}]"} {
		s := store(t, kind, spec)
		if _, err := read(t, s.object).Reconcile(t.Context(), s.gangs, workload.Children{}); err != nil || len(s.backend.Writes()) != 1 {
			t.Fatalf("got %v and %v", err, s.backend.Writes())
		}
		s.object.Object["spec"].(map[string]any)["managedBy"] = "kueue.x-k8s.io/multikueue"
		s.wantMinimums(workload.Children{})
		gangs, err := read(t, s.object).Gangs()
		must(t, err)
		plan, err := read(t, s.object).Plan(t.Context(), s.gangs, gangs[0])
		if must(t, err); plan.Group != nil {
			t.Errorf("a %s is planned as %+v", kind, plan.Group.Spec)
		}
	}
}

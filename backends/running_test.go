package backends_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

func TestRunningJobKeepsASettingWhoseLabelGoes(t *testing.T) {
	deleteGroup := func(j *job) { j.must(j.client.Delete(j.Context(), j.native())) }
	for name, meanwhile := range map[string]func(*job){
		"nothing else happens":  func(*job) {},
		"the operator restarts": (*job).restartOperator,
		"the group is deleted":  deleteGroup,
		"the group is deleted while the operator is down": func(j *job) {
			deleteGroup(j)
			j.restartOperator()
		},
	} {
		for _, c := range ownKeys {
			j := newJob(t, c.backend, podgroup.Options{})
			j.set(c.owner, c.template, c.template)
			j.start()
			j.unset()
			meanwhile(j)
			j.reconcile()
			state := j.reconcile()
			if !strings.Contains(j.stored(), c.want) || !strings.HasPrefix(warningsOf(state), "StoredKept") || state.Operation != podgroup.OperationNone {
				t.Errorf("%s, %v: got %s, and then %q and %v", name, c, j.stored(), state.Operation, state.Warnings)
			}

			j.pods = nil
			j.gang.Suspended = true
			j.reconcile()
			j.gang.Suspended = false
			j.reconcile()
			if strings.Contains(j.stored(), c.want) {
				t.Errorf("%s, %v: the next run has %s", name, c, j.stored())
			}
		}
	}
}

func TestRunningJobKeepsASettingWhoseLabelChanges(t *testing.T) {
	for _, c := range []struct{ backend, before, after, want string }{
		{"kai", "{kai.scheduler/preemptibility: non-preemptible}", "{kai.scheduler/preemptibility: nonpreemptible}", "preemptibility: non-preemptible"},
		{"kai", "{priorityClassName: low}", "{priorityClassName: high}", "priorityClassName: low"},
		{"volcano", "{volcano.sh/queue-name: a}", "{volcano.sh/queue-name: b}", "queue: a"},
	} {
		for _, loses := range []string{"nothing", "its group", "its group and its operator"} {
			j := newJob(t, c.backend, podgroup.Options{})
			j.set("labels: " + c.before)
			j.start()
			j.set("labels: " + c.after)
			j.reconcile()
			if strings.Contains(loses, "group") {
				j.must(j.client.Delete(t.Context(), j.native()))
			}
			if strings.Contains(loses, "operator") {
				j.restartOperator()
			}
			state := j.reconcile()
			if !strings.Contains(j.stored(), c.want) || !strings.Contains(warningsOf(state), "StoredKept") {
				t.Errorf("%s, after losing %s: got %s and %v", c.after, loses, j.stored(), state.Warnings)
			}
		}
	}
}

func TestGangsOwnFieldReplacesAKeptSetting(t *testing.T) {
	j := newJob(t, "kai", podgroup.Options{})
	j.set("labels: {priorityClassName: low}")
	j.start()
	j.unset()
	j.gang.PriorityClassName = "high"
	j.reconcile()
	if !strings.Contains(j.stored(), "priorityClassName: high") {
		t.Errorf("got %s", j.stored())
	}
}

func TestLostGroupIsReportedIfItsPodsDoNotTellItsSettings(t *testing.T) {
	j := newJob(t, "volcano", podgroup.Options{})
	j.set("labels: {volcano.sh/queue-name: a}")
	j.start()
	for _, pod := range j.pods {
		delete(pod.Annotations, "gangkit.github.io/settings") // as from a decorated template
	}
	j.must(j.client.Delete(t.Context(), j.native()))
	j.restartOperator()
	if state := j.reconcile(); !strings.Contains(fmt.Sprint(state.Warnings), "made anew") {
		t.Errorf("got %v", state.Warnings)
	}
}

func TestEditedPodGivesItsGroupNothingThatALabelCouldNot(t *testing.T) {
	j := newJob(t, "volcano", podgroup.Options{TopologyLevels: map[string]string{"rack": "1"}})
	j.start()
	for _, pod := range j.pods {
		pod.Annotations["gangkit.github.io/settings"] = `{"priorityClassName":"urgent","topology":{"level":"77"},"labels":{"urgent":"true"},"annotations":{"urgent":"true"}}`
	}
	j.must(j.client.Delete(t.Context(), j.native()))
	j.restartOperator()
	j.reconcile()
	if got := j.stored(); got == "" || strings.Contains(got, "urgent") || strings.Contains(got, "networkTopology") {
		t.Errorf("got %s", got)
	}
}

func TestOnlyARoleInTheMinimumGivesItsPriorityClass(t *testing.T) {
	for name, leaveOut := range map[string]func(*podgroup.Role){
		"no pods":  func(role *podgroup.Role) { role.Replicas = 0 },
		"optional": func(role *podgroup.Role) { role.MinMember = new(int32(0)) },
		"late":     func(role *podgroup.Role) { role.Late = true },
		"done":     func(role *podgroup.Role) { role.Remaining = new(int32(0)) },
	} {
		for _, backend := range []string{"volcano", "kai"} {
			for _, stage := range []string{"new", "waiting", "running"} {
				j := newJob(t, backend, podgroup.Options{})
				j.set("", "spec: {priorityClassName: urgent}")
				if stage == "waiting" {
					j.reconcile()
				}
				if stage == "running" {
					j.start()
				}
				leaveOut(&j.gang.Roles[0])
				j.reconcile()
				if strings.Contains(j.stored(), "urgent") != (stage == "running") {
					t.Errorf("%s, %s, %s: got %s", name, backend, stage, j.stored())
				}
			}
		}
	}
}

func TestRefusedEditStillReplacesASparesPod(t *testing.T) {
	for _, backend := range []string{"volcano", "scheduler-plugins", "native", "kai"} {
		j := newJob(t, backend, podgroup.Options{})
		j.gang.Roles[1] = pairs(1, "a", "b")
		j.start()
		j.reconcile()
		j.gang.Queue = strings.Repeat("x", 300)
		if state := j.reconcile(); state.Refusal == nil || !state.DelayPodCreation() {
			t.Errorf("%s: with no pod missing, got %v and the delay %t", backend, state.Refusal, state.DelayPodCreation())
		}
		lost := j.pods[4]
		j.pods = j.pods[:4]
		pod, err := j.reconcile().NewSubgroupPod("worker", "b")
		j.must(err)
		pod.Spec.NodeName = lost.Spec.NodeName
		if diff := cmp.Diff(lost, pod); diff != "" {
			t.Errorf("%s (-lost +replacement):\n%s", backend, diff)
		}
	}
}

func TestGrowthWithATemplateOfAnotherGroupIsRefused(t *testing.T) {
	j := newJob(t, "scheduler-plugins", podgroup.Options{})
	j.start()
	before := j.stored()
	j.set("", "", "metadata: {labels: {scheduling.x-k8s.io/pod-group: other}}")
	j.gang.Roles[1].Replicas = 5
	if refusal := j.reconcile().Refusal; !strings.Contains(fmt.Sprint(refusal), "roles[1].template") || j.stored() != before {
		t.Errorf("got %v and %s", refusal, j.stored())
	}
}

func TestGroupOfANewerReleaseIsNeverChanged(t *testing.T) {
	for name, edit := range map[string]func(*job, *unstructured.Unstructured){
		"scaled down": func(j *job, _ *unstructured.Unstructured) { j.gang.Roles[1].Replicas = 1 },
		"opted out":   func(j *job, _ *unstructured.Unstructured) { j.gang.Mode = podgroup.ModeOff },
		"orphaned":    func(_ *job, group *unstructured.Unstructured) { group.SetOwnerReferences(nil) },
	} {
		j := newJob(t, "scheduler-plugins", podgroup.Options{})
		j.start()
		j.pods = j.pods[:2]
		group := j.native()
		group.SetAnnotations(map[string]string{"gangkit.github.io/owned": `{"v":2}`})
		edit(j, group)
		j.must(j.client.Update(t.Context(), group))
		before := j.stored()
		if refusal := j.reconcile(podgroup.ClaimOrphan()).Refusal; !errors.Is(refusal, errors.ErrUnsupported) || j.stored() != before {
			t.Errorf("%s: got %v and %s", name, refusal, j.stored())
		}
	}
}

func TestImmutableEditIsSentOnce(t *testing.T) {
	j := newJob(t, "native", podgroup.Options{})
	var patches int
	j.intercept(interceptor.Funcs{Patch: func(context.Context, client.WithWatch, client.Object, client.Patch, ...client.PatchOption) error {
		patches++
		return apierrors.NewInvalid(schema.GroupKind{Kind: "PodGroup"}, "job", field.ErrorList{field.Invalid(field.NewPath("spec"), "", "field is immutable")})
	}})
	j.start()
	for edits, class := range []string{"high", "higher"} {
		j.gang.PriorityClassName = class
		for range 5 {
			if refusal := j.reconcile().Refusal; !errors.Is(refusal, podgroup.ErrImmutable) || patches != edits+1 {
				t.Fatalf("%s: got %v after %d patches", class, refusal, patches)
			}
		}
	}
}

// Clusters store these.
func TestInheritedSettingsGolden(t *testing.T) {
	j := newJob(t, "kai", podgroup.Options{})
	j.set(`
labels: {kai.scheduler/queue: a, priorityClassName: high, kai.scheduler/preemptibility: preemptible, kai.scheduler/node-pool: gpu}
annotations: {kai.scheduler/topology-required-placement: rack, kai.scheduler/preemption-delay: 1s}`)
	j.start()
	const (
		wantRecord = `"inherited":["annotations[kai.scheduler/preemption-delay]","labels[kai.scheduler/node-pool]","preemptible","priorityClassName","queue","topology"]`
		wantNote   = `{"queue":"a","priorityClassName":"high","preemptible":true,"topology":{"level":"rack","required":true},` +
			`"labels":{"kai.scheduler/node-pool":"gpu"},"annotations":{"kai.scheduler/preemption-delay":"1s"}}`
	)
	if record := j.native().GetAnnotations()["gangkit.github.io/owned"]; !strings.Contains(record, wantRecord) {
		t.Errorf("got the record %s", record)
	}
	if note := j.pods[0].Annotations["gangkit.github.io/settings"]; note != wantNote {
		t.Errorf("got the note %s", note)
	}
	template := testjob.Template()
	j.must(j.reconcile().Decorate(template, "head"))
	if note := template.Annotations["gangkit.github.io/settings"]; note != "" || template.Spec.Affinity != nil {
		t.Errorf("a template got the note %s and the affinity %v", note, template.Spec.Affinity)
	}
}

func TestGroupWhoseRecordNamesNoInheritedSettingsIsWrittenOnceAndKeepsThem(t *testing.T) {
	j := newJob(t, "kai", podgroup.Options{})
	j.set("labels: {priorityClassName: high}")
	j.start()
	group := j.native()
	record := group.GetAnnotations()["gangkit.github.io/owned"]
	group.SetAnnotations(map[string]string{"gangkit.github.io/owned": strings.Replace(record, `,"inherited":["priorityClassName"]`, "", 1)})
	j.must(j.client.Update(t.Context(), group))
	j.restartOperator()

	operations := fmt.Sprintf("%q %q", j.reconcile().Operation, j.reconcile().Operation)
	if got := j.native().GetAnnotations()["gangkit.github.io/owned"]; operations != `"Updated" ""` || got != record {
		t.Errorf("got %s and the record %s, want %s", operations, got, record)
	}
}

func TestSourceAsksItsPredicatesAboutTheOwner(t *testing.T) {
	j := newJob(t, "volcano", podgroup.Options{})
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	defer queue.ShutDown()
	isOurs := predicate.NewPredicateFuncs(func(owner client.Object) bool { return owner.GetLabels()["shard"] == "ours" })
	j.must(j.gangs.Source(&corev1.ConfigMap{}, isOurs).Start(t.Context(), queue))

	otherOperator, err := backends.NewManager(t.Context(), fake.NewCluster(j.client), "volcano", backends.Options{}, podgroup.Options{})
	j.must(err)
	for _, shard := range []string{"ours", "theirs", "deleted"} {
		owner := &corev1.ConfigMap{ObjectMeta: testjob.New(shard).ObjectMeta}
		owner.Labels = map[string]string{"shard": shard}
		if shard != "deleted" {
			j.must(j.client.Create(t.Context(), owner))
		}
		_, err := testjob.Reconcile(t.Context(), otherOperator, owner, j.gang)
		j.must(err)
	}
	j.native() // the watch of a fake cluster hears of changes during the next call
	if queue.Len() != 1 {
		t.Fatalf("got %d requests", queue.Len())
	}
	if request, _ := queue.Get(); request.Name != "ours" {
		t.Errorf("got the request %v", request)
	}
}

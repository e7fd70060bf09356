package backends_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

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

func TestLostGroupReturnsWithWhatTheGangStatesAndWhatItInherited(t *testing.T) {
	for name, meanwhile := range map[string]func(*job){
		"nothing changes": func(*job) {},
		"it opts out":     func(j *job) { j.gang.Mode = podgroup.ModeOff },
	} {
		j := newJob(t, "kai", podgroup.Options{})
		j.gang.Queue = "team"
		j.gang.PriorityClassName = "high"
		j.set("labels: {kai.scheduler/preemptibility: non-preemptible}")
		j.start()
		j.unset()
		meanwhile(j)
		j.must(j.client.Delete(t.Context(), j.native()))
		j.restartOperator()
		j.reconcile(podgroup.KeepQueueAndPriority())
		if !strings.Contains(j.stored(), "preemptibility: non-preemptible priorityClassName: high queue: team") {
			t.Errorf("%s: got %s", name, j.stored())
		}
	}
}

// splitOnKAI returns a job with a spare replica, on a backend that has settings and splits gangs.
func splitOnKAI(t *testing.T) *job {
	j := newJob(t, "kai", podgroup.Options{})
	j.backendOptions.KAI.OmitRoles = true
	j.restartOperator()
	j.gang.Roles[1] = pairs(1, "a", "b")
	return j
}

func (j *job) spare() *unstructured.Unstructured {
	j.Helper()
	state, err := j.gangs.Observe(j.Context(), client.ObjectKey{Namespace: "ml", Name: j.pods[4].Annotations["pod-group-name"]})
	j.must(err)
	return state.Group.Native
}

func TestSpareStartsInItsGangsQueueAndStaysInItsOwn(t *testing.T) {
	j := splitOnKAI(t)
	j.gang.Queue = "a"
	j.start()
	j.gang.Queue = "b"
	j.reconcile(podgroup.KeepQueueAndPriority())
	if got := oneLine(j.spare()); !strings.Contains(got, "queue: a") {
		t.Errorf("a new spare is %s", got)
	}

	j = splitOnKAI(t)
	j.set("", "metadata: {labels: {kai.scheduler/queue: heads}}")
	j.start()
	j.reconcile()
	spare := j.spare()
	j.must(unstructured.SetNestedField(spare.Object, "earlier", "spec", "queue"))
	j.must(j.client.Update(t.Context(), spare))
	j.reconcile()
	if got := oneLine(j.spare()); !strings.Contains(got, "queue: earlier") {
		t.Errorf("a stored spare is %s", got)
	}
}

func TestInheritedTopologyDoesNotRefuseARunningGangThatGainsASpare(t *testing.T) {
	j := splitOnKAI(t)
	j.gang.Roles[1] = pairs(1, "a")
	j.set("annotations: {kai.scheduler/topology-required-placement: rack}")
	j.start()
	j.gang.Roles[1] = pairs(1, "a", "b")
	state := j.reconcile()
	if state.Refusal != nil || warningsOf(state) != "Unsupported topology" || !strings.Contains(j.stored(), "requiredTopologyLevel: rack") {
		t.Errorf("got %v, %v and %s", state.Refusal, state.Warnings, j.stored())
	}
}

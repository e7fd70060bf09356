package workload_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/yaml"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/workload"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// parse fills in each POD with a template, which has a field from a later Kubernetes.
func parse(t *testing.T, kind, spec string) *unstructured.Unstructured {
	t.Helper()
	const pod = "{spec: {later: 1, containers: [{name: a, resources: {requests: {cpu: 1}}}]}}"
	object := &unstructured.Unstructured{}
	must(t, yaml.Unmarshal(fmt.Appendf(nil, `{kind: %s, metadata: {namespace: ml, name: w, uid: uid, labels: {gangkit.github.io/gang: "true"}}, spec: {%s}}`,
		kind, strings.NewReplacer("POD", pod, "\t", " ").Replace(spec)), object))
	for _, known := range workload.Kinds() {
		if known.Kind == kind {
			object.SetGroupVersionKind(known)
		}
	}
	return object
}

func read(t *testing.T, object *unstructured.Unstructured) *workload.Workload {
	t.Helper()
	w, err := workload.Read(object)
	must(t, err)
	return w
}

func newManager(t *testing.T, backend string) *podgroup.Manager {
	gangs, err := backends.NewManager(t.Context(), nil, backend, backends.Options{}, podgroup.Options{})
	must(t, err)
	return gangs
}

const twoJobs = "replicatedJobs: [{name: a, template: {spec: {template: POD}}}, {name: b, replicas: 2, template: {spec: {parallelism: 2, completions: 3, template: POD}}"

var samples = []struct{ kind, spec, want string }{
	{"Job", "template: POD", "1 of 1"},
	{"Job", "parallelism: 4, completions: 3, template: POD", "3 of 3"},
	{"StatefulSet", "replicas: 3, podManagementPolicy: Parallel, template: POD", "3 of 3"},
	{"JobSet", twoJobs + "}]", "5 of 5"},
	{"JobSet", twoJobs + ", dependsOn: [{name: a, status: Ready}]}]", "1 of 5"},
	{"JobSet", twoJobs + "}], startupPolicy: {startupPolicyOrder: InOrder}", "1 of 5"},
	{"JobSet", "replicatedJobs: [{name: a, replicas: 2, template: {metadata: {annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: rack}}, spec: {parallelism: 4, template: POD}}}]", "2 of 8"},
	{"LeaderWorkerSet", "replicas: 2, leaderWorkerTemplate: {size: 4, workerTemplate: POD}", "4 of 4, 4 of 4"},
	{"LeaderWorkerSet", "startupPolicy: LeaderReady, leaderWorkerTemplate: {size: 4, leaderTemplate: POD, workerTemplate: POD}", "1 of 4"},
	{"JobSet", twoJobs + ", dependsOn: [{name: a, status: Complete}]}]", "1 of 1, 4 of 4"},
	{"JobSet", twoJobs + ", dependsOn: [{name: a, status: Complete}]}, {name: c, dependsOn: [{name: b, status: Ready}], template: {spec: {template: POD}}}]", "1 of 1, 4 of 5"},
	{"JobSet", twoJobs + "}, {name: c, dependsOn: [{name: a, status: Complete}, {name: b, status: Ready}], template: {spec: {template: POD}}}]", "5 of 5"},
}

func TestMinimumsAndTotals(t *testing.T) {
	for _, c := range samples {
		object := parse(t, c.kind, c.spec)
		gangs, err := read(t, object).Gangs()
		must(t, err)
		var got []string
		for _, gang := range gangs {
			plan, err := newManager(t, "volcano").Plan(t.Context(), object, gang)
			must(t, err)
			got = append(got, fmt.Sprint(plan.Group.Spec.MinMember, " of ", plan.Group.Spec.MinResources.Cpu()))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s %s: got %v, want %s", c.kind, c.spec, got, c.want)
		}
	}
}

// Clusters store these.
func TestGroupNamesGolden(t *testing.T) {
	var got []string
	for _, c := range []int{0, 4, 8} {
		gangs, err := read(t, parse(t, samples[c].kind, samples[c].spec)).Gangs()
		must(t, err)
		got = append(got, gangs[0].Name)
	}
	if diff := cmp.Diff([]string{"w-job-ml-0f5b251d2e", "w-a-jobset-ml-de0757ef9f", "w-0-revision-leaderworkerset-ml-11a348bfb4"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestMarksAreRepeatedRenewedAndTakenOff(t *testing.T) {
	for _, c := range samples {
		for _, backend := range backends.Names() {
			mark := func(object *unstructured.Unstructured, backend string) *unstructured.Unstructured {
				object = object.DeepCopy()
				_, err := read(t, object).Decorate(t.Context(), newManager(t, backend))
				must(t, err)
				return object
			}
			plain := parse(t, c.kind, c.spec)
			plain.SetUID("") // a stored LeaderWorkerSet would keep an annotation
			marked := mark(plain, backend)
			unmarked := marked.DeepCopy()
			must(t, read(t, unmarked).Undecorate())
			diff := cmp.Diff(marked, mark(marked, backend)) + cmp.Diff(marked, mark(mark(plain, "kai"), backend)) + cmp.Diff(plain, unmarked)
			if diff != "" || !read(t, marked).Decorated() || read(t, unmarked).Decorated() {
				t.Errorf("%s on %s: %s", c.kind, backend, diff)
			}
		}
	}
}

func TestBadWorkloadsNameTheirField(t *testing.T) {
	for want, c := range map[string][2]string{
		"spec.podManagementPolicy":                                  {"StatefulSet", "replicas: 2, template: POD"},
		"spec.parallelism: got string":                              {"Job", "parallelism: many, template: POD"},
		"spec.template.spec.containers: Required":                   {"Job", ""},
		"spec.template.spec.containers[0].resources.limits[memory]": {"Job", "template: {spec: {containers: [{resources: {limits: {memory: -1}}}]}}"},
		"spec.replicatedJobs[1].dependsOn[0].name":                  {"JobSet", twoJobs + ", dependsOn: [{name: b}]}]"},
		"spec.replicatedJobs[0].name":                               {"JobSet", "replicatedJobs: [{name: a b, template: {spec: {template: POD}}}]"},
		"spec.replicatedJobs[0].template.spec.template":             {"JobSet", "replicatedJobs: [null]"},
		"spec.leaderWorkerTemplate.size":                            {"LeaderWorkerSet", "leaderWorkerTemplate: {size: 0}"},
		"must be batch/v1 Job":                                      {"Deployment", ""},
	} {
		object := parse(t, c[0], c[1])
		before := object.DeepCopy()
		w, err := workload.Read(object)
		if err == nil {
			_, err = w.Decorate(t.Context(), newManager(t, "native"))
		}
		if !errors.Is(err, podgroup.ErrInvalid) || !strings.Contains(err.Error(), want) || !cmp.Equal(before, object) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOnlyAJobThatIsNotStoredIsSuspended(t *testing.T) {
	job := &batchv1.Job{}
	job.Spec.Template.Spec.Containers = []corev1.Container{{}}
	for _, step := range []struct {
		stored, delayed, suspended bool
	}{{false, true, true}, {true, true, true}, {true, false, false}, {true, true, false}} {
		if step.stored {
			job.ResourceVersion = "1"
		}
		w, err := workload.Read(job)
		must(t, err)
		if _, err := w.SetDelayed(step.delayed); err != nil || *job.Spec.Suspend != step.suspended {
			t.Errorf("%+v: got %v and %v", step, err, job.Spec)
		}
	}
	job.Spec.Suspend = new(true) // by its owner
	w, err := workload.Read(job)
	must(t, err)
	if changed, err := w.SetDelayed(false); changed || err != nil {
		t.Errorf("a Job that its owner suspended was resumed: %v", err)
	}
}

func TestJobThatKueueHasTakenOverStaysSuspended(t *testing.T) {
	job := &batchv1.Job{}
	job.Spec.Template.Spec.Containers = []corev1.Container{{}}
	for _, delayed := range []bool{true, false} {
		w, err := workload.Read(job)
		must(t, err)
		_, err = w.SetDelayed(delayed)
		must(t, err)
		job.ResourceVersion, job.Labels = "1", map[string]string{"kueue.x-k8s.io/queue-name": "team"}
	}
	if !*job.Spec.Suspend || len(job.Annotations) > 0 {
		t.Errorf("got suspend %t and %v, want a suspended Job that is no longer gangkit's to resume", *job.Spec.Suspend, job.Annotations)
	}
}

func requestFor[T *corev1.Pod | *unstructured.Unstructured](t *testing.T, kind string, object, old T) (request admission.Request) {
	var err error
	request.Kind.Kind, request.Namespace, request.Operation = kind, "ml", admissionv1.Create
	request.Object.Raw, err = json.Marshal(object)
	if must(t, err); old != nil {
		request.OldObject.Raw, err = json.Marshal(old)
		request.Operation = admissionv1.Update
	}
	must(t, err)
	return request
}

func TestPodHandlerTouchesOnlyPodsThatOptedIn(t *testing.T) {
	for _, backend := range backends.Names() {
		object := parse(t, samples[7].kind, samples[7].spec)
		w := read(t, object)
		_, err := w.Decorate(t.Context(), newManager(t, backend))
		must(t, err)
		gangs, err := w.Gangs()
		must(t, err)
		template, _, _ := unstructured.NestedMap(object.Object, "spec", "leaderWorkerTemplate", "workerTemplate")
		text, _ := json.Marshal(template)
		leader := &corev1.Pod{}
		must(t, json.Unmarshal(text, leader))
		leader.Name, leader.Labels["leaderworkerset.sigs.k8s.io/name"], leader.Labels["leaderworkerset.sigs.k8s.io/template-revision-hash"] = "w-1", "w", "revision"

		if patches := workload.PodHandler().Handle(t.Context(), requestFor(t, "Pod", leader, nil)).Patches; len(patches) != 1 || patches[0].Value != gangs[1].Name {
			t.Errorf("%s: got %v, want %s", backend, patches, gangs[1].Name)
		}
		leader.Annotations = nil
		if response := workload.PodHandler().Handle(t.Context(), requestFor(t, "Pod", leader, nil)); !response.Allowed || len(response.Patches) > 0 {
			t.Errorf("%s: another pod got %+v", backend, response)
		}
	}
}

func TestVolcanoIsToldTheRoleOnlyOfPodsThatAreAlike(t *testing.T) {
	const lws = "leaderWorkerTemplate: {size: 2, workerTemplate: POD"
	for _, c := range []struct {
		kind, spec string
		areAlike   bool
	}{
		{"StatefulSet", "template: POD", true},
		{"StatefulSet", "volumeClaimTemplates: [{}], template: POD", false},
		{"LeaderWorkerSet", lws + "}", true},
		{"LeaderWorkerSet", lws + ", subGroupPolicy: {subGroupSize: 1}}", false},
		{"LeaderWorkerSet", lws + ", volumeClaimTemplates: [{}]}", false},
		{"JobSet", twoJobs + "}]", true},
		{"JobSet", twoJobs + "}], volumeClaimPolicies: [{templates: []}]", false},
		{samples[6].kind, samples[6].spec, false},
	} {
		object := parse(t, c.kind, c.spec)
		_, err := read(t, object).Decorate(t.Context(), newManager(t, "volcano"))
		if must(t, err); strings.Contains(fmt.Sprint(object), "task-spec") != c.areAlike {
			t.Errorf("%s %s: got %v", c.kind, c.spec, object)
		}
	}
}

func TestStoredTemplateKeepsItsDecoration(t *testing.T) {
	for _, backend := range backends.Names() {
		stored := parse(t, "StatefulSet", "template: POD")
		must(t, unstructured.SetNestedField(stored.Object, corev1.DefaultSchedulerName, "spec", "template", "spec", "schedulerName"))
		_, err := read(t, stored).Decorate(t.Context(), newManager(t, backend))
		must(t, err)
		// An earlier release gave such pods their role too.
		must(t, unstructured.SetNestedSlice(stored.Object, []any{map[string]any{}}, "spec", "volumeClaimTemplates"))
		stored.SetResourceVersion("1")

		again := stored.DeepCopy()
		_, err = read(t, again).Decorate(t.Context(), newManager(t, backend))
		must(t, err)
		anew := parse(t, "StatefulSet", "volumeClaimTemplates: [{}], template: POD")
		must(t, read(t, anew).CopyDecoration(read(t, stored)))
		if diff := cmp.Diff(stored, again) + cmp.Diff(stored.Object["spec"], anew.Object["spec"]); diff != "" {
			t.Errorf("%s: %s", backend, diff)
		}
	}
}

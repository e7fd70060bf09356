package controller

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/yaml"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/internal/annotation"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/workload"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newController(t *testing.T) *Controller {
	gangs, err := backends.NewManager(t.Context(), nil, "volcano", backends.Options{}, podgroup.Options{})
	must(t, err)
	return &Controller{gangs: gangs}
}

// parse returns nil for "".
func parse(t *testing.T, manifest string) *unstructured.Unstructured {
	if manifest == "" {
		return nil
	}
	manifest = strings.NewReplacer(
		"JOB", "apiVersion: batch/v1, kind: Job",
		"SET", "apiVersion: apps/v1, kind: StatefulSet",
		"IN", `metadata: {namespace: ml, name: w, labels: {gangkit.github.io/gang: "true"}}`,
		"OUT", "metadata: {namespace: ml, name: w}",
		"LABEL", `labels: {gangkit.github.io/gang: "true"}`,
		"POD", "spec: {containers: [{name: a, resources: {requests: {cpu: 1}}}]}",
	).Replace(manifest)
	object := &unstructured.Unstructured{}
	must(t, yaml.Unmarshal([]byte("{"+manifest+"}"), object))
	return object
}

func admit(t *testing.T, c *Controller, object, old *unstructured.Unstructured) admission.Response {
	var request admission.Request
	var err error
	request.Namespace = "ml"
	request.Operation = admissionv1.Create
	request.Object.Raw, err = json.Marshal(object)
	must(t, err)
	if old != nil {
		request.Operation = admissionv1.Update
		request.OldObject.Raw, err = json.Marshal(old)
		must(t, err)
	}
	return c.admitWorkload(t.Context(), request)
}

func TestWorkloadWebhook(t *testing.T) {
	const plain, enrolled = "spec: {template: {POD}}", "spec: {template: {metadata: {LABEL}, POD}}"
	const copied = "/spec/template/metadata"
	for name, c := range map[string]struct{ object, old, patched, warning, denial string }{
		"a new Job":                  {object: "JOB, IN, " + plain, patched: copied},
		"a generated name":           {object: "JOB, metadata: {generateName: w, LABEL}, " + plain, patched: copied},
		"a Job that is replaced":     {object: "JOB, IN, " + plain, old: "JOB, IN, " + enrolled, patched: copied},
		"a Job replaced, unlabelled": {object: "JOB, OUT, " + plain, old: "JOB, IN, " + enrolled, patched: copied},
		"a Job labelled later":       {object: "JOB, IN, " + plain, old: "JOB, OUT, " + plain, warning: "needs it when it is created"},
		"a set labelled later":       {object: "SET, IN, " + plain, old: "SET, OUT, " + plain, patched: copied},
		"a set that opts out":        {object: "SET, OUT, " + enrolled, old: "SET, IN, " + enrolled},
		"a set replaced, unlabelled": {object: "SET, OUT, " + plain, old: "SET, IN, " + enrolled, patched: copied},
		"a part of another":          {object: "SET, metadata: {name: w, labels: {gangkit.github.io/gang: 'true', leaderworkerset.sigs.k8s.io/name: w}}, " + plain},
		"pods one after another":     {object: "SET, IN, spec: {replicas: 2, template: {POD}}", denial: "spec.podManagementPolicy"},
		"a wrong minimum":            {object: "JOB, metadata: {name: w, LABEL, annotations: {gangkit.github.io/min-member: x}}, " + plain, denial: "min-member"},
		"another value":              {object: `JOB, metadata: {name: w, labels: {gangkit.github.io/gang: "True"}}, ` + plain, warning: `must be "true"`},
		"a CronJob":                  {object: "apiVersion: batch/v1, kind: CronJob, IN", warning: "spec.jobTemplate"},
		"a Deployment":               {object: "apiVersion: apps/v1, kind: Deployment, IN, " + plain, warning: "spec.template"},
		"a Deployment's template":    {object: "apiVersion: apps/v1, kind: Deployment, IN, " + enrolled},
	} {
		t.Run(name, func(t *testing.T) {
			response := admit(t, newController(t), parse(t, c.object), parse(t, c.old))
			if response.Allowed != (c.denial == "") || (!response.Allowed && !strings.Contains(response.Result.Message, c.denial)) {
				t.Errorf("got %+v, want the denial %q", response.Result, c.denial)
			}
			var patched string
			for _, operation := range response.Patches {
				patched += operation.Path
			}
			if patched != c.patched {
				t.Errorf("got the patches %v, want %q", response.Patches, c.patched)
			}
			if warnings := strings.Join(response.Warnings, " "); (warnings == "") != (c.warning == "") || !strings.Contains(warnings, c.warning) {
				t.Errorf("got the warnings %q, want %q", warnings, c.warning)
			}
		})
	}
}

func TestDecoratedTemplatesStayUntilTheyAreEdited(t *testing.T) {
	c := newController(t)
	const manifest = "SET, IN, spec: {template: {POD}}"
	stored := parse(t, manifest)
	w, err := workload.Read(stored)
	must(t, err)
	_, err = w.Decorate(t.Context(), c.gangs)
	must(t, err)

	for name, object := range map[string]*unstructured.Unstructured{"as stored": stored.DeepCopy(), "as declared": parse(t, manifest)} {
		_, err := c.enroll(t.Context(), object, stored)
		if must(t, err); !haveSameTemplates(object, stored) {
			t.Errorf("%s, it would roll its pods: %v", name, object)
		}
	}
	edited := stored.DeepCopy()
	must(t, unstructured.SetNestedField(edited.Object, "2", "spec", "template", "metadata", "labels", "version"))
	_, err = c.enroll(t.Context(), edited, stored)
	must(t, err)
	if want := parse(t, `SET, spec: {template: {metadata: {labels: {version: "2", gangkit.github.io/gang: "true"}}, POD}}`); !haveSameTemplates(edited, want) {
		t.Errorf("got %v, want %v", edited, want)
	}
}

// The webhook learns of a back-off from the stored group.
func TestPodsGiveWayOnlyWhereAGroupIsStored(t *testing.T) {
	pod := corev1.Pod{}
	pod.Annotations = map[string]string{annotation.MinMember: "4", annotation.RecoveryTimeout: "15s"}
	for backend, want := range map[string]podgroup.Recovery{"volcano": podgroup.RecoveryAfter(15 * time.Second), "yunikorn": {}} {
		gangs, err := backends.NewManager(t.Context(), nil, backend, backends.Options{}, podgroup.Options{})
		must(t, err)
		c := &Controller{gangs: gangs}
		if gang, _ := c.gangOfPods(owner{}, []corev1.Pod{pod}); gang.Recovery != want {
			t.Errorf("%s: got %+v, want %+v", backend, gang.Recovery, want)
		}
	}
}

func TestPodsGroupNameGolden(t *testing.T) {
	o := owner{NamespacedName: types.NamespacedName{Namespace: "ml", Name: "train"}, uid: "0b7c6e0e-6d3f-4a55-9c1e-2f5a8d4b7e10"}
	if got, want := o.groupName(), "train-0b7c6e0e-6d3f-4a55-9c1e-2f5a8d4b7e10-e65982e9ee"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

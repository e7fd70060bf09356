package apiserver_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/kai"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/volcano"
)

func TestTakeOverInPlace(t *testing.T) {
	t.Parallel()
	for _, legacy := range harness.Legacies() {
		t.Run(legacy.String(), func(t *testing.T) {
			o := newOperator(t, legacy.Backend)
			o.key.Name = legacy.Name
			if object := legacy.Object(t, o.job); legacy.Operator == "trainer-v2" {
				harness.Must(t, local.Client.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("trainer")))
			} else {
				harness.Must(t, local.Client.Create(t.Context(), object))
			}
			o.setStatus(`{"phase":"Running","running":3}`)
			before := o.live()

			o.job.Annotations = before.GetAnnotations()
			o.gangs = legacy.Manager(t, o.wire.Wrap(userOf(t, legacy.Backend)), o.job, true)
			var result podgroup.Result
			for range 2 {
				var err error
				result, err = o.gangs.Reconcile(t.Context(), o.job, legacy.Gang(), podgroup.PodsOf([]corev1.Pod{}, "role"), legacy.EnsureOptions()...)
				harness.Must(t, errors.Join(err, result.Refusal))
			}
			if writes := o.wire.GroupWrites(o.key.Namespace); writes > 1 || result.DelayPodCreation() {
				t.Errorf("got %d writes and the delay %t", writes, result.DelayPodCreation())
			}

			after := o.live()
			unstructured.RemoveNestedField(after.Object, "metadata", "annotations", "gangkit.github.io/owned")
			for _, object := range []*unstructured.Unstructured{before, after} {
				object.SetAnnotations(nilIfEmpty(object.GetAnnotations()))
				object.SetResourceVersion("")
				object.SetGeneration(0)
				object.SetManagedFields(nil)
				unstructured.RemoveNestedField(object.Object, "spec", "minResources") // now exact
			}
			if diff := cmp.Diff(before.Object, after.Object); diff != "" {
				t.Errorf("the group changed (-before +after):\n%s", diff)
			}
			for _, role := range legacy.Gang().Roles {
				// The second way is that of a pod webhook.
				pod, want := &corev1.Pod{Spec: *role.Template.Spec.DeepCopy()}, legacy.Template(strings.ToLower(role.Name))
				harness.Must(t, errors.Join(result.Decorate(role.Template, role.Name), o.gangs.DecoratePod(pod, podgroup.Member{Group: o.key, Role: role.Name})))
				if diff := cmp.Diff(want, role.Template) + cmp.Diff(want, &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}); diff != "" {
					t.Errorf("%s pods are marked differently (-old +new):\n%s", role.Name, diff)
				}
			}
			plan, err := o.gangs.Plan(t.Context(), o.job, legacy.Gang())
			harness.Must(t, err)
			if objects, err := plan.Objects(); err != nil || objects[0].GetName() != legacy.Name {
				t.Errorf("an operator that applies its own objects gets %v and %v", objects, err)
			}
			if !o.release() {
				t.Error("the group cannot be released")
			}
		})
	}
}

func nilIfEmpty(m map[string]string) map[string]string {
	if len(m) == 0 {
		return nil
	}
	return m
}

func TestTakenOverGroupNeverGetsRoleMinimums(t *testing.T) {
	t.Parallel()
	for backend, field := range map[string]string{"volcano": "minTaskMember", "kai": "subGroups"} {
		t.Run(backend, func(t *testing.T) {
			o := newOperator(t, backend)
			legacy := harness.Legacy{Backend: backend, Name: o.key.Name, Group: `{spec: {minMember: 2, queue: team-a}}`}
			harness.Must(t, local.Client.Create(t.Context(), legacy.Object(t, o.job)))
			o.catchUp()
			o.reconcile(harness.Workers(2))
			o.restart()

			gang := harness.Workers(3)
			gang.Roles = append(gang.Roles, harness.Role("spare", 5, "cpu"))
			gang.Roles[1].MinMember = new(int32(0))
			result := o.reconcile(gang)
			if value, found, _ := unstructured.NestedFieldNoCopy(o.live().Object, "spec", field); found {
				t.Errorf("got %s: %v", field, value)
			}
			if len(result.Warnings) != 1 || result.Warnings[0].Feature != podgroup.FeatureRoleMinimums {
				t.Errorf("got the warnings %v", result.Warnings)
			}
			template := gang.Roles[0].Template
			harness.Must(t, result.Decorate(template, "worker"))
			if subgroup := template.Labels["kai.scheduler/subgroup-name"]; subgroup != "" {
				t.Errorf("the pod names the subgroup %q, which its group lacks", subgroup)
			}
		})
	}
}

func TestGroupWrittenWithoutRolesNeverGetsThem(t *testing.T) {
	t.Parallel()
	for name, field := range map[string]string{"volcano": "minTaskMember", "kai": "subGroups"} {
		o := newOperator(t, name)
		connection, _ := harness.Connect(t, local.Config, o.key.Namespace)
		backend, err := backends.New(t.Context(), connection, name, backends.Options{Volcano: volcano.Options{OmitRoles: true}, KAI: kai.Options{OmitRoles: true}})
		harness.Must(t, err)
		o.gangs = harness.Manager(t, backend, podgroup.Options{})
		o.reconcile(harness.Workers(2))
		template := &corev1.PodTemplateSpec{}
		harness.Must(t, o.gangs.Decorate(template, podgroup.MemberOf(o.job, "worker")))
		o.restart() // with the default options
		o.reconcile(harness.Workers(3))
		if value, found, _ := unstructured.NestedFieldNoCopy(o.live().Object, "spec", field); found || o.ReadMarks(template).Role != "" {
			t.Errorf("%s: got %s: %v, and the template %v", name, field, value, template)
		}
	}
}

func TestTakeOverReplacesAStaleTotal(t *testing.T) {
	t.Parallel()
	for omit, want := range map[bool]string{false: `{minMember: 2, minResources: {cpu: "2"}}`, true: `{minMember: 2}`} {
		o := newOperator(t, "scheduler-plugins")
		legacy := harness.Legacy{Backend: o.Backend, Name: o.key.Name, Group: `{spec: {minMember: 2, minResources: {cpu: "9", example.com/gone: "1"}}}`}
		harness.Must(t, local.Client.Create(t.Context(), legacy.Object(t, o.job)))
		o.catchUp()
		gang := harness.Workers(2)
		gang.OmitResources = omit
		o.reconcile(gang)
		wantYAML(t, o.live().Object["spec"], want)
	}
}

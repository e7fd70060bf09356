package decorate_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/decorate"
)

func ExampleApply() {
	var template corev1.PodTemplateSpec
	err := decorate.Apply(&template,
		decorate.SchedulerName("volcano", decorate.KeepCustom),
		decorate.Annotation("scheduling.k8s.io/group-name", "mnist"))
	fmt.Println(template.Spec.SchedulerName, template.Annotations, err)

	fmt.Println(decorate.Apply(&template, decorate.Annotation("scheduling.k8s.io/group-name", "other")))
	// Output:
	// volcano map[scheduling.k8s.io/group-name:mnist] <nil>
	// pod template conflicts with its gang: metadata.annotations[scheduling.k8s.io/group-name] is "mnist", but the gang needs "other"
}

func TestSchedulerPolicies(t *testing.T) {
	const refused = "refused"
	templates := []string{"", "default-scheduler", "gang", "other"}
	for policy, want := range map[decorate.SchedulerPolicy][]string{
		decorate.KeepCustom: {"gang", "gang", "gang", "other"},
		decorate.KeepAny:    {"gang", "default-scheduler", "gang", "other"},
		decorate.Override:   {"gang", "gang", "gang", "gang"},
		decorate.Refuse:     {"gang", "gang", "gang", refused},
		"misspelt":          {refused, refused, refused, refused},
	} {
		var got []string
		for _, own := range templates {
			template := corev1.PodTemplateSpec{Spec: corev1.PodSpec{SchedulerName: own}}
			if decorate.Apply(&template, decorate.SchedulerName("gang", policy)) != nil {
				template.Spec.SchedulerName = refused
			}
			got = append(got, template.Spec.SchedulerName)
		}
		if !cmp.Equal(got, want) {
			t.Errorf("%q makes %q of %q, want %q", policy, got, templates, want)
		}
	}
}

func TestConflictNamesTheFieldAndChangesNothing(t *testing.T) {
	for field, edit := range map[string]func(string) decorate.Edit{
		"metadata.labels[key]":              func(value string) decorate.Edit { return decorate.Label("key", value) },
		"metadata.annotations[key]":         func(value string) decorate.Edit { return decorate.Annotation("key", value) },
		"spec.schedulingGroup.podGroupName": decorate.SchedulingGroup,
		"spec.priorityClassName":            decorate.PriorityClass,
	} {
		var template corev1.PodTemplateSpec
		if err := decorate.Apply(&template, edit("a"), edit("a"), decorate.Edit{}); err != nil {
			t.Fatal(err)
		}
		before := template.DeepCopy()
		err := decorate.Apply(&template, decorate.Label("more", "x"), decorate.ReplaceAnnotation("more", "x"), edit("b"))
		if !errors.Is(err, decorate.ErrConflict) || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: got %v", field, err)
		}
		if diff := cmp.Diff(before, &template); diff != "" {
			t.Errorf("%s: the template changed:\n%s", field, diff)
		}
	}
}

func TestApplyLeavesSharedMapsAlone(t *testing.T) {
	var cached corev1.PodTemplateSpec
	cached.Labels = map[string]string{"app": "x"}
	shallow := cached
	if err := decorate.Apply(&shallow, decorate.Label("group", "g")); err != nil || len(shallow.Labels) != 2 || len(cached.Labels) != 1 {
		t.Errorf("got %v, the labels %v and the cached labels %v", err, shallow.Labels, cached.Labels)
	}
	if decorate.Apply(nil) == nil {
		t.Error("a nil template is no error")
	}
}

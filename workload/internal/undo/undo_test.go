package undo_test

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/workload/internal/undo"
)

func TestUndoRestoresWhatWasMarkedAndKeepsLaterEdits(t *testing.T) {
	template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{SchedulerName: "default-scheduler", Priority: new(int32(0))}}
	template.Annotations = map[string]string{"task": "mine"}
	want := template.DeepCopy()
	err := undo.Record(template, func(t *corev1.PodTemplateSpec) error {
		return decorate.Apply(t, decorate.SchedulerName("volcano", decorate.KeepCustom), decorate.Label("group", "a"),
			decorate.ReplaceAnnotation("task", "worker"), decorate.PriorityClass("high"), decorate.SchedulingGroup("a"))
	})
	// Clusters store this.
	const record = `{"labels":{"group":null},"annotations":{"task":"mine"},"schedulerName":{"from":"default-scheduler","to":"volcano"},` +
		`"priorityClassName":{"to":"high"},"priority":0,"schedulingGroup":true}`
	if got := template.Annotations["gangkit.github.io/marks"]; err != nil || got != record {
		t.Fatalf("got %s and %v", got, err)
	}

	marked, refusal := template.DeepCopy(), errors.New("refused")
	if err := undo.Record(template, func(*corev1.PodTemplateSpec) error { return refusal }); !errors.Is(err, refusal) || !cmp.Equal(marked, template) {
		t.Errorf("a failed renewal gave %v and %v", err, template)
	}
	template.Labels["later"], template.Spec.SchedulerName = "x", "another"
	want.Labels, want.Spec.SchedulerName = map[string]string{"later": "x"}, "another"
	if err := undo.Restore(template); err != nil || !cmp.Equal(want, template) {
		t.Errorf("got %v and (-want +got):\n%s", err, cmp.Diff(want, template))
	}
}

package workload_test

import (
	"errors"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gangkit/gangkit/internal/annotation"
	"github.com/gangkit/gangkit/podgroup"
)

func TestAnnotationsReachTheGroup(t *testing.T) {
	for asked, want := range map[string]int32{"2": 2, "5": 5, "9": 5} {
		object := parse(t, "JobSet", twoJobs+"}]")
		object.SetAnnotations(map[string]string{
			annotation.MinMember: asked, annotation.RequiredTopology: "1", annotation.OmitResources: "true",
		})
		gangs, err := read(t, object).Gangs()
		must(t, err)
		plan, err := newManager(t, "volcano").Plan(t.Context(), object, gangs[0])
		must(t, err)
		spec := plan.Group.Spec
		if spec.MinMember != want || len(spec.MinResources) > 0 || *spec.Topology != (podgroup.Topology{Level: "1", Required: true}) {
			t.Errorf("a minimum of %s gave %+v", asked, spec)
		}
	}
}

func TestWrongAnnotationIsRefusedByName(t *testing.T) {
	for _, c := range []struct{ backend, key, value string }{
		{"volcano", annotation.MinMember, "0"},
		{"volcano", annotation.MinMember, ""},
		{"volcano", annotation.MinMember, "two"},
		{"volcano", annotation.MinMember, "2147483648"},
		{"volcano", annotation.OmitResources, "yes"},
		{"volcano", annotation.RecoveryTimeout, "15"},
		{"volcano", annotation.RecoveryTimeout, "-1s"},
		{"volcano", annotation.RecoveryTimeout, ""},
		{"volcano", annotation.RequiredTopology, ""},
		{"native", annotation.RequiredTopology, "no label"},
		{"scheduler-plugins", annotation.RequiredTopology, "rack"},
	} {
		object := parse(t, "Job", "parallelism: 3, template: POD")
		object.SetAnnotations(map[string]string{c.key: c.value})
		_, err := read(t, object).Enroll(t.Context(), newManager(t, c.backend))
		if err == nil || !strings.Contains(err.Error(), c.key) {
			t.Errorf("%+v gave %v", c, err)
		}
	}
}

func TestWorkloadWithItsOwnGangIsRefused(t *testing.T) {
	object := parse(t, "Job", "template: POD")
	must(t, unstructured.SetNestedField(object.Object, int64(1), "spec", "scheduling", "policy", "gang", "minCount"))
	_, err := read(t, object).Enroll(t.Context(), newManager(t, "native"))
	if !errors.Is(err, podgroup.ErrInvalid) || !strings.Contains(err.Error(), "spec.scheduling") {
		t.Errorf("got %v", err)
	}
}

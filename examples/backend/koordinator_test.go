package koordinator_test

import (
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	koordinator "github.com/gangkit/gangkit/examples/backend"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/podgroup/conformance"
)

func TestConformance(t *testing.T) {
	t.Log(conformance.Run(t.Context(), t, conformance.Target{
		NewBackend: func(testing.TB) podgroup.Backend { return koordinator.Backend{} },
		// The keys are spelt out again, as the scheduler's source has them.
		ReadMarks: func(template *corev1.PodTemplateSpec) conformance.Marks {
			minimum, _ := strconv.ParseInt(template.Annotations["gang.scheduling.koordinator.sh/min-available"], 10, 32)
			timeout, _ := time.ParseDuration(template.Annotations["gang.scheduling.koordinator.sh/waiting-time"])
			return conformance.Marks{
				Group: template.Annotations["gang.scheduling.koordinator.sh/name"],
				Spec:  podgroup.Spec{MinMember: int32(minimum), ScheduleTimeout: timeout},
			}
		},
	}))
}

package native_test

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/native"
	"github.com/gangkit/gangkit/podgroup"
)

func TestGangThatKubernetesWouldNeverScheduleIsInvalid(t *testing.T) {
	for name, c := range map[string]struct {
		profile       string
		policy        decorate.SchedulerPolicy
		first, second corev1.PodSpec
		wantField     string
	}{
		"two schedulers":            {second: corev1.PodSpec{SchedulerName: "other"}, wantField: "schedulerName"},
		"the default, named or not": {second: corev1.PodSpec{SchedulerName: "default-scheduler"}},
		"one kept beside a profile": {profile: "gangs", second: corev1.PodSpec{SchedulerName: "other"}, wantField: "schedulerName"},
		"one overridden":            {profile: "gangs", policy: decorate.Override, second: corev1.PodSpec{SchedulerName: "other"}},
		"two classes":               {first: corev1.PodSpec{PriorityClassName: "a"}, second: corev1.PodSpec{PriorityClassName: "b"}, wantField: "priorityClassName"},
		"a class on one role alone": {second: corev1.PodSpec{PriorityClassName: "b"}},
	} {
		t.Run(name, func(t *testing.T) {
			backend, err := native.New(nil, native.Options{SchedulerName: c.profile})
			if err != nil {
				t.Fatal(err)
			}
			gangs, err := podgroup.NewManager(backend, podgroup.Options{SchedulerPolicy: c.policy})
			if err != nil {
				t.Fatal(err)
			}
			gang := testjob.Gang(testjob.Role("first", 1), testjob.Role("second", 1))
			gang.Roles[0].Template.Spec, gang.Roles[1].Template.Spec = c.first, c.second

			_, err = gangs.Validate(t.Context(), testjob.New("job"), gang)
			refused := errors.Is(err, podgroup.ErrInvalid) && strings.Contains(err.Error(), "roles[1].template.spec."+c.wantField)
			if (c.wantField == "" && err != nil) || (c.wantField != "" && !refused) {
				t.Errorf("got %v", err)
			}
		})
	}
}

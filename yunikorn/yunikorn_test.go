package yunikorn_test

import (
	"errors"
	"fmt"
	"log"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/yunikorn"
)

func newBackend() podgroup.Backend {
	backend, err := yunikorn.New(nil, yunikorn.Options{})
	if err != nil {
		log.Fatal(err)
	}
	return backend
}

func Example() {
	plan := testjob.Plan(newBackend(), podgroup.Gang{
		Roles:      []podgroup.Role{testjob.Role("driver", 1), testjob.Role("executor", 4, "cpu", "2")},
		RunID:      "attempt-2",
		Extensions: []podgroup.Extension{yunikorn.Customize(func(app *yunikorn.Application) { app.Soft = true })},
	})
	var template corev1.PodTemplateSpec
	if err := plan.Decorate(&template, "driver"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(template.Labels["yunikorn.apache.org/app-id"])
	fmt.Println(template.Annotations["yunikorn.apache.org/task-groups"])
	fmt.Println(template.Annotations["yunikorn.apache.org/schedulingPolicyParameters"])
	// Output:
	// attempt-2
	// [{"name":"driver","minMember":1,"minResource":{}},{"name":"executor","minMember":4,"minResource":{"cpu":"2"}}]
	// gangSchedulingStyle=Soft
}

func TestNamesAloneAreNotEnough(t *testing.T) {
	if err := newBackend().Decorate(testjob.Template(), podgroup.Member{Role: "worker"}); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
}

func TestGangIsEncodedOnceForAllOfItsPods(t *testing.T) {
	backend, err := yunikorn.New(nil, yunikorn.Options{})
	if err != nil {
		t.Fatal(err)
	}
	encodings := 0
	gang := testjob.Gang(testjob.Role("a", 1), testjob.Role("b", 1), testjob.Role("c", 1))
	gang.Extensions = []podgroup.Extension{yunikorn.Customize(func(*yunikorn.Application) { encodings++ })}
	plan := testjob.Plan(backend, gang)
	if err := plan.Decorate(testjob.Template(), "a"); err != nil || encodings != 2 { // the first only checks the id
		t.Errorf("got %v, after %d encodings", err, encodings)
	}

	full := testjob.Template()
	full.Annotations = map[string]string{"note": strings.Repeat("x", 256<<10-100)}
	if err := plan.Decorate(full, "a"); !errors.Is(err, podgroup.ErrInvalid) || len(full.Annotations) != 1 {
		t.Errorf("a pod that the API server would refuse gave %v", err)
	}
}

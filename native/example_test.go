package native_test

import (
	"log"

	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/native"
	"github.com/gangkit/gangkit/podgroup"
)

func Example() {
	backend, err := native.New(nil, native.Options{}) // an operator passes its manager
	if err != nil {
		log.Fatal(err)
	}
	testjob.PrintSpec(backend, podgroup.Gang{
		Roles:             []podgroup.Role{testjob.Role("Worker", 4, "cpu", "2")},
		PriorityClassName: "high",
		Extensions: []podgroup.Extension{native.Customize(func(spec *native.PodGroupSpec) {
			spec.DisruptionMode = &native.DisruptionMode{All: &struct{}{}}
		})},
	})
	// Output:
	// disruptionMode:
	//   all: {}
	// priorityClassName: high
	// schedulingPolicy:
	//   gang:
	//     minCount: 4
}

package kai_test

import (
	"log"

	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/kai"
	"github.com/gangkit/gangkit/podgroup"
)

func Example() {
	backend, err := kai.New(nil, kai.Options{}) // an operator passes its manager
	if err != nil {
		log.Fatal(err)
	}
	testjob.PrintSpec(backend, podgroup.Gang{
		Roles: []podgroup.Role{testjob.Role("Worker", 4, "cpu", "2")},
		Extensions: []podgroup.Extension{kai.Customize(func(spec *kai.PodGroupSpec) {
			spec.Preemptibility = "non-preemptible"
		})},
	})
	// Output:
	// minMember: 4
	// preemptibility: non-preemptible
	// queue: default-queue
	// stalenessGracePeriod: -1s
	// subGroups:
	// - minMember: 4
	//   name: worker
}

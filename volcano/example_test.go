package volcano_test

import (
	"log"

	"k8s.io/apimachinery/pkg/api/resource"
	"volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/volcano"
)

func Example() {
	backend, err := volcano.New(nil, volcano.Options{}) // an operator passes its manager
	if err != nil {
		log.Fatal(err)
	}
	testjob.PrintSpec(backend, podgroup.Gang{
		Roles: []podgroup.Role{testjob.Role("Worker", 4, "cpu", "2")},
		Queue: "team-a",
		Extensions: []podgroup.Extension{volcano.Customize(func(spec *v1beta1.PodGroupSpec) {
			(*spec.MinResources)["limits.cpu"] = resource.MustParse("16")
		})},
	})
	// Output:
	// minMember: 4
	// minResources:
	//   cpu: "8"
	//   limits.cpu: "16"
	// minTaskMember:
	//   worker: 4
	// queue: team-a
}

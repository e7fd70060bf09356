package schedulerplugins_test

import (
	"log"
	"time"

	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/schedulerplugins"
)

func Example() {
	backend, err := schedulerplugins.New(nil, schedulerplugins.Options{}) // an operator passes its manager
	if err != nil {
		log.Fatal(err)
	}
	testjob.PrintSpec(backend, podgroup.Gang{
		Roles:           []podgroup.Role{testjob.Role("Worker", 4, "cpu", "2")},
		ScheduleTimeout: time.Minute,
	})
	// Output:
	// minMember: 4
	// minResources:
	//   cpu: "8"
	// scheduleTimeoutSeconds: 60
}

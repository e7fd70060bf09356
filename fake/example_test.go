package fake_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

func ExampleBackend_Inject() {
	ctx, backend := context.Background(), fake.New(fake.Options{})
	gangs, err := podgroup.NewManager(backend, podgroup.Options{})
	if err != nil {
		log.Fatal(err)
	}
	backend.Inject(fake.Fault{Verb: fake.VerbCreate, Err: errors.New("refused")})
	backend.Inject(fake.Fault{Verb: fake.VerbCreate, Err: errors.New("the reply was lost"), AfterWrite: true})
	for range 3 {
		gang, err := gangs.Ensure(ctx, testjob.New("mnist"), testjob.Gang(testjob.Role("worker", 2, "cpu", "1")))
		fmt.Println(gang.Status.Reason, err)
	}
	fmt.Println(backend.Writes())
	// Output:
	// RequestFailed refused
	// RequestFailed the reply was lost
	// AwaitingAdmission <nil>
	// [{create ml/mnist} {create ml/mnist}]
}

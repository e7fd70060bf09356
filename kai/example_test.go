package kai_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/gangkit/gangkit/kai"
	"github.com/gangkit/gangkit/podgroup"
)

func Example() {
	backend, err := kai.New(nil, kai.Options{}) // an operator passes its manager
	if err != nil {
		log.Fatal(err)
	}
	gangs, err := podgroup.NewManager(backend, podgroup.Options{})
	if err != nil {
		log.Fatal(err)
	}
	job := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "mnist"}}
	plan, err := gangs.Plan(context.Background(), job, podgroup.Gang{
		Roles:       []podgroup.Role{{Name: "Worker", Replicas: 4, PodResources: corev1.ResourceList{"cpu": resource.MustParse("2")}}},
		Preemptible: new(false),
	})
	if err != nil {
		log.Fatal(err)
	}
	objects, err := plan.Objects()
	if err != nil {
		log.Fatal(err)
	}
	spec, err := yaml.Marshal(objects[0].Object["spec"])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(string(spec))
	// Output:
	// minMember: 4
	// preemptibility: non-preemptible
	// queue: default-queue
	// stalenessGracePeriod: -1s
	// subGroups:
	// - minMember: 4
	//   name: worker
}

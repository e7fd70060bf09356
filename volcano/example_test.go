package volcano_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
	"volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/volcano"
)

func Example() {
	backend, err := volcano.New(nil, volcano.Options{}) // an operator passes its manager
	if err != nil {
		log.Fatal(err)
	}
	gangs, err := podgroup.NewManager(backend, podgroup.Options{})
	if err != nil {
		log.Fatal(err)
	}
	job := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "mnist"}}
	plan, err := gangs.Plan(context.Background(), job, podgroup.Gang{
		Roles: []podgroup.Role{{Name: "Worker", Replicas: 4, PodResources: corev1.ResourceList{"cpu": resource.MustParse("2")}}},
		Queue: "team-a",
		Extensions: []podgroup.Extension{volcano.Customize(func(spec *v1beta1.PodGroupSpec) {
			if spec.MinResources != nil { // it is nil for pods that request nothing, and with OmitResources
				(*spec.MinResources)["limits.cpu"] = resource.MustParse("16")
			}
		})},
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
	// minResources:
	//   cpu: "8"
	//   limits.cpu: "16"
	// minTaskMember:
	//   worker: 4
	// queue: team-a
}

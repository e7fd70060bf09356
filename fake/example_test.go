package fake_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/native"
	"github.com/gangkit/gangkit/podgroup"
)

func ExampleLike() {
	model, err := native.New(nil, native.Options{})
	if err != nil {
		log.Fatal(err)
	}
	gangs, err := podgroup.NewManager(fake.Like(model), podgroup.Options{})
	if err != nil {
		log.Fatal(err)
	}
	job := &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "example.com/v1", Kind: "Job"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "mnist", UID: "1234"},
	}
	// kube-scheduler needs one priority for all pods of a group, and so does the fake.
	state, err := gangs.Reconcile(context.Background(), job, podgroup.Gang{Roles: []podgroup.Role{
		{Name: "head", Replicas: 1, Template: &corev1.PodTemplateSpec{Spec: corev1.PodSpec{PriorityClassName: "high"}}},
		{Name: "worker", Replicas: 2, Template: &corev1.PodTemplateSpec{Spec: corev1.PodSpec{PriorityClassName: "low"}}},
	}}, podgroup.PodsOf([]corev1.Pod{}, "role"))
	fmt.Println(state.Condition().Reason, err)
	// Output: Invalid <nil>
}

func ExampleBackend_Inject() {
	ctx, backend := context.Background(), fake.New(fake.Options{})
	gangs, err := podgroup.NewManager(backend, podgroup.Options{})
	if err != nil {
		log.Fatal(err)
	}
	backend.Inject(fake.Fault{Verb: fake.VerbCreate, Err: errors.New("refused")})
	backend.Inject(fake.Fault{Verb: fake.VerbCreate, Err: errors.New("the reply was lost"), AfterWrite: true})
	job := &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "example.com/v1", Kind: "Job"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "mnist", UID: "1234"},
	}
	gang := podgroup.Gang{Roles: []podgroup.Role{{Name: "worker", Replicas: 2, Template: &corev1.PodTemplateSpec{}}}}
	for range 3 {
		state, err := gangs.Reconcile(ctx, job, gang, podgroup.PodsOf([]corev1.Pod{}, ""))
		fmt.Println(state.Status.Reason, err)
	}
	fmt.Println(backend.Writes())
	// Output:
	// RequestFailed refused
	// RequestFailed the reply was lost
	// AwaitingAdmission <nil>
	// [{create ml/mnist} {create ml/mnist}]
}

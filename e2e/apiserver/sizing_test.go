package apiserver_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

var oraclePods = flag.Int("oracle-pods", 400, "how many accepted pods the sizing oracle compares")

// TestSizesMatchTheAPIServer compares the library's figure for a template with the
// requests of the Pod that a dry-run create returns.
func TestSizesMatchTheAPIServer(t *testing.T) {
	t.Parallel()
	random := podGenerator{rand.New(rand.NewPCG(1, 2))}
	namespaces, classes := random.provide(t)
	wire := &harness.Wire{}
	rules := harness.Manager(t, harness.Backend(t, nil, "volcano"), podgroup.Options{Lookups: local.Client}).Describe().Rules
	connection, _ := harness.Connect(t, wire.Wrap(harness.User(t, local, rules)))
	gangs := harness.Manager(t, harness.Backend(t, connection, "volcano"), podgroup.Options{Lookups: connection.GetCache()})

	accepted, refused, shapes := 0, 0, map[string]int{}
	for accepted < *oraclePods {
		namespace := namespaces[random.IntN(len(namespaces))]
		template := &corev1.PodTemplateSpec{Spec: random.podSpec(classes)}
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "pod"}, Spec: *template.Spec.DeepCopy()}
		if err := local.Client.Create(t.Context(), pod, client.DryRunAll); apierrors.IsInvalid(err) || apierrors.IsForbidden(err) {
			if refused++; refused > 10**oraclePods {
				t.Fatalf("the server refuses nearly every pod, lastly with: %v", err)
			}
			continue
		} else if err != nil {
			t.Fatal(err)
		}
		accepted++
		tallyShapes(shapes, &template.Spec, pod)

		want := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
		maps.DeleteFunc(want, func(_ corev1.ResourceName, amount resource.Quantity) bool { return amount.IsZero() })
		before := template.DeepCopy()
		plan, err := gangs.Plan(t.Context(), harness.Owner(namespace, "job"), podgroup.Gang{Roles: []podgroup.Role{{Name: "pod", Replicas: 1, Template: template}}})
		harness.Must(t, err)
		if got := plan.Group.Spec.MinResources; !equality.Semantic.DeepEqual(got, want) || !equality.Semantic.DeepEqual(template, before) {
			t.Fatalf("pod %d: got %v, want %v, for %v", accepted, got, want, &before.Spec)
		}
	}
	t.Logf("%d pods matched, and the server refused %d more; shapes: %v", accepted, refused, shapes)
	for shape, count := range shapes {
		if count < accepted/50 {
			t.Errorf("only %d accepted pods have %s", count, shape)
		}
	}
	if requests := wire.Requests(); len(requests) > 2 {
		t.Errorf("look-ups went past the cache: %v", requests)
	}
}

func tallyShapes(shapes map[string]int, template *corev1.PodSpec, pod *corev1.Pod) {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	_, hasHugePages := requests["hugepages-2Mi"]
	_, hasGPU := requests["example.com/gpu"]
	first := template.Containers[0].Resources
	for shape, has := range map[string]bool{
		"an init container":   len(template.InitContainers) > 0 && template.InitContainers[0].RestartPolicy == nil,
		"a sidecar":           len(template.InitContainers) > 0 && template.InitContainers[0].RestartPolicy != nil,
		"limits only":         len(first.Limits) > 0 && len(first.Requests) == 0,
		"pod-level resources": template.Resources != nil,
		"huge pages":          hasHugePages,
		"extended resources":  hasGPU,
		"LimitRange defaults": pod.Annotations["kubernetes.io/limit-ranger"] != "",
		"overhead":            len(pod.Spec.Overhead) > 0,
	} {
		if shapes[shape] += 0; has {
			shapes[shape]++
		}
	}
}

type podGenerator struct{ *rand.Rand }

// provide creates RuntimeClasses, and namespaces with each way in which a LimitRange sets a default.
func (podGenerator) provide(t *testing.T) (namespaces, classes []string) {
	for i, overhead := range []corev1.ResourceList{nil, testjob.Amounts("cpu", "250m"), testjob.Amounts("cpu", "1", "memory", "120Mi")} {
		class := &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{GenerateName: fmt.Sprintf("class%d-", i)}, Handler: "handler"}
		if overhead != nil {
			class.Overhead = &nodev1.Overhead{PodFixed: overhead}
		}
		harness.Must(t, local.Client.Create(t.Context(), class))
		classes = append(classes, class.Name)
	}
	for _, items := range [][]corev1.LimitRangeItem{
		nil,
		{{DefaultRequest: testjob.Amounts("memory", "256Mi")}},
		{{Default: testjob.Amounts("cpu", "3", "memory", "5Gi")}},
		{{Max: testjob.Amounts("ephemeral-storage", "100Gi")}, {Min: testjob.Amounts("cpu", "1m")}},
		{{Default: testjob.Amounts("cpu", "4", "example.com/gpu", "1"), DefaultRequest: testjob.Amounts("cpu", "100m")}},
		{{Default: testjob.Amounts("hugepages-2Mi", "4Mi"), DefaultRequest: testjob.Amounts("memory", "10Mi")}},
	} {
		namespace := harness.Namespace(t, local.Client)
		for _, item := range items {
			item.Type = corev1.LimitTypeContainer
			harness.Must(t, local.Client.Create(t.Context(), &corev1.LimitRange{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "range-"},
				Spec:       corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{item}},
			}))
		}
		// The admission plugin has a cache of its own.
		harness.Eventually(t, func() error {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "probe"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "c"}}}}
			err := local.Client.Create(t.Context(), pod, client.DryRunAll)
			return harness.Unless(err == nil && len(pod.Spec.Containers[0].Resources.Requests) >= len(items), "the LimitRanges have not taken effect: %v", err)
		})
		namespaces = append(namespaces, namespace)
	}
	return namespaces, classes
}

func (g podGenerator) podSpec(classes []string) corev1.PodSpec {
	var spec corev1.PodSpec
	for i := range 1 + g.IntN(3) {
		spec.Containers = append(spec.Containers, corev1.Container{Name: fmt.Sprint("main", i), Image: "main", Resources: g.requirements(1, true)})
	}
	for i := range g.IntN(4) {
		container := corev1.Container{Name: fmt.Sprint("init", i), Image: "init", Resources: g.requirements(1, true)}
		if g.IntN(2) == 0 {
			container.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		}
		spec.InitContainers = append(spec.InitContainers, container)
	}
	if g.IntN(2) == 0 {
		spec.Resources = new(g.requirements(20, false))
	}
	if g.IntN(2) == 0 {
		spec.RuntimeClassName = &classes[g.IntN(len(classes))]
	}
	return spec
}

func (g podGenerator) requirements(scale int, container bool) corev1.ResourceRequirements {
	r := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	add := func(name corev1.ResourceName, oneIn int, overcommits bool, units ...string) {
		if g.IntN(oneIn) != 0 {
			return
		}
		request := resource.MustParse(units[g.IntN(len(units))])
		request.Mul(int64(scale * g.IntN(4)))
		limit := request.DeepCopy()
		if overcommits {
			limit.Mul(int64(1 + g.IntN(3)))
		}
		shape := g.IntN(3)
		if shape != 0 {
			r.Requests[name] = request
		}
		if shape != 1 || !overcommits {
			r.Limits[name] = limit
		}
	}
	add(corev1.ResourceCPU, 1+g.IntN(2), true, "1", "250m", "0.0005", "1e-1")
	add(corev1.ResourceMemory, 1+g.IntN(2), true, "1Gi", "500M", "0.1Gi", "129e6")
	add("hugepages-2Mi", 6, false, "2Mi", "16Mi")
	if container {
		add(corev1.ResourceEphemeralStorage, 5, true, "1Gi", "1G")
		add("example.com/gpu", 4, false, "1", "2")
	}
	return r
}

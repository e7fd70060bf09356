package podgroup_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fakeclient "sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

func newManager(t testing.TB, backend podgroup.Backend, options podgroup.Options) *podgroup.Manager {
	t.Helper()
	gangs, err := podgroup.NewManager(backend, options)
	if err != nil {
		t.Fatal(err)
	}
	return gangs
}

func workers(replicas int32) podgroup.Gang {
	return testjob.Gang(testjob.Role("worker", replicas, "cpu", "1"))
}

func TestSizes(t *testing.T) {
	const gpu = "nvidia.com/gpu"
	role, amounts := testjob.Role, testjob.Amounts
	requesting := func(pairs ...string) corev1.Container { return testjob.Template(pairs...).Spec.Containers[0] }
	for _, c := range []struct {
		name   string
		roles  []podgroup.Role
		edit   func(*podgroup.Gang, *corev1.PodSpec)
		shares string
		total  corev1.ResourceList
		// needsRoles is set if the total alone does not hold the roles' minimums.
		needsRoles bool
		succeeded  map[string]podgroup.PodCounts
	}{
		{
			name: "a limit stands in for a missing request", roles: []podgroup.Role{role("a", 2, "cpu", "1")},
			edit: func(_ *podgroup.Gang, p *corev1.PodSpec) {
				p.Containers[0].Resources.Limits = amounts(gpu, "1", "cpu", "3")
			},
			shares: "2: a=2", total: amounts("cpu", "2", gpu, "2"),
		},
		{
			name: "a request of zero beats a limit", roles: []podgroup.Role{role("a", 1, "cpu", "0e999999999", "memory", "1Gi")},
			edit:   func(_ *podgroup.Gang, p *corev1.PodSpec) { p.Containers[0].Resources.Limits = amounts("cpu", "3") },
			shares: "1: a=1", total: amounts("memory", "1Gi"),
		},
		{
			name: "an init container larger than the pod", roles: []podgroup.Role{role("a", 2, "cpu", "1")},
			edit: func(_ *podgroup.Gang, p *corev1.PodSpec) {
				p.InitContainers = []corev1.Container{requesting("cpu", "4")}
			},
			shares: "2: a=2", total: amounts("cpu", "8"),
		},
		{
			name: "a sidecar and overhead add", roles: []podgroup.Role{role("a", 2, "cpu", "2")},
			edit: func(_ *podgroup.Gang, p *corev1.PodSpec) {
				p.InitContainers, p.Overhead = []corev1.Container{requesting("cpu", "500m")}, amounts("cpu", "250m")
				p.InitContainers[0].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
			},
			shares: "2: a=2", total: amounts("cpu", "5500m"),
		},
		{
			name: "a pod-level limit counts only where no container asks", roles: []podgroup.Role{role("a", 1, "cpu", "1")},
			edit: func(_ *podgroup.Gang, p *corev1.PodSpec) {
				p.Resources = &corev1.ResourceRequirements{Limits: amounts("cpu", "4", "memory", "4Gi")}
			},
			shares: "1: a=1", total: amounts("cpu", "1", "memory", "4Gi"),
		},
		{
			name: "a partial minimum takes pods in order", roles: []podgroup.Role{role("launcher", 1, "cpu", "1"), role("worker", 4, "cpu", "8")},
			edit:   func(g *podgroup.Gang, _ *corev1.PodSpec) { g.MinMember = new(int32(3)) },
			shares: "3: launcher=1 worker=2", total: amounts("cpu", "17"),
		},
		{
			name: "but explicit minimums first", roles: []podgroup.Role{role("a", 4, "cpu", "1"), role("b", 4, "cpu", "10")},
			edit: func(g *podgroup.Gang, _ *corev1.PodSpec) {
				g.MinMember, g.Roles[1].MinMember = new(int32(3)), new(int32(2))
			},
			shares: "3: a=1 b=2", total: amounts("cpu", "21"), needsRoles: true,
		},
		{
			name: "a role of no replicas", roles: []podgroup.Role{role("head", 1, "cpu", "1"), role("idle", 0, "cpu", "2", gpu, "1")},
			shares: "1: head=1 idle=0", total: amounts("cpu", "1"),
		},
		{
			name: "a late role's resources count and its pods do not", roles: []podgroup.Role{role("launcher", 1, "cpu", "1"), role("worker", 2, "cpu", "4")},
			edit:   func(g *podgroup.Gang, _ *corev1.PodSpec) { g.Roles[0].Late = true },
			shares: "2: launcher=1 worker=2", total: amounts("cpu", "9"),
		},
		{
			name: "a late role with nothing to come after", roles: []podgroup.Role{role("executor", 5, "cpu", "1"), role("driver", 0, "cpu", "4")},
			edit:   func(g *podgroup.Gang, _ *corev1.PodSpec) { g.Roles[0].Late = true },
			shares: "1: executor=5 driver=0", total: amounts("cpu", "5"),
		},
		{
			name: "an elastic role", roles: []podgroup.Role{role("a", 8, gpu, "1")},
			edit:   func(g *podgroup.Gang, _ *corev1.PodSpec) { g.Roles[0].MinMember = new(int32(2)) },
			shares: "2: a=2", total: amounts(gpu, "2"),
		},
		{
			name: "an optional role", roles: []podgroup.Role{role("head", 1), role("cpu", 10, "cpu", "1"), role("gpu", 4, gpu, "1")},
			edit:   func(g *podgroup.Gang, _ *corev1.PodSpec) { g.Roles[1].MinMember = new(int32(0)) },
			shares: "5: head=1 cpu=0 gpu=4", total: amounts(gpu, "4"), needsRoles: true,
		},
		{
			name: "a minimum of zero counts as one", roles: []podgroup.Role{role("a", 3, "cpu", "2")},
			edit:   func(g *podgroup.Gang, _ *corev1.PodSpec) { g.MinMember = new(int32(0)) },
			shares: "1: a=1", total: amounts("cpu", "2"),
		},
		{
			name: "explicit resources and no template", roles: []podgroup.Role{{Name: "a", Replicas: 3, PodResources: amounts("memory", "11Gi")}},
			shares: "3: a=3", total: amounts("memory", "33Gi"),
		},
		{
			name: "explicit resources win one by one", roles: []podgroup.Role{role("a", 2, "cpu", "1", "memory", "1Gi", gpu, "1")},
			edit: func(g *podgroup.Gang, _ *corev1.PodSpec) {
				g.Roles[0].PodResources = amounts("memory", "2Gi", "cpu", "0")
			},
			shares: "2: a=2", total: amounts("memory", "4Gi", gpu, "2"),
		},
		{
			name: "a given total needs no template", roles: []podgroup.Role{{Name: "a", Replicas: 2}},
			edit:   func(g *podgroup.Gang, _ *corev1.PodSpec) { g.MinResources = amounts("cpu", "7") },
			shares: "2: a=2", total: amounts("cpu", "7"),
		},
		{
			name: "an omitted total", roles: []podgroup.Role{role("a", 2, "cpu", "1")},
			edit:   func(g *podgroup.Gang, _ *corev1.PodSpec) { g.OmitResources = true },
			shares: "2: a=2",
		},
		{
			name: "succeeded pods leave the minimum", roles: []podgroup.Role{role("a", 1, "cpu", "5"), role("b", 3, "cpu", "1")},
			succeeded: map[string]podgroup.PodCounts{"a": {Succeeded: 1}, "b": {Succeeded: 1}},
			shares:    "2: a=0 b=2", total: amounts("cpu", "2"),
		},
		{
			name: "but never take it to zero", roles: []podgroup.Role{role("a", 1, "cpu", "5"), role("b", 3, "cpu", "1")},
			edit:      func(g *podgroup.Gang, _ *corev1.PodSpec) { g.MinMember = new(int32(1)) },
			succeeded: map[string]podgroup.PodCounts{"a": {Succeeded: 1}},
			shares:    "1: a=0 b=1", total: amounts("cpu", "1"),
		},
		{
			name: "a role that is done keeps no share", roles: []podgroup.Role{role("a", 1, "cpu", "5"), role("b", 1, "cpu", "1")},
			edit:      func(g *podgroup.Gang, _ *corev1.PodSpec) { g.Roles[1].Late = true },
			succeeded: map[string]podgroup.PodCounts{"a": {Succeeded: 1}},
			shares:    "1: a=0 b=1", total: amounts("cpu", "1"),
		},
		{
			name: "subgroups are taken whole", roles: []podgroup.Role{role("a", 8, "cpu", "1"), role("b", 2, "cpu", "1")},
			edit: func(g *podgroup.Gang, _ *corev1.PodSpec) {
				g.MinMember, g.Roles[0].Subgroup = new(int32(5)), &podgroup.Subgroup{Size: 4, IndexLabel: "replica"}
			},
			shares: "5: a=4 b=1", total: amounts("cpu", "5"),
		},
		{
			name: "a total beyond 64 bits of thousandths", roles: []podgroup.Role{role("a", 2_000_000_000, "memory", "1.1Gi")},
			shares: "2000000000: a=2000000000", total: amounts("memory", "2362232012800000000"),
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			gang := testjob.Gang(c.roles...)
			template := c.roles[0].Template
			if template == nil {
				template = &corev1.PodTemplateSpec{}
			}
			if c.edit != nil {
				c.edit(&gang, &template.Spec)
			}
			before := fmt.Sprintf("%#v", template)
			state, err := newManager(t, fake.New(fake.Options{}), podgroup.Options{}).Reconcile(t.Context(), testjob.New("job"), gang, podgroup.CountsOf(c.succeeded))
			must(t, errors.Join(err, state.Refusal))
			spec := state.Group.Spec
			shares := fmt.Sprintf("%d:", spec.MinMember)
			for _, role := range spec.Roles {
				shares += fmt.Sprintf(" %s=%d", role.Name, role.MinMember)
			}
			if shares != c.shares || spec.NeedsRoleMinimums != c.needsRoles {
				t.Errorf("got %q and NeedsRoleMinimums %t, want %q and %t", shares, spec.NeedsRoleMinimums, c.shares, c.needsRoles)
			}
			if diff := cmp.Diff(c.total, spec.MinResources); diff != "" {
				t.Errorf("total (-want +got):\n%s", diff)
			}
			if fmt.Sprintf("%#v", template) != before {
				t.Error("the template changed")
			}
		})
	}
}

func TestLookupsAddOverheadAndDefaults(t *testing.T) {
	lookups := fakeclient.NewClientBuilder().WithObjects(
		&nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: "kata"}, Overhead: &nodev1.Overhead{PodFixed: testjob.Amounts("cpu", "250m")}},
		&corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "defaults"}, Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{
			{Type: corev1.LimitTypeContainer, DefaultRequest: testjob.Amounts("memory", "256Mi", "cpu", "100m")},
		}}},
	).Build()
	gangs := newManager(t, fake.New(fake.Options{}), podgroup.Options{Lookups: lookups})
	gang := testjob.Gang(testjob.Role("a", 1))
	pod := &gang.Roles[0].Template.Spec
	pod.Containers[0].Resources.Limits, pod.RuntimeClassName = testjob.Amounts("cpu", "2"), new("kata")
	result, err := testjob.Reconcile(t.Context(), gangs, testjob.New("job"), gang)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(testjob.Amounts("cpu", "2250m", "memory", "256Mi"), result.Group.Spec.MinResources); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}

	pod.RuntimeClassName = new("missing")
	if _, err := testjob.Reconcile(t.Context(), gangs, testjob.New("job"), gang); err == nil || apierrors.IsNotFound(err) || !strings.Contains(err.Error(), "runtimeClassName") {
		t.Errorf("a missing class gave %v", err)
	}
	if _, err := gangs.Validate(t.Context(), testjob.New("job"), gang); err != nil {
		t.Errorf("Validate looked something up: %v", err)
	}
}

func TestMillibytesAreWarnedOf(t *testing.T) {
	gangs := newManager(t, fake.New(fake.Options{}), podgroup.Options{})
	for memory, want := range map[string]string{
		"512m":  "[roles[0].template.spec.containers[0].resources.requests[memory]: this is only 0.512 bytes: the suffix m means thousandths, and mebibytes are Mi]",
		"0.1Gi": "[]",
		"0":     "[]",
	} {
		warnings, err := gangs.Validate(t.Context(), testjob.New("job"), testjob.Gang(testjob.Role("a", 1, "memory", memory)))
		if err != nil || fmt.Sprint(warnings) != want {
			t.Errorf("%s: got %v, %v", memory, warnings, err)
		}
	}
}

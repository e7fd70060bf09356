package podgroup_test

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

func TestInvalidGangNamesItsFieldAndWritesNothing(t *testing.T) {
	const requests = "roles[0].template.spec.containers[0].resources.requests"
	add := func(g *podgroup.Gang, role podgroup.Role) { g.Roles = append(g.Roles, role) }
	for _, c := range []struct {
		want string
		edit func(*podgroup.Gang)
	}{
		{"roles: Required", func(g *podgroup.Gang) { g.Roles = nil }},
		{"roles: Too many: 1001: must have at most 1000", func(g *podgroup.Gang) { g.Roles = make([]podgroup.Role, 1001) }},
		{"roles: Invalid value: 2147483651", func(g *podgroup.Gang) { add(g, testjob.Role("b", math.MaxInt32)) }},
		{"roles: Invalid value: the total of cpu", func(g *podgroup.Gang) { g.Roles[0] = testjob.Role("a", math.MaxInt32, "cpu", "9e15") }},
		{"roles[1].name: Duplicate", func(g *podgroup.Gang) { add(g, testjob.Role("WORKER", 1)) }},
		{"roles[0].name: Required", func(g *podgroup.Gang) { g.Roles[0].Name = "" }},
		{"roles[0].name: Invalid", func(g *podgroup.Gang) { g.Roles[0].Name = `a","b` }},
		{"roles[0].replicas: Invalid", func(g *podgroup.Gang) { g.Roles[0].Replicas = -1 }},
		{"roles[0].minMember: Invalid value: 5", func(g *podgroup.Gang) { g.Roles[0].MinMember = new(int32(5)) }},
		{"roles[0].minMember: Invalid value: -1", func(g *podgroup.Gang) { g.Roles[0].MinMember = new(int32(-1)) }},
		{"roles[0].template: Required", func(g *podgroup.Gang) { g.Roles[0].Template = nil }},
		{"roles[0].template: Forbidden", func(g *podgroup.Gang) {
			g.Roles[0].Template.Annotations = map[string]string{fake.GroupAnnotation: "other"}
		}},
		{requests + "[cpu]: Invalid", func(g *podgroup.Gang) { g.Roles[0].Template = testjob.Template("cpu", "-1") }},
		{requests + "[memory]: Invalid", func(g *podgroup.Gang) { g.Roles[0].Template = testjob.Template("memory", "1e999999999") }},
		{"roles[0].podResources: Invalid", func(g *podgroup.Gang) { g.Roles[0].PodResources = testjob.Amounts("not a name", "1") }},
		{"roles[0].subgroup.size: Invalid", func(g *podgroup.Gang) { g.Roles[0].Subgroup = &podgroup.Subgroup{IndexLabel: "i"} }},
		{"roles[0].subgroup.indexLabel: Required", func(g *podgroup.Gang) { g.Roles[0].Subgroup = &podgroup.Subgroup{Size: 2} }},
		{"roles[0].replicas: Invalid value: 4: must be a multiple", func(g *podgroup.Gang) { g.Roles[0].Subgroup = &podgroup.Subgroup{Size: 3, IndexLabel: "i"} }},
		{"minMember: Invalid value: 5", func(g *podgroup.Gang) { g.MinMember = new(int32(5)) }},
		{"minMember: Invalid value: -1", func(g *podgroup.Gang) { g.MinMember = new(int32(-1)) }},
		{"minMember: Invalid value: 2: must not be below", func(g *podgroup.Gang) { g.MinMember, g.Roles[0].MinMember = new(int32(2)), new(int32(3)) }},
		{"minMember: Invalid value: 5: must not exceed the 4 pods that start together", func(g *podgroup.Gang) {
			add(g, testjob.Role("launcher", 1))
			g.MinMember, g.Roles[1].Late = new(int32(5)), true
		}},
		{"minMember: Invalid value: 3: would split", func(g *podgroup.Gang) {
			g.MinMember, g.Roles[0].Subgroup = new(int32(3)), &podgroup.Subgroup{Size: 2, IndexLabel: "i"}
		}},
		{"minResources: Forbidden", func(g *podgroup.Gang) { g.MinResources, g.OmitResources = corev1.ResourceList{}, true }},
		{"minResources[cpu]: Invalid", func(g *podgroup.Gang) { g.MinResources = testjob.Amounts("cpu", "-1") }},
		{"name: Invalid", func(g *podgroup.Gang) { g.Name = "../other" }},
		{"mode: Unsupported", func(g *podgroup.Gang) { g.Mode = "Sometimes" }},
		{"priorityClassName: Invalid", func(g *podgroup.Gang) { g.PriorityClassName = "High!" }},
		{"disruptionMode: Unsupported", func(g *podgroup.Gang) { g.DisruptionMode = "Some" }},
		{"runID: Invalid", func(g *podgroup.Gang) { g.RunID = "a b" }},
		{"scheduleTimeout: Invalid", func(g *podgroup.Gang) { g.ScheduleTimeout = -time.Second }},
		{"scheduleTimeout: Invalid", func(g *podgroup.Gang) { g.ScheduleTimeout = math.MaxInt64 }},
		{"topology.level: Required", func(g *podgroup.Gang) { g.Topology = &podgroup.Topology{Required: true} }},
		{"labels: Invalid", func(g *podgroup.Gang) { g.Labels = map[string]string{"a": "b,c=d"} }},
		{"labels[gangkit.github.io/x]: Forbidden", func(g *podgroup.Gang) { g.Labels = map[string]string{"gangkit.github.io/x": ""} }},
		{"annotations[gangkit.github.io/owned]: Forbidden", func(g *podgroup.Gang) { g.Annotations = map[string]string{"gangkit.github.io/owned": ""} }},
		{"annotations: Too long: may not be more than 131072 bytes", func(g *podgroup.Gang) { g.Annotations = map[string]string{"a": strings.Repeat("x", 128<<10)} }},
	} {
		t.Run(c.want, func(t *testing.T) {
			backend, gang := fake.New(fake.Options{}), workers(4)
			gangs := newManager(t, backend, podgroup.Options{})
			c.edit(&gang)
			result, refusal := testjob.Reconcile(t.Context(), gangs, testjob.New("job"), gang)
			_, validateErr := gangs.Validate(t.Context(), testjob.New("job"), gang)
			for _, err := range []error{refusal, validateErr} {
				invalid, ok := errors.AsType[*podgroup.InvalidError](err)
				if !ok || !errors.Is(err, podgroup.ErrInvalid) || len(invalid.Fields) != 1 || !strings.HasPrefix(invalid.Fields[0].Error(), c.want) {
					t.Errorf("got %v", err)
				}
			}
			if !result.DelayPodCreation() || result.Status.Reason != podgroup.ReasonInvalid || len(backend.Writes()) > 0 {
				t.Errorf("got %+v and the writes %v", result.Status, backend.Writes())
			}
		})
	}
}

func TestBadOwnerIsAnError(t *testing.T) {
	gangs := newManager(t, fake.New(fake.Options{}), podgroup.Options{})
	unstored, clusterScoped, kindless := testjob.New("job"), testjob.New("job"), testjob.New("job")
	unstored.UID, clusterScoped.Namespace, kindless.Kind = "", "", ""
	for want, owners := range map[string][]client.Object{
		"owner: Required":          {nil, (*corev1.Pod)(nil)},
		"owner.metadata.uid":       {unstored},
		"owner.metadata.namespace": {clusterScoped},
		"owner.kind":               {kindless},
	} {
		for _, owner := range owners {
			if _, err := testjob.Reconcile(t.Context(), gangs, owner, workers(1)); !errors.Is(err, podgroup.ErrInvalid) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	}
	if _, err := gangs.Release(t.Context(), unstored); !errors.Is(err, podgroup.ErrInvalid) {
		t.Errorf("a release with no UID, which would select every group, gave %v", err)
	}
	if _, err := gangs.Validate(t.Context(), unstored, workers(1)); err != nil {
		t.Errorf("a webhook's unstored owner gave %v", err)
	}
}

func TestOwnerWithoutANameIsNotDecorated(t *testing.T) {
	gangs, generated := newManager(t, fake.New(fake.Options{}), podgroup.Options{}), testjob.New("")
	_, planErr := gangs.Plan(t.Context(), generated, workers(1))
	for _, err := range []error{planErr, gangs.Decorate(testjob.Template(), podgroup.MemberOf(generated, "worker"))} {
		if !errors.Is(err, podgroup.ErrInvalid) || !strings.Contains(err.Error(), "name: Required") {
			t.Errorf("got %v", err)
		}
	}
	named := workers(1)
	named.Name = "group"
	_, planErr = gangs.Plan(t.Context(), generated, named)
	_, validateErr := gangs.Validate(t.Context(), generated, workers(1))
	must(t, errors.Join(planErr, validateErr))
}

// Running pods name their groups, so these can never change.
func TestGroupNameGolden(t *testing.T) {
	for owner, want := range map[string]string{
		"mnist":                          "mnist",
		"mnist.v2":                       "mnist.v2",
		strings.Repeat("x", 63):          strings.Repeat("x", 63),
		strings.Repeat("x", 69) + "a":    strings.Repeat("x", 52) + "-f31f98745c",
		strings.Repeat("x", 69) + "b":    strings.Repeat("x", 52) + "-8821965a98",
		strings.Repeat("abc.", 20) + "d": strings.Repeat("abc-", 13) + "821443553a",
		"System:Job":                     "system-job-28056a50fd",
		"":                               "e3b0c44298",
	} {
		if got := podgroup.GroupName(owner); got != want {
			t.Errorf("GroupName(%q) = %q, want %q", owner, got, want)
		}
	}
}

func FuzzGroupName(f *testing.F) {
	for _, seed := range []string{"", "job", "-", "É.\xff", strings.Repeat("a.", 200)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, owner string) {
		name := podgroup.GroupName(owner)
		if problems := append(validation.IsDNS1123Subdomain(name), validation.IsValidLabelValue(name)...); len(problems) > 0 {
			t.Errorf("%q: %v", name, problems)
		}
		if podgroup.GroupName(name) != name || podgroup.GroupName(owner+"x") == name {
			t.Errorf("%q is not stable, or not distinct", name)
		}
	})
}

// FuzzPlan holds on every backend that a gang is refused, or adds up and can be rendered.
func FuzzPlan(f *testing.F) {
	f.Add("Head", "worker", "team", int32(1), int32(4), int32(2), int32(3), int32(0), int32(0), int64(1500), int32(-3), uint8(0))
	f.Add("a", "b", "", int32(0), int32(8), int32(0), int32(4), int32(4), int32(9), int64(1), int32(999999999), uint8(0xff))
	f.Add("a", "b", `"}`, int32(math.MaxInt32), int32(1), int32(-1), int32(0), int32(1), int32(1), int64(math.MaxInt64), int32(-999999999), uint8(7))
	var managers []*podgroup.Manager
	for _, name := range backends.Names() {
		backend, err := backends.New(f.Context(), nil, name, backends.Options{})
		if err != nil {
			f.Fatal(err)
		}
		managers = append(managers, newManager(f, backend, podgroup.Options{}))
	}
	f.Fuzz(func(t *testing.T, first, second, text string, n1, n2, roleMin, total, size, remaining int32, cpu int64, scale int32, set uint8) {
		gang := testjob.Gang(testjob.Role(first, n1), testjob.Role(second, n2, "memory", "1Gi"))
		gang.Roles[0].Template.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"cpu": *resource.NewScaledQuantity(cpu, resource.Scale(scale))}
		gang.Queue = text
		if remaining != 0 {
			gang.Roles[0].Remaining = &remaining
		}
		for bit, edit := range []func(){
			func() { gang.MinMember = &total },
			func() { gang.Roles[1].MinMember = &roleMin },
			func() { gang.Roles[0].Late = true },
			func() { gang.Roles[1].Subgroup = &podgroup.Subgroup{Size: size, IndexLabel: "i"} },
			func() { gang.Topology = &podgroup.Topology{Level: text, Required: size%2 == 0} },
			func() {
				gang.Labels, gang.Annotations = map[string]string{first: text}, map[string]string{second: text}
			},
			func() { gang.Roles[0].Template = nil },
			func() { gang.Name = text },
		} {
			if set&(1<<bit) != 0 {
				edit()
			}
		}
		for _, gangs := range managers {
			plan, err := gangs.Plan(t.Context(), testjob.New("job"), gang)
			if err != nil && !errors.Is(err, podgroup.ErrInvalid) && !errors.Is(err, errors.ErrUnsupported) {
				t.Fatalf("an error of no known kind: %v", err)
			}
			if plan.Group == nil {
				continue
			}
			var shares int32
			for _, role := range plan.Group.Spec.Roles {
				if role.MinMember < 0 || role.MinMember > role.Replicas {
					t.Errorf("got the share %+v", role)
				}
				if !role.Late {
					shares += role.MinMember
				}
			}
			if _, err := plan.Objects(); err != nil || max(shares, 1) != plan.Group.Spec.MinMember {
				t.Errorf("got %v and the spec %+v", err, plan.Group.Spec)
			}
		}
	})
}

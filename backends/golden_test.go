package backends_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/kai"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/volcano"
)

func newManager(t *testing.T, name string) *podgroup.Manager {
	t.Helper()
	backend, err := backends.New(t.Context(), nil, name, backends.Options{Volcano: volcano.Options{QuotaKeys: true}, KAI: kai.Options{Topology: "datacenter"}})
	if err != nil {
		t.Fatal(err)
	}
	gangs, err := podgroup.NewManager(backend, podgroup.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return gangs
}

// Clusters hold what these files show, so a change to one needs a migration. For that
// reason nothing rewrites them.
func TestWrittenKeysGolden(t *testing.T) {
	for _, name := range backends.Names() {
		t.Run(name, func(t *testing.T) {
			gang := podgroup.Gang{
				Roles: []podgroup.Role{
					testjob.Role("Head", 1, "cpu", "1"), testjob.Role("Worker", 8, "cpu", "2", "nvidia.com/gpu", "1"),
					testjob.Role("idle", 0, "cpu", "1"), testjob.Role("launcher", 1, "cpu", "500m"),
				},
				Queue: "team-a", PriorityClassName: "high", ScheduleTimeout: 89500 * time.Millisecond,
				Topology: &podgroup.Topology{Level: "zone", Required: name != "scheduler-plugins" && name != "yunikorn"},
				Labels:   map[string]string{"team": "a"}, Annotations: map[string]string{"example.com/note": "<1>"},
			}
			gang.Roles[1].MinMember, gang.Roles[3].Late = new(int32(4)), true
			gang.Roles[1].Subgroup = &podgroup.Subgroup{Size: 2, IndexLabel: "replica", Topology: &podgroup.Topology{Level: "1"}}
			plan, err := newManager(t, name).Plan(t.Context(), testjob.New("job"), gang)
			if err != nil {
				t.Fatal(err)
			}
			objects, err := plan.Objects()
			marks := map[string]*corev1.PodTemplateSpec{}
			for _, role := range []string{"Head", "Worker", "idle"} {
				marks[role] = &corev1.PodTemplateSpec{}
				err = errors.Join(err, plan.Decorate(marks[role], role))
			}
			got, marshalErr := yaml.Marshal(map[string]any{"objects": objects, "podMarks": marks})
			want, readErr := os.ReadFile(filepath.Join("testdata", name+".yaml"))
			if err := errors.Join(err, marshalErr, readErr); err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(string(want), string(got)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestEachSchedulersOwnRules(t *testing.T) {
	long := strings.Repeat("x", 64)
	for _, c := range []struct {
		backend, want string
		edit          func(*podgroup.Gang)
	}{
		{"volcano", "", func(g *podgroup.Gang) { g.Name = long }},
		{"volcano", "queue: Invalid", func(g *podgroup.Gang) { g.Queue = "Team A" }},
		{"volcano", "roles[1].template: these pods request no resources", func(g *podgroup.Gang) { g.Roles[1].Template = testjob.Template() }},
		{"volcano", "", func(g *podgroup.Gang) {
			g.Roles[1].Template.Annotations = map[string]string{"volcano.sh/task-spec": "Worker"}
		}},
		{"scheduler-plugins", "name: Invalid", func(g *podgroup.Gang) { g.Name = long }},
		{"scheduler-plugins", "", func(g *podgroup.Gang) { g.Roles[1].Template = testjob.Template() }},
		{"native", `roles[1].template.spec.priorityClassName: Invalid value: "low": must be "high"`, func(g *podgroup.Gang) {
			g.Roles[0].Template.Spec.PriorityClassName, g.Roles[1].Template.Spec.PriorityClassName = "high", "low"
		}},
		{"native", `roles[0].template.spec.priorityClassName: Invalid value: "low": must be "high"`, func(g *podgroup.Gang) {
			g.PriorityClassName, g.Roles[0].Template.Spec.PriorityClassName = "high", "low"
		}},
		{"native", `roles[1].template.spec.priorityClassName: Invalid value: "low"`, func(g *podgroup.Gang) {
			g.PriorityClassName, g.Roles[1].Replicas, g.Roles[1].Template.Spec.PriorityClassName = "high", 0, "low"
		}},
		{"native", "roles[1].template.spec.schedulerName: Invalid", func(g *podgroup.Gang) { g.Roles[1].Template.Spec.SchedulerName = "other" }},
		{"native", "", func(g *podgroup.Gang) { g.Roles[1].Template.Spec.SchedulerName = "default-scheduler" }},
		{"kai", "roles[1].name: Invalid", func(g *podgroup.Gang) { g.Roles[1].Name = "gpu_pool" }},
		{"kai", "topology.level: Required", func(g *podgroup.Gang) { g.Topology = &podgroup.Topology{} }},
		{"yunikorn", "", func(g *podgroup.Gang) { g.Queue = "root.Team_A" }},
		{"yunikorn", "queue: Invalid", func(g *podgroup.Gang) { g.Queue = long }},
		{"yunikorn", "roles[1].podResources: Required", func(g *podgroup.Gang) { g.OmitResources, g.Roles[1].Template = true, nil }},
		{"yunikorn", "limited to 262144", func(g *podgroup.Gang) {
			g.Roles[1].Template.Spec.Tolerations = []corev1.Toleration{{Value: strings.Repeat("x", 256<<10)}}
		}},
	} {
		gang := testjob.Gang(testjob.Role("head", 1, "cpu", "1"), testjob.Role("worker", 2, "cpu", "1"))
		c.edit(&gang)
		warnings, err := newManager(t, c.backend).Validate(t.Context(), testjob.New("job"), gang)
		var got string
		if errors.Is(err, podgroup.ErrInvalid) {
			got = err.Error()
		} else if err != nil {
			t.Fatal(err)
		}
		for _, warning := range warnings {
			got += warning.String()
		}
		if !strings.Contains(got, c.want) || (c.want == "") != (got == "") {
			t.Errorf("%s: got %q, want %q", c.backend, got, c.want)
		}
	}
}

func TestBackendWithoutAClusterSaysSo(t *testing.T) {
	_, err := testjob.Reconcile(t.Context(), newManager(t, "volcano"), testjob.New("job"), testjob.Gang(testjob.Role("a", 1, "cpu", "1")))
	if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "without a cluster") {
		t.Errorf("got %v", err)
	}
}

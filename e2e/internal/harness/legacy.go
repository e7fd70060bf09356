package harness

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/volcano"
)

// A Legacy is a running job of one head and two workers as an existing operator left
// it, and the settings with which gangkit takes it over.
type Legacy struct {
	Operator string
	Backend  string
	// Name is the group's name, for an owner named "job".
	Name string
	// Group is the group's labels, annotations and spec, in YAML.
	Group string
	// PlainOwner leaves controller and blockOwnerDeletion unset in the owner reference.
	PlainOwner bool
	// Head and Worker are the roles' names.
	Head, Worker string
	// TaskNames is set if the operator writes Volcano's task name on pods.
	TaskNames bool
	Adjust    func(*podgroup.Gang)
}

// Legacies returns the wire contracts of the operators in docs/migrating.md.
func Legacies() []Legacy {
	const total = `minResources: {cpu: "3"}`
	return []Legacy{
		{
			Operator: "training-operator", Backend: "volcano", Name: "job", Head: "Master", Worker: "Worker", TaskNames: true,
			Group: `{metadata: {annotations: {example.com/tier: gold}}, spec: {minMember: 3, queue: team-a, minResources: {}}}`,
		},
		{
			Operator: "training-operator", Backend: "scheduler-plugins", Name: "job", Head: "Master", Worker: "Worker",
			Group: `{spec: {minMember: 3, ` + total + `}}`,
		},
		{
			Operator: "trainer-v2", Backend: "volcano", Name: "job", Head: "launcher", Worker: "node",
			Group: `{spec: {minMember: 3, queue: team-a, ` + total + `}}`,
		},
		{
			Operator: "trainer-v2", Backend: "scheduler-plugins", Name: "job", Head: "launcher", Worker: "node",
			Group: `{spec: {minMember: 3, scheduleTimeoutSeconds: 60, ` + total + `}}`,
		},
		{
			Operator: "mpi-operator", Backend: "volcano", Name: "job", Head: "Launcher", Worker: "Worker",
			Group: `{spec: {minMember: 3, queue: team-a, ` + total + `}}`,
		},
		{
			Operator: "mpi-operator", Backend: "scheduler-plugins", Name: "job", Head: "Launcher", Worker: "Worker",
			Group: `{spec: {minMember: 3, scheduleTimeoutSeconds: 0, ` + total + `}}`,
		},
		{
			Operator: "spark-operator", Backend: "volcano", Name: "spark-job-pg", Head: "driver", Worker: "executor",
			Group:  `{spec: {minMember: 1, queue: team-a, ` + total + `}}`,
			Adjust: func(g *podgroup.Gang) { g.Roles[1].Late = true },
		},
		{
			Operator: "spark-operator", Backend: "scheduler-plugins", Name: "job-pg", Head: "driver", Worker: "executor",
			Group:  `{spec: {minMember: 1, ` + total + `}}`,
			Adjust: func(g *podgroup.Gang) { g.Roles[1].Late = true },
		},
		{
			Operator: "kuberay", Backend: "volcano", Name: "ray-job-pg", Head: "headgroup", Worker: "small-group", TaskNames: true,
			Group: `{metadata: {annotations: {example.com/tier: gold}}, spec: {minMember: 3, queue: team-a, ` + total + `}}`,
		},
		{
			Operator: "kuberay", Backend: "scheduler-plugins", Name: "job", Head: "headgroup", Worker: "small-group", PlainOwner: true,
			Group: `{spec: {minMember: 3, ` + total + `}}`,
		},
		{
			Operator: "lws", Backend: "volcano", Name: "job-0-5d8f", Head: "leader", Worker: "worker",
			Group: `{metadata: {labels: {leaderworkerset.sigs.k8s.io/name: job, leaderworkerset.sigs.k8s.io/group-index: "0"}},
				spec: {minMember: 3, queue: team-a, ` + total + `}}`,
			Adjust: func(g *podgroup.Gang) {
				g.Labels = map[string]string{"leaderworkerset.sigs.k8s.io/name": "job", "leaderworkerset.sigs.k8s.io/group-index": "0"}
			},
		},
	}
}

// Object returns the group as the operator writes it.
func (l Legacy) Object(t T, owner client.Object) *unstructured.Unstructured {
	t.Helper()
	object := SchedulerOf(l.Backend).Object()
	Must(t, yaml.Unmarshal([]byte(l.Group), &object.Object))
	object.SetNamespace(owner.GetNamespace())
	object.SetName(l.Name)
	reference := metav1.NewControllerRef(owner, owner.GetObjectKind().GroupVersionKind())
	if l.PlainOwner {
		reference.Controller, reference.BlockOwnerDeletion = nil, nil
	}
	object.SetOwnerReferences([]metav1.OwnerReference{*reference})
	return object
}

// Template returns a role's template as the operator marks it. task is the role's
// name in lower case.
func (l Legacy) Template(task string) *corev1.PodTemplateSpec {
	template := Role(task, 1, corev1.ResourceCPU).Template
	if l.Backend == "scheduler-plugins" {
		template.Spec.SchedulerName = "scheduler-plugins-scheduler"
		template.Labels = map[string]string{"scheduling.x-k8s.io/pod-group": l.Name}
		return template
	}
	template.Spec.SchedulerName = "volcano"
	template.Annotations = map[string]string{"scheduling.k8s.io/group-name": l.Name}
	if l.TaskNames {
		template.Annotations["volcano.sh/task-spec"] = task
	}
	return template
}

// Gang returns the job in gangkit's terms.
func (l Legacy) Gang() podgroup.Gang {
	gang := podgroup.Gang{Name: l.Name, Roles: []podgroup.Role{Role(l.Head, 1, corev1.ResourceCPU), Role(l.Worker, 2, corev1.ResourceCPU)}}
	if l.Adjust != nil {
		l.Adjust(&gang)
	}
	return gang
}

// Options are those that keep the operator's pod marks as they are.
func (l Legacy) Options() backends.Options {
	return backends.Options{Volcano: volcano.Options{OmitRoles: !l.TaskNames}}
}

func (l Legacy) String() string { return fmt.Sprintf("%s/%s", l.Operator, l.Backend) }

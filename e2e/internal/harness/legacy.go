package harness

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/kai"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/volcano"
	"github.com/gangkit/gangkit/yunikorn"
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
}

// Legacies returns the wire contracts of the operators in docs/recipes.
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
			Group: `{spec: {minMember: 1, queue: team-a, ` + total + `}}`,
		},
		{
			Operator: "spark-operator", Backend: "scheduler-plugins", Name: "job-pg", Head: "driver", Worker: "executor",
			Group: `{spec: {minMember: 1, ` + total + `}}`,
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

// Gang returns the job in gangkit's terms, with the settings of the operator's row.
func (l Legacy) Gang() podgroup.Gang {
	gang := podgroup.Gang{Name: l.Name, Roles: []podgroup.Role{Role(l.Head, 1, corev1.ResourceCPU), Role(l.Worker, 2, corev1.ResourceCPU)}}
	for i := range gang.Roles {
		if l.managerOptions().SchedulerPolicy == decorate.Override {
			gang.Roles[i].Template.Spec.SchedulerName = "another"
		}
		if l.Operator == "trainer-v2" || l.Operator == "spark-operator" {
			gang.Roles[i].PodResources = testjob.Amounts("cpu", "1")
		}
	}
	switch l.Operator {
	case "training-operator":
		gang.InheritAnnotations, gang.OmitRoleMinimums = true, true
	case "spark-operator":
		gang.Roles[1].Late = true
	case "kuberay":
		gang.Name, gang.OmitRoleMinimums, gang.InheritAnnotations = "", true, true
		gang.Extensions = []podgroup.Extension{yunikorn.Customize(func(a *yunikorn.Application) { a.Soft = true })}
		if l.Backend == volcano.Name { // the job lacks the opt-in label
			gang.Mode = podgroup.ModeSchedulerOnly
		}
	case "lws":
		gang.Labels = map[string]string{"leaderworkerset.sigs.k8s.io/name": "job", "leaderworkerset.sigs.k8s.io/group-index": "0"}
	}
	return gang
}

// Manager returns one with the options of the operator's row. keepMarks can turn off OmitRoles.
func (l Legacy) Manager(t testing.TB, config *rest.Config, owner client.Object, keepMarks bool) *podgroup.Manager {
	t.Helper()
	connection, err := podgroup.Connect(t.Context(), config, owner.GetNamespace())
	Must(t, err)
	flag, options, managerOptions := l.Backend, backends.Options{Volcano: volcano.Options{OmitRoles: keepMarks && !l.TaskNames}}, l.managerOptions()
	switch l.Operator {
	case "mpi-operator":
		managerOptions.OwnerKind = owner.GetObjectKind().GroupVersionKind()
		fallthrough
	case "training-operator":
		if options.KubeflowFlag = true; flag != volcano.Name {
			flag = "scheduler-plugins-scheduler"
		}
	case "kuberay":
		options.YuniKorn.LegacyLabels = true
	}
	gangs, err := backends.NewManager(t.Context(), connection, flag, options, managerOptions)
	Must(t, err)
	return gangs
}

func (l Legacy) managerOptions() podgroup.Options {
	// Only Volcano reserves room for Spark's executors, so elsewhere Strict refuses them.
	options := podgroup.Options{Strict: l.Operator != "spark-operator" || l.Backend == volcano.Name}
	switch l.Operator {
	case "training-operator":
		options.SchedulerPolicy = decorate.KeepAny
	case "mpi-operator":
		options.SchedulerPolicy = decorate.Override
	case "kuberay":
		options.SchedulerPolicy, options.Conventions = decorate.Override, map[string]podgroup.Convention{
			volcano.Name: {NamePrefix: "ray-", NameSuffix: "-pg", Mode: new(podgroup.ModeGang)},
			kai.Name:     {Mode: new(podgroup.ModeSchedulerOnly)},
		}
	}
	return options
}

// EnsureOptions are those of the operator's row.
func (l Legacy) EnsureOptions() []podgroup.EnsureOption {
	return map[string][]podgroup.EnsureOption{
		"mpi-operator":   {podgroup.WithoutDelay()},
		"spark-operator": {podgroup.WithoutDelay()},
		"kuberay":        {podgroup.WithoutDelay(), podgroup.KeepQueueAndPriority()},
		"lws":            {podgroup.WithoutDelay(), podgroup.CreateOnly()},
	}[l.Operator]
}

func (l Legacy) String() string { return fmt.Sprintf("%s/%s", l.Operator, l.Backend) }

package backends_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	clientfake "sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/kai"
	"github.com/gangkit/gangkit/podgroup"
)

// A job runs on a real backend and the fake client.
type job struct {
	*testing.T
	backend        string
	backendOptions backends.Options
	options        podgroup.Options

	client client.WithWatch
	gangs  *podgroup.Manager
	owner  *metav1.PartialObjectMetadata
	gang   podgroup.Gang
	pods   []*corev1.Pod
}

func newJob(t *testing.T, backend string, options podgroup.Options) *job {
	j := &job{
		T: t, backend: backend, backendOptions: backends.Options{KAI: kai.Options{Topology: "dc"}}, options: options,
		client: clientfake.NewClientBuilder().Build(),
		owner:  testjob.New("job"),
		gang:   testjob.Gang(testjob.Role("head", 1, "cpu", "1"), testjob.Role("worker", 2, "cpu", "1")),
	}
	j.restartOperator()
	return j
}

func (j *job) restartOperator() {
	j.Helper()
	var err error
	j.gangs, err = backends.NewManager(j.Context(), fake.NewCluster(j.client), j.backend, j.backendOptions, j.options)
	j.must(err)
}

func (j *job) intercept(server interceptor.Funcs) {
	j.client = interceptor.NewClient(j.client, server)
	j.restartOperator()
}

func (j *job) must(err error) {
	j.Helper()
	if err != nil {
		j.Fatal(err)
	}
}

// set merges YAML into the owner's metadata and into the templates.
func (j *job) set(owner string, templates ...string) {
	j.Helper()
	j.must(yaml.Unmarshal([]byte(owner), &j.owner.ObjectMeta))
	for i, template := range templates {
		j.must(yaml.Unmarshal([]byte(template), j.gang.Roles[i].Template))
	}
}

// unset undoes set.
func (j *job) unset() {
	j.owner = testjob.New("job")
	for i := range j.gang.Roles {
		j.gang.Roles[i].Template = testjob.Template("cpu", "1")
	}
}

func (j *job) reconcile(options ...podgroup.EnsureOption) podgroup.Result {
	j.Helper()
	state, err := j.gangs.Reconcile(j.Context(), j.owner, j.gang, podgroup.PodsOf(j.pods, "role"), append(options, podgroup.WithoutDelay())...)
	j.must(err)
	return state
}

// start adds a bound pod for each of the gang's.
func (j *job) start() {
	j.Helper()
	state := j.reconcile()
	for _, role := range j.gang.Roles {
		for i := range role.Replicas {
			pod, err := state.NewSubgroupPod(role.Name, indexOf(role, i))
			j.must(err)
			pod.Spec.NodeName = "node"
			j.pods = append(j.pods, pod)
		}
	}
}

func indexOf(role podgroup.Role, pod int32) string {
	if role.Subgroup == nil {
		return ""
	}
	return role.SubgroupIndexes[pod/role.Subgroup.Size]
}

// pairs is a role of replicas of two pods.
func pairs(needed int32, indexes ...string) podgroup.Role {
	role := testjob.Role("worker", 2*int32(len(indexes)), "cpu", "1")
	role.MinMember = new(2 * needed)
	role.Subgroup = &podgroup.Subgroup{Size: 2, IndexLabel: "replica"}
	role.SubgroupIndexes = indexes
	return role
}

// native returns the stored object, or nil.
func (j *job) native() *unstructured.Unstructured {
	j.Helper()
	state, err := j.gangs.Observe(j.Context(), client.ObjectKeyFromObject(j.owner))
	j.must(err)
	if state.Group == nil {
		return nil
	}
	return state.Group.Native
}

// stored returns the group as one line of YAML, without gangkit's record.
func (j *job) stored() string {
	j.Helper()
	group := j.native()
	if group == nil {
		return ""
	}
	unstructured.RemoveNestedField(group.Object, "metadata", "annotations", "gangkit.github.io/owned")
	return oneLine(group)
}

func oneLine(object client.Object) string {
	text, _ := yaml.Marshal(object)
	return strings.Join(strings.Fields(string(text)), " ")
}

func warningsOf(state podgroup.Result) string {
	var lines []string
	for _, warning := range state.Warnings {
		lines = append(lines, string(warning.Reason)+" "+warning.Field)
	}
	return strings.Join(lines, "; ")
}

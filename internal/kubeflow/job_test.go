package kubeflow_test

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/internal/cli/manifest"
	"github.com/gangkit/gangkit/internal/kubeflow"
	"github.com/gangkit/gangkit/podgroup"
)

// parse expands POD to a template, and wraps a spec in a job.
func parse(t *testing.T, kind, spec string) *unstructured.Unstructured {
	t.Helper()
	version, kind, _ := strings.Cut(kind, "/")
	spec = strings.ReplaceAll(spec, "POD", "template: {spec: {containers: [{name: c}]}}")
	for object, err := range manifest.Objects(strings.NewReader("apiVersion: kubeflow.org/"+version+"\nkind: "+kind+
		"\nmetadata: {name: job, annotations: {scheduling.volcano.sh/queue-name: annotated}}\nspec: "+spec), kubeflow.IsJob) {
		if err != nil {
			t.Fatal(err)
		}
		return object
	}
	t.Fatal("no job")
	return nil
}

func TestKubeflowSemantics(t *testing.T) {
	for _, c := range []struct{ kind, spec, want string }{
		{"v1/TFJob", "{tfReplicaSpecs: {Evaluator: {POD}, worker: {replicas: 2, POD}, PS: {POD}, Chief: {POD}}}", "Chief=1 PS=1 worker=2 Evaluator=1"},
		{"v1/MPIJob", "{mpiReplicaSpecs: {Worker: {POD}, Launcher: {POD}}}", "Launcher=1 Worker=0"},
		{"v2beta1/MPIJob", "{launcherCreationPolicy: WaitForWorkersReady, mpiReplicaSpecs: {Launcher: {POD}}}", "Launcher=1(late) queue=annotated"},
		{
			"v2beta1/MPIJob", "{runPolicy: {schedulingPolicy: {queue: q}}, mpiReplicaSpecs: {Worker: {template: {spec: {priorityClassName: w, containers: [{}]}}}}}",
			"Worker=0 queue=q priority=w",
		},
		{"v1/PyTorchJob", "{elasticPolicy: {minReplicas: 2}, pytorchReplicaSpecs: {Master: {POD}, Worker: {replicas: 4, POD}}}", "Master=1 Worker=4(min 2)"},
		{"v1/PaddleJob", "{elasticPolicy: {maxReplicas: 3}, paddleReplicaSpecs: {Worker: {replicas: 4, POD}}}", "Worker=4(min 3)"},
		{"v1/PaddleJob", "{elasticPolicy: {maxReplicas: 9}, paddleReplicaSpecs: {Worker: {replicas: 4, POD}}}", "Worker=4(min 4)"},
		{
			"v1/XGBoostJob", "{runPolicy: {suspend: true, schedulingPolicy: {minAvailable: 1, priorityClass: p, scheduleTimeoutSeconds: 9, minResources: {cpu: 2}}}, xgbReplicaSpecs: {Master: {POD}}}",
			"Master=1 priority=p minimum=1 timeout=9s cpu=2 suspended=true",
		},
		{
			"v1/PyTorchJob", "{nprocPerNode: auto, elasticpolicy: {}, runPolicy: {backoffLimit: 1, schedulingpolicy: {queue: q}}, pytorchReplicaSpecs: {Worker: {POD}}}",
			"Worker=1 unknown=spec.elasticpolicy,spec.runPolicy.schedulingpolicy",
		},
		{"v1/JAXJob", "{runPolicy: {managedBy: kueue.x-k8s.io/multikueue}, jaxReplicaSpecs: {Worker: {replica: 2, POD}}}", "Worker=1 elsewhere=true unknown=spec.jaxReplicaSpecs.Worker.replica"},
	} {
		job, err := kubeflow.Read(parse(t, c.kind, c.spec))
		if err != nil {
			t.Fatal(err)
		}
		var words []string
		for _, role := range job.Gang.Roles {
			word := fmt.Sprintf("%s=%d", role.Name, role.Replicas)
			if role.Late {
				word += "(late)"
			} else if role.MinMember != nil {
				word += fmt.Sprintf("(min %d)", *role.MinMember)
			}
			words = append(words, word)
		}
		for word := range strings.FieldsSeq(fmt.Sprintf("queue=%s priority=%s minimum=%d timeout=%s cpu=%s suspended=%t elsewhere=%t unknown=%s",
			job.Gang.Queue, job.Gang.PriorityClassName, ptr.Deref(job.Gang.MinMember, 0), job.Gang.ScheduleTimeout,
			job.Gang.MinResources.Cpu(), job.Suspended, job.ManagedElsewhere, strings.Join(job.UnknownFields, ","))) {
			if _, value, _ := strings.Cut(word, "="); value != "" && value != "0" && value != "0s" && value != "false" {
				words = append(words, word)
			}
		}
		if got := strings.Join(words, " "); got != c.want {
			t.Errorf("%s %s:\n got %s\nwant %s", c.kind, c.spec, got, c.want)
		}
	}
}

func TestTemplatesHaveThePodsLabels(t *testing.T) {
	job, err := kubeflow.Read(parse(t, "v1/JAXJob", "{jaxReplicaSpecs: {Worker: {POD}}}"))
	if err != nil {
		t.Fatal(err)
	}
	if labels := job.Gang.Roles[0].Template.Labels; labels[kubeflow.JobLabel] != "job" || labels[kubeflow.RoleLabel] != "worker" {
		t.Errorf("got %v", labels)
	}
}

func plan(t *testing.T, object *unstructured.Unstructured) error {
	job, err := kubeflow.Read(object)
	if err != nil {
		return err
	}
	gangs, err := podgroup.NewManager(fake.New(fake.Options{}), podgroup.Options{})
	if err != nil {
		t.Fatal(err)
	}
	_, err = gangs.Plan(t.Context(), object, job.Gang)
	return job.Locate(err)
}

func TestBadJobNamesItsOwnField(t *testing.T) {
	const worker, policy = "spec.pytorchReplicaSpecs.Worker.", "spec.runPolicy.schedulingPolicy."
	withWorker := func(worker string) string { return "{pytorchReplicaSpecs: {Master: {POD}, Worker: " + worker + "}}" }
	withContainer := func(container string) string {
		return withWorker("{template: {spec: {containers: [{name: a}, " + container + "]}}}")
	}
	withSpec := func(more string) string { return "{" + more + ", pytorchReplicaSpecs: {Worker: {POD}}}" }
	for spec, want := range map[string]string{
		"[]":                                  "spec: got array",
		"{tfReplicaSpecs: {Worker: {POD}}}":   "spec.pytorchReplicaSpecs: Required",
		"{pytorchReplicaSpecs: {a_b: {POD}}}": `spec.pytorchReplicaSpecs: Invalid value: "a_b"`,
		"{pytorchReplicaSpecs: {Worker: {POD}, worker: {POD}}}": "spec.pytorchReplicaSpecs.worker: Duplicate",
		withWorker("null"):                                              worker + "template.spec.containers: Required",
		withWorker(`{replicas: "2", POD}`):                              worker + "replicas: got string, want int32",
		withWorker("{replicas: 4294967297, POD}"):                       worker + "replicas: got number 4294967297, want int32",
		withWorker("{replicas: -1, POD}"):                               worker + "replicas: Invalid",
		withContainer("{env: [{name: A}, {name: B, value: 1}]}"):        worker + "template.spec.containers[1].env[1].value: got number, want string",
		withContainer("{resources: {limits: {memory: 4GB}}}"):           worker + "template.spec.containers[1].resources.limits.memory: quantities must match",
		withContainer(`{resources: {limits: {cpu: "1e-999999999"}}}`):   worker + "template.spec.containers[1].resources.limits.cpu: a quantity is limited",
		withContainer("{resources: {limits: {cpu: -1}}}"):               worker + "template.spec.containers[1].resources.limits[cpu]: Invalid",
		withSpec("elasticPolicy: {minReplicas: 2}"):                     "spec.elasticPolicy.minReplicas: Invalid",
		withSpec("runPolicy: {suspend: maybe}"):                         "spec.runPolicy.suspend: got string, want bool",
		withSpec("runPolicy: {schedulingPolicy: {minAvailable: 2}}"):    policy + "minAvailable: Invalid",
		withSpec("runPolicy: {schedulingPolicy: {queue: 7}}"):           policy + "queue: got number, want string",
		withSpec("runPolicy: {schedulingPolicy: {priorityClass: A B}}"): policy + "priorityClass: Invalid",
	} {
		if err := plan(t, parse(t, "v1/PyTorchJob", spec)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s:\n got %v\nwant %s", spec, err, want)
		}
	}
	if err := plan(t, parse(t, "v1/PyTorchJob", withContainer(`{args: ["1234e56789"]}`))); err != nil {
		t.Errorf("text that looks like a quantity gave %v", err)
	}
	if err := plan(t, parse(t, "v2beta1/PyTorchJob", withWorker("{POD}"))); err == nil || !strings.HasPrefix(err.Error(), "apiVersion") {
		t.Errorf("an unknown version gave %v", err)
	}
}

func FuzzRead(f *testing.F) {
	for _, name := range []string{"pytorch.yaml", "mpi-late-launcher.yaml"} {
		content, err := os.ReadFile("../../examples/jobs/" + name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(content)
	}
	f.Add([]byte(`{"kind":"List","items":[{"apiVersion":"kubeflow.org/v1","kind":"TFJob","spec":{"runPolicy":null,"tfReplicaSpecs":{"PS":[]}}}]}`))
	f.Add([]byte("? \n: a"))
	f.Fuzz(func(t *testing.T, content []byte) {
		for object, err := range manifest.Objects(bytes.NewReader(content), kubeflow.IsJob) {
			if err == nil {
				err = plan(t, object)
			}
			if err != nil && (err.Error() == "" || strings.HasSuffix(err.Error(), ": <nil>")) {
				t.Errorf("an error without a cause: %q", err)
			}
		}
	})
}

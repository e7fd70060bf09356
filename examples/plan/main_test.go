package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/gangkit/gangkit/backends"
)

func planWith(t *testing.T, input string, args ...string) (stdout, stderr string, status int) {
	var out, errs strings.Builder
	status = run(t.Context(), args, strings.NewReader(input), &out, &errs)
	return out.String(), errs.String(), status
}

func sample(t *testing.T) string {
	content, err := os.ReadFile("../jobs/pytorch.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestGroupThenOnePodForEachRole(t *testing.T) {
	for _, backend := range backends.Names() {
		stdout, stderr, status := planWith(t, "", "-backend", backend, "-o", "json", "../jobs/pytorch.yaml")
		var list unstructured.UnstructuredList
		if err := json.Unmarshal([]byte(stdout), &list); err != nil || status != 0 || stderr != "" {
			t.Fatalf("%s: got %v, status %d and %q", backend, err, status, stderr)
		}
		got := list.GetAPIVersion() + " " + list.GetKind()
		for _, item := range list.Items {
			got += " " + item.GetKind() + "/" + item.GetName()
		}
		want := "v1 List PodGroup/train Pod/train-master-0 Pod/train-worker-0"
		if backend == "yunikorn" {
			want = strings.Replace(want, " PodGroup/train", "", 1)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", backend, got, want)
		}
	}
}

func TestManifestsAsPeopleSaveThem(t *testing.T) {
	clean := sample(t)
	asJSON, err := yaml.YAMLToJSON([]byte(clean))
	if err != nil {
		t.Fatal(err)
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	const other = "apiVersion: v1\nkind: ConfigMap\n"
	want, _, _ := planWith(t, clean, "-backend", "volcano", "-")
	if !strings.Contains(want, "minMember: 3\n  minResources:\n    cpu: 4500m\n    memory: 9Gi\n    nvidia.com/gpu: \"2\"\n") {
		t.Fatalf("got:\n%s", want)
	}
	for name, input := range map[string]string{
		"several documents":  "# nothing\n---\n" + other + "--- # the job\n" + clean + "...\n---\njust text\n---\n",
		"CRLF and a BOM":     "\ufeff" + strings.ReplaceAll("---\n"+clean+"---\n"+other, "\n", "\r\n"),
		"UTF-16":             utf16,
		"JSON with a BOM":    "\ufeff" + string(asJSON),
		"a stream of JSON":   `{"kind":"Secret"}` + "\n" + string(asJSON),
		"a List":             `{"apiVersion":"v1","kind":"List","items":[{"kind":"Pod"},` + string(asJSON) + "]}",
		"kubectl get output": strings.Replace(clean, "  name: train\n", "  name: train\n  namespace: default\n  resourceVersion: \"7\"\n  creationTimestamp: \"2026-01-01T00:00:00Z\"\n", 1) + "status: {conditions: []}\n",
		"anchors": strings.NewReplacer("Master:\n", "Master: &master\n", "replicas: 2\n      restartPolicy: OnFailure\n", "<<: *master\n      replicas: 2\n").
			Replace(clean),
	} {
		if got, stderr, status := planWith(t, input, "-backend", "volcano", "-"); got != want || stderr != "" || status != 0 {
			t.Errorf("%s: got status %d, %q and:\n%s", name, status, stderr, got)
		}
	}
}

func TestBadInputIsNamedAndTheGoodJobIsPrinted(t *testing.T) {
	clean := sample(t)
	for want, bad := range map[string]string{
		`standard input: PyTorchJob "train": spec.pytorchReplicaSpecs.Worker.replicas: got string`: strings.Replace(clean, "replicas: 2", "replicas: two", 1),
		"metadata.name: Required":                      strings.Replace(clean, "name: train", "labels: {}", 1),
		`kind: Unsupported value: "PytorchJob"`:        strings.Replace(clean, "PyTorchJob", "PytorchJob", 1),
		"metadata.name: got number":                    strings.Replace(clean, "name: train", "name: 7", 1),
		"document 1: error converting YAML to JSON":    "a:\n\tb: c\n",
		"nested deeper than the limit of 100 levels":   "a: " + strings.Repeat("[", 101) + strings.Repeat("]", 101) + "\n",
		"document 1: a mapping has a key that is null": "a: {~: b}\n",
		"document 1: nested deeper":                    "a: " + strings.Repeat("[", 50000) + "\n",
	} {
		stdout, stderr, status := planWith(t, bad+"---\n"+clean, "-backend", "volcano", "-")
		if status != 1 || !strings.Contains(stderr, want) || strings.Count(stdout, "kind: PodGroup") != 1 {
			t.Errorf("%s: got status %d, %.300q and %d groups", want, status, stderr, strings.Count(stdout, "kind: PodGroup"))
		}
	}
}

func TestMessagesAndExitStatus(t *testing.T) {
	clean := sample(t)
	aliased := "x: &a " + strings.Repeat("a", 1e6) + "\ny: [" + strings.Repeat("*a,", 3000) + "]\n"
	withPolicy := func(policy string) string { return clean + "  runPolicy: " + policy + "\n" }
	for _, c := range []struct {
		args, input, stderr string
		status              int
	}{
		{"-backend native -", withPolicy("{schedulingPolicy: {queue: a}}"), "spec.runPolicy.schedulingPolicy.queue: the native backend does not support Queue", 0},
		{"-backend native -", withPolicy("{suspend: true}"), "suspended", 0},
		{"-backend native -", "kind: Pod", "holds no job", 0},
		{"-backend native -", strings.Repeat(" ", 16<<20+1), "larger than the limit of 16 MiB", 1},
		{"-backend native -", aliased, "aliases expand the file by more than the limit of 16 MiB", 1},
		{"-backend native -", "{}\n" + aliased, "aliases expand", 1},
		{"-backend native -", clean + `  "\e[2J\nerror: no": 1` + "\n", `"spec.\x1b[2J\nerror: no: unknown field"`, 0},
		{"-backend native -", strings.Replace(clean, "Master:", "Worker:", 1), `the key "Worker" is given again`, 0},
		{"-backend native missing.yaml", "", "missing.yaml", 1},
		{"-backend native .", "", "is a directory", 1},
		{"-backend other -", clean, "unknown backend", 2},
		{"-backend native -o xml -", clean, "usage", 2},
		{"-", clean, "usage", 2},
	} {
		if _, stderr, status := planWith(t, c.input, strings.Fields(c.args)...); status != c.status || !strings.Contains(stderr, c.stderr) {
			t.Errorf("%s: got status %d and %q, want %d and %q", c.args, status, stderr, c.status, c.stderr)
		}
	}
}

func TestOneWorkerBeingEnoughIsPointedOut(t *testing.T) {
	const job = `{apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {name: a}, spec: {%s,
		pytorchReplicaSpecs: {Worker: {replicas: 4, template: {spec: {containers: [{name: a, image: a}]}}}}}}`
	for settings, warned := range map[string]bool{
		"elasticPolicy: {minReplicas: 1}": true,
		"elasticPolicy: {minReplicas: 2}": false,
		"elasticPolicy: {minReplicas: 1}, runPolicy: {schedulingPolicy: {minAvailable: 4}}": false,
	} {
		_, stderr, status := planWith(t, strings.ReplaceAll(fmt.Sprintf(job, settings), "\t", " "), "-backend", "native", "-")
		if status != 0 || strings.Contains(stderr, "1 worker is enough") != warned || strings.Contains(stderr, "minAvailable to 4") != warned {
			t.Errorf("%s: got status %d and %q", settings, status, stderr)
		}
	}
}

func TestEachGroupOfAWorkloadHasItsPods(t *testing.T) {
	stdout, stderr, status := planWith(t, "", "-backend", "volcano", "-o", "json", "../jobs/leaderworkerset.yaml")
	var list unstructured.UnstructuredList
	if err := json.Unmarshal([]byte(stdout), &list); err != nil || status != 0 || stderr != "" {
		t.Fatalf("got %v, status %d and %q", err, status, stderr)
	}
	var kinds, group string
	for _, item := range list.Items {
		if kinds += item.GetKind() + " "; item.GetKind() == "PodGroup" {
			group = item.GetName()
		} else if named := item.GetAnnotations()["scheduling.k8s.io/group-name"]; named != group {
			t.Errorf("%s names %s, want %s", item.GetName(), named, group)
		}
	}
	if kinds != "PodGroup Pod Pod PodGroup Pod Pod " {
		t.Errorf("got %s", kinds)
	}
}

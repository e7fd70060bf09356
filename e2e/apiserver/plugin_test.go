package apiserver_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/cli/inspect"
	"github.com/gangkit/gangkit/internal/cli/plugin"
	"github.com/gangkit/gangkit/internal/testing/testjob"
)

// A foreignGang is a group and pods that gangkit did not write, below a Deployment and its ReplicaSet.
type foreignGang struct {
	t         *testing.T
	namespace string
	group     *unstructured.Unstructured
}

const refusal = "0/1 nodes are available: 1 Insufficient cpu."

func newForeignGang(t *testing.T, message string) *foreignGang {
	t.Helper()
	g := &foreignGang{t: t, namespace: harness.Namespace(t, local.Client)}
	const spec = "spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: main, image: main}]}}}"
	top := g.apply("apps/v1", "Deployment", "serve", nil, "}, "+spec)
	middle := g.apply("apps/v1", "ReplicaSet", "serve-1", top, "}, "+spec)
	g.group = g.apply("scheduling.x-k8s.io/v1alpha1", "PodGroup", "by-hand", middle, "}, spec: {minMember: 2}")
	for _, name := range []string{"serve-1-0", "serve-1-1"} {
		pod := g.apply("v1", "Pod", name, middle, fmt.Sprintf(`labels: {scheduling.x-k8s.io/pod-group: by-hand}},
			spec: {nodeSelector: {test: %s}, containers: [{name: main, image: main, resources: {requests: {cpu: 3}}}]}`, g.namespace))
		patch, err := json.Marshal(corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: message},
		}}})
		harness.Must(t, err)
		harness.Must(t, local.Client.Status().Patch(t.Context(), pod, client.RawPatch("application/merge-patch+json", patch)))
	}
	harness.Must(t, local.AddNode(t.Context(), g.namespace, map[string]string{"test": g.namespace}, testjob.Amounts("cpu", "8")))
	harness.Must(t, local.AddNode(t.Context(), g.namespace+"-unselected", nil, testjob.Amounts("cpu", "8")))
	elsewhere := &corev1.Pod{Spec: testjob.Template("cpu", "4").Spec}
	elsewhere.Namespace, elsewhere.Name, elsewhere.Spec.NodeName = harness.Namespace(t, local.Client), "other", g.namespace
	harness.Must(t, local.Client.Create(t.Context(), elsewhere))
	return g
}

// apply takes the rest of the manifest, from within its metadata.
func (g *foreignGang) apply(apiVersion, kind, name string, owner *unstructured.Unstructured, rest string) *unstructured.Unstructured {
	g.t.Helper()
	if owner != nil {
		rest = fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s, controller: true}], %s", owner.GetAPIVersion(), owner.GetKind(), owner.GetName(), owner.GetUID(), rest)
	}
	object, err := local.Apply(g.t.Context(), fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s, %s}", apiVersion, kind, g.namespace, name, rest))
	harness.Must(g.t, err)
	return object
}

const foreignCause = "Only 1 of 2 serve pods fits: each needs 3 cpu, and the nodes have 4 free."

func TestPluginExplainsAGroupThatOthersWrote(t *testing.T) {
	t.Parallel()
	g := newForeignGang(t, refusal)
	reader := harness.User(t, local, []rbacv1.PolicyRule{{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"get", "list", "watch"}}})
	kubectl := harness.PluginFor(t, reader, g.namespace)
	for _, target := range []string{"pg/by-hand", "podgroups.scheduling.x-k8s.io/by-hand", "po serve-1-0", "rs/serve-1", "deploy/serve", "Deployment.v1.apps/serve"} {
		harness.Must(t, kubectl.Run("why "+target, "").Want(plugin.ExitOK, foreignCause, "does not fit now", "serve 2 1 cpu 3 6 4 4", refusal))
	}
	const row = "by-hand ReplicaSet/serve-1 scheduler-plugins <none> 0 2 Unschedulable"
	harness.Must(t, kubectl.Run("list", "").Want(plugin.ExitOK, "NAME OWNER BACKEND QUEUE BOUND MIN REASON AGE "+row))
	harness.Must(t, kubectl.Run("list -A", "").Want(plugin.ExitOK, "NAMESPACE NAME", g.namespace+" "+row))
	harness.Must(t, kubectl.Run("list -n kube-public", "").Want(plugin.ExitOK, "No gangs found in kube-public namespace."))
	harness.Must(t, kubectl.Run("list -o yaml", "").Want(plugin.ExitOK, "message: 'Waiting for room for the gang: 1 node with too little cpu.'"))

	var why struct{ Items []inspect.Diagnosis }
	harness.Must(t, json.Unmarshal([]byte(kubectl.Run("why deploy/serve -o json", "").Out), &why))
	if len(why.Items) != 1 || why.Items[0].Cause != foreignCause || why.Items[0].Fit.Roles[0].Fit != 1 {
		t.Errorf("got %+v", why)
	}
}

func TestPluginSaysWhatItCouldNotRead(t *testing.T) {
	t.Parallel()
	g := newForeignGang(t, refusal)
	read := func(group string, resources ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: []string{"get", "list", "watch"}}
	}
	tenant := func(clusterWide []rbacv1.PolicyRule, own ...rbacv1.PolicyRule) harness.Plugin {
		return harness.PluginFor(t, harness.Tenant(t, local, g.namespace, own, clusterWide), g.namespace)
	}
	groups, pods := read("scheduling.x-k8s.io", "podgroups"), read("", "pods")

	harness.Must(t, tenant(nil, groups, pods).Run("why pg/by-hand", "").Want(plugin.ExitUnseen,
		"Waiting for room for the gang: 1 node with too little cpu.", "could not read nodes", "could not read resource quotas", "could not read the pod groups of volcano"))
	harness.Must(t, tenant([]rbacv1.PolicyRule{read("", "nodes")}, groups, pods).Run("why pg/by-hand", "").Want(plugin.ExitOK,
		"serve 2 2 cpu 3 6 8 8", "could not read other namespaces' pods", "less may be free than is shown"))
	harness.Must(t, tenant(nil, pods).Run("why po/serve-1-0", "").Want(plugin.ExitError, "without the RBAC permission to list pod groups"))
	g.apply("scheduling.volcano.sh/v1beta1", "PodGroup", "held", nil, "}, spec: {minMember: 1}, status: {phase: Pending, conditions: [{type: Unschedulable, status: 'True'}]}")
	harness.Must(t, tenant(nil, read("scheduling.volcano.sh", "podgroups"), pods).Run("why pg/held", "").Want(plugin.ExitUnseen, "could not read events"))
	harness.Must(t, tenant(nil, pods).Run("list", "").Want(plugin.ExitUnseen, "could not read the pod groups"))
	onlyGroups := tenant(nil, groups)
	harness.Must(t, onlyGroups.Run("list", "").Want(plugin.ExitOK, "scheduler-plugins <none> ? 2", "could not read the gangs' pods"))
	harness.Must(t, onlyGroups.Run("fit -f - --backend scheduler-plugins", harness.JobManifest(g.namespace, "new", "{cpu: 1}", "{}")).Want(plugin.ExitUnseen, "may fit", "could not read nodes"))
}

func TestPluginDoesNotCallAGroupWithNoMinimumScheduled(t *testing.T) {
	t.Parallel()
	g := &foreignGang{t: t, namespace: harness.Namespace(t, local.Client)}
	g.apply("scheduling.run.ai/v2alpha2", "PodGroup", g.namespace, nil, "}, spec: {queue: a}")
	harness.Must(t, harness.PluginFor(t, local.Config, g.namespace).Run("list", "").Want(plugin.ExitOK, "kai a 0 0 Admitted"))
}

func TestPluginGivesWhatOnlyTheJobsConditionTells(t *testing.T) {
	t.Parallel()
	g := &foreignGang{t: t, namespace: harness.Namespace(t, local.Client)}
	kubectl := harness.PluginFor(t, local.Config, g.namespace)
	for reason, phase := range map[string]corev1.PodPhase{"Finished": corev1.PodSucceeded, "Invalid": corev1.PodRunning} {
		name := strings.ToLower(reason)
		job := g.apply("batch/v1", "Job", name, nil, "}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: main}]}}}")
		pod := g.apply("v1", "Pod", name, job, "labels: {scheduling.x-k8s.io/pod-group: "+name+"}}, spec: {nodeName: absent, containers: [{name: main, image: main}]}")
		for object, status := range map[*unstructured.Unstructured]string{
			job: `{"conditions":[{"type":"GangScheduled","status":"False","reason":"` + reason + `","message":"as the operator says"}]}`,
			pod: `{"phase":"` + string(phase) + `"}`,
		} {
			harness.Must(t, local.Client.Status().Patch(t.Context(), object, client.RawPatch("application/merge-patch+json", []byte(`{"status":`+status+`}`))))
		}
		if phase == corev1.PodRunning {
			g.apply("scheduling.x-k8s.io/v1alpha1", "PodGroup", name, job, "}, spec: {minMember: 1}")
		}
		got := kubectl.Run("why job/"+name, "")
		if harness.Must(t, got.Want(plugin.ExitOK, "as the operator says", "Reason: "+reason)); strings.Contains(got.Out, "GroupNotFound") {
			t.Errorf("%s: got %s", reason, got.Out)
		}
	}
}

func TestPluginGivesOneLineForAnError(t *testing.T) {
	t.Parallel()
	g := newForeignGang(t, refusal)
	g.apply("v1", "ConfigMap", "plain", nil, "}")
	closed := httptest.NewServer(http.NotFoundHandler())
	closed.Close()
	kubectl := harness.PluginFor(t, local.Config, g.namespace)
	for _, c := range []struct {
		kubectl              harness.Plugin
		command, stdin, want string
	}{
		{kubectl, "why job/absent", "", `jobs.batch "absent" not found in namespace`},
		{kubectl, "why pg/absent", "", `pod group "absent" not found`},
		{kubectl, "why unicorn/a", "", `no resource type "unicorn"`},
		{kubectl, "why cm/plain", "", `ConfigMap "plain" has no gang`},
		{kubectl, "list --context absent", "", `context "absent" does not exist`},
		{kubectl, "fit --backend kai -f absent.yaml", "", "absent.yaml"},
		{kubectl, "fit --backend kai -f -", "kind: [", "standard input"},
		{kubectl, "fit -f -", "", "--backend"},
		{harness.PluginFor(t, &rest.Config{Host: closed.URL}, ""), "list", "", "cannot reach the server at " + closed.URL},
	} {
		got := c.kubectl.Run(c.command, c.stdin)
		if err := got.Want(plugin.ExitError, c.want); err != nil || got.Out != "" || strings.Count(got.Err, "\n") != 1 {
			t.Errorf("%s: got %+v, want one line with %q", c.command, got, c.want)
		}
	}
}

func TestPluginKeepsEscapeCodesFromTheTerminal(t *testing.T) {
	t.Parallel()
	kubectl := harness.PluginFor(t, local.Config, newForeignGang(t, "\x1b[2Jcleared\u009b31m\rforged").namespace)
	for _, command := range []string{"why pg/by-hand", "why pg/by-hand -o json", "list -o yaml"} {
		if got := kubectl.Run(command, ""); strings.ContainsAny(got.Out+got.Err, "\x1b\u009b\r") || !strings.Contains(got.Out, "cleared") {
			t.Errorf("%s: got %#v", command, got)
		}
	}
}

func TestPluginWatchPrintsEachChange(t *testing.T) {
	t.Parallel()
	g := newForeignGang(t, refusal)
	kubectl := harness.PluginFor(t, local.Config, g.namespace)
	ctx, stop := context.WithTimeout(t.Context(), harness.Patience)
	defer stop()
	output, input := io.Pipe()
	status := make(chan int, 1)
	go func() {
		defer func() { _ = input.Close() }()
		status <- kubectl.Stream(ctx, "list --watch", nil, input, input)
	}()
	lines := bufio.NewScanner(output)
	await := func(want string) {
		t.Helper()
		for lines.Scan() {
			if strings.Contains(strings.Join(strings.Fields(lines.Text()), " "), want) {
				return
			}
		}
		t.Fatalf("no line has %q", want)
	}
	await("0 2 Unschedulable")
	for _, pod := range harness.Pods(t, local.Client, g.namespace) {
		harness.Must(t, local.Client.SubResource("binding").Create(ctx, &pod, &corev1.Binding{Target: corev1.ObjectReference{Name: g.namespace}}))
	}
	await("2 2 Scheduled")
	harness.Must(t, local.Client.Delete(ctx, g.group))
	await("Deleted")
	if stop(); <-status != plugin.ExitOK {
		t.Error("an interrupted watch failed")
	}
}

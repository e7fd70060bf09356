package apiserver_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

const recordKey = "gangkit.github.io/owned"

// connect is harness.Connect, with a cache transform that may drop all annotations.
func connect(t harness.T, config *rest.Config, namespace string, hidesAnnotations bool) (_ cluster.Cluster, stop func()) {
	connection, err := cluster.New(config, func(options *cluster.Options) {
		options.Cache.DefaultNamespaces = map[string]cache.Config{namespace: {}}
		options.Cache.DefaultTransform = func(object any) (any, error) {
			if object, ok := object.(metav1.Object); ok && hidesAnnotations {
				object.SetAnnotations(nil)
			}
			return object, nil
		}
	})
	harness.Must(t, err)
	stop = harness.Run(t, connection.Start)
	connection.GetCache().WaitForCacheSync(context.Background())
	return connection, stop
}

func TestLostRecordIsAWarningAndNoEndlessWrites(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*operator){
		"a webhook strips it, and stamps each write": func(o *operator) {
			harness.MutateVolcanoGroups(o.t, local.Client, o.key.Namespace, func(group *unstructured.Unstructured) {
				group.SetAnnotations(map[string]string{"example.com/modified": time.Now().Format(time.RFC3339Nano)})
			})
		},
		"the cache hides it": func(o *operator) {
			connection, _ := connect(o.t, o.wire.Wrap(userOf(o.t, o.Backend)), o.key.Namespace, true)
			o.backend = harness.Backend(o.t, connection, o.Backend)
		},
	} {
		t.Run(name, func(t *testing.T) {
			o, gang := newOperator(t, "volcano"), harness.Workers(2)
			lose(o)
			o.gangs = harness.Manager(t, o.backend, podgroup.Options{Strict: true})
			gang.Topology = &podgroup.Topology{Level: "1", Required: true}
			o.reconcile(gang)
			o.setStatus(`{"phase":"Inqueue"}`)
			for range 10 {
				if warnings := o.reconcile(gang).Warnings; len(warnings) != 1 || !strings.Contains(warnings[0].Field, recordKey) {
					t.Fatalf("got the warnings %v", warnings)
				}
			}
			o.reconcile(harness.Workers(2))
			o.reconcile(harness.Workers(2))
			if _, kept, _ := unstructured.NestedMap(o.live().Object, "spec", "networkTopology"); kept || o.wire.GroupWrites(o.key.Namespace) != 2 {
				t.Errorf("the dropped topology is kept: %t, after %d writes", kept, o.wire.GroupWrites(o.key.Namespace))
			}
		})
	}
}

func TestRestoredJobTakesItsGroupBackByAnOption(t *testing.T) {
	forEachStoring(t, func(t *testing.T, o *operator) {
		gang := harness.Workers(2)
		pods, uid := o.boundPods(gang), o.live().GetUID()
		o.setStatus(`{"phase":"Running"}`)
		harness.Must(t, o.EditMetadata(t.Context(), local.Client, o.key, func(meta *metav1.ObjectMeta) { meta.OwnerReferences = nil }))
		o.job = harness.Owner(o.key.Namespace, o.key.Name)
		for _, pod := range pods {
			pod.OwnerReferences = nil
		}
		o.restart()
		if state := o.reconcileWith(gang, pods); state.Status.Reason != podgroup.ReasonNotOwned || state.RequeueAfter == 0 {
			t.Errorf("without the option: got %+v", state.Status)
		}
		o.wantRequests(1, "claiming", func() {
			o.reconcileWith(gang, pods, podgroup.ClaimOrphan())
			o.reconcileWith(gang, pods, podgroup.ClaimOrphan())
		})
		if live := o.live(); live.GetUID() != uid || !metav1.IsControlledBy(live, o.job) {
			t.Errorf("got %v", live)
		}
	})
}

func TestJobIsWokenWhenAGroupThatIsInItsWayGoes(t *testing.T) {
	t.Parallel()
	o, gang := newOperator(t, "volcano"), harness.Workers(2)
	gang.Name, o.key.Name = "shared", "shared"
	o.reconcile(gang)
	harness.Must(t, o.EditMetadata(t.Context(), local.Client, o.key, func(meta *metav1.ObjectMeta) { meta.OwnerReferences = nil }))
	o.restart()
	var woken atomic.Bool
	harness.Must(t, o.gangs.WatchOwners(t.Context(), o.job, func(job types.NamespacedName) { woken.Store(job.Name == o.job.Name) }))
	if status := o.reconcile(gang).Status; status.Reason != podgroup.ReasonNotOwned {
		t.Fatalf("got %+v", status)
	}
	harness.Must(t, local.Client.Delete(t.Context(), o.live()))
	harness.Eventually(t, func() error { return harness.Unless(woken.Load(), "the job is not woken") })
}

func TestOperatorStartsWithoutTheRightToListGroups(t *testing.T) {
	t.Parallel()
	namespace := harness.Namespace(t, local.Client)
	rules := []rbacv1.PolicyRule{{APIGroups: []string{"", "kubeflow.org", "events.k8s.io"}, Resources: []string{"*"}, Verbs: []string{"*"}}}
	harness.RunExampleOperator(t, harness.User(t, local, rules), "volcano", namespace)
	job := apply(t, harness.JobManifest(namespace, "job", "{cpu: 1}", "{}"))
	if message := harness.AwaitReason(t, local.Client, job, podgroup.ReasonForbidden).Message; !strings.Contains(message, "podgroups.scheduling.volcano.sh") {
		t.Errorf("got %q", message)
	}
}

func TestWatchWorksWithRightsInOneNamespace(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "volcano")
	user, err := local.AddUser(o.key.Namespace)
	harness.Must(t, err)
	apply(t, fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: %s, name: admin},
		roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: %[1]s}]}`, o.key.Namespace))
	connection, _ := harness.Connect(t, user, o.key.Namespace)
	var woken atomic.Bool
	harness.Must(t, harness.Backend(t, connection, "volcano").Watch(t.Context(), func(podgroup.Event) { woken.Store(true) }))
	o.reconcile(harness.Workers(2))
	harness.Eventually(t, func() error { return harness.Unless(woken.Load(), "there is no event") })
}

func TestWatchOutlastsAFailedFirstList(t *testing.T) {
	t.Parallel()
	o, wire := newOperator(t, "volcano"), &harness.Wire{}
	var failed, woken atomic.Bool
	wire.SetFault(func(request *http.Request, send func(*http.Request) (*http.Response, error)) (*http.Response, error) {
		if !failed.Swap(true) {
			return nil, context.DeadlineExceeded
		}
		return send(request)
	})
	connection, _ := harness.Connect(t, wire.Wrap(userOf(t, "volcano")), o.key.Namespace)
	harness.Must(t, harness.Backend(t, connection, "volcano").Watch(t.Context(), func(podgroup.Event) { woken.Store(true) }))
	o.reconcile(harness.Workers(2))
	harness.Eventually(t, func() error { return harness.Unless(failed.Load() && woken.Load(), "there is no event") })
}

func TestCallHonoursItsContextWhileDiscoveryHangs(t *testing.T) {
	t.Parallel()
	answer := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-answer }))
	defer server.Close()
	defer close(answer)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := testjob.Reconcile(ctx, managerAs(t, &rest.Config{Host: server.URL}, "volcano"), harness.Owner("ml", "job"), harness.Workers(2)); !errors.Is(err, podgroup.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}

func TestMetadataThatDoesNotFitBesideTheRecordIsInvalid(t *testing.T) {
	forEachStoring(t, func(t *testing.T, o *operator) {
		for keys, fits := range map[int]bool{3700: true, 4200: false} {
			gang := harness.Workers(2)
			gang.Name, gang.Annotations = fmt.Sprint(o.key.Namespace, "-", keys), map[string]string{}
			for i := range keys {
				gang.Annotations[fmt.Sprintf("k%029d", i)] = "v"
			}
			_, validateErr := o.gangs.Validate(t.Context(), o.job, gang)
			_, err := testjob.Reconcile(t.Context(), o.gangs, o.job, gang)
			if (err == nil) != fits || errors.Is(err, podgroup.ErrInvalid) == fits || errors.Is(validateErr, podgroup.ErrInvalid) == fits {
				t.Errorf("%d keys: got %.200v, and from Validate %.200v", keys, err, validateErr)
			}
		}
	})
}

func TestExampleOperatorAnswersOddJobs(t *testing.T) {
	t.Parallel()
	namespace := runExample(t, "scheduler-plugins")
	job := func(name, policy string, replace ...string) *unstructured.Unstructured {
		return apply(t, strings.NewReplacer(replace...).Replace(harness.JobManifest(namespace, name, "{cpu: 1}", policy)))
	}
	long := job("long", "{queue: "+strings.Repeat("q", 900_000)+"}")
	if message := harness.AwaitReason(t, local.Client, long, podgroup.ReasonInvalid).Message; len(message) > 1024 {
		t.Errorf("got a message of %d bytes", len(message))
	}

	harness.AwaitReason(t, local.Client, job("a-b", "{}"), podgroup.ReasonAdmitted)
	twin := job("a", "{}", "Worker:", "b-worker:")
	harness.Eventually(t, func() error {
		told := slices.ContainsFunc(harness.Events(t, local.Client, twin), func(e corev1.Event) bool { return strings.Contains(e.Message, "a-b-worker-0 is taken") })
		return harness.Unless(told, "no event names the pod")
	})

	suspended := job("a-b", "{}, suspend: true", "replicas: 2", "replicas: two")
	harness.Eventually(t, func() error {
		runs := slices.ContainsFunc(harness.Pods(t, local.Client, namespace), func(pod corev1.Pod) bool { return metav1.IsControlledBy(&pod, suspended) })
		return harness.Unless(!runs, "a malformed job keeps its pods while it is suspended")
	})
}

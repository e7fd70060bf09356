package backends_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

func TestRefusedEditStillReplacesASparesPod(t *testing.T) {
	for _, backend := range []string{"volcano", "scheduler-plugins", "native", "kai"} {
		j := newJob(t, backend, podgroup.Options{})
		j.gang.Roles[1] = pairs(1, "a", "b")
		j.start()
		j.reconcile()
		j.gang.Queue = strings.Repeat("x", 300)
		if state := j.reconcile(); state.Refusal == nil || !state.DelayPodCreation() {
			t.Errorf("%s: with no pod missing, got %v and the delay %t", backend, state.Refusal, state.DelayPodCreation())
		}
		lost := j.pods[4]
		j.pods = j.pods[:4]
		pod, err := j.reconcile().NewSubgroupPod("worker", "b")
		j.must(err)
		pod.Spec.NodeName = lost.Spec.NodeName
		if diff := cmp.Diff(lost, pod); diff != "" {
			t.Errorf("%s (-lost +replacement):\n%s", backend, diff)
		}
	}
}

func TestGrowthWithATemplateOfAnotherGroupIsRefused(t *testing.T) {
	j := newJob(t, "scheduler-plugins", podgroup.Options{})
	j.start()
	before := j.stored()
	j.set("", "", "metadata: {labels: {scheduling.x-k8s.io/pod-group: other}}")
	j.gang.Roles[1].Replicas = 5
	if refusal := j.reconcile().Refusal; !strings.Contains(fmt.Sprint(refusal), "roles[1].template") || j.stored() != before {
		t.Errorf("got %v and %s", refusal, j.stored())
	}
}

func TestGroupOfANewerReleaseIsNeverChanged(t *testing.T) {
	for name, edit := range map[string]func(*job, *unstructured.Unstructured){
		"scaled down": func(j *job, _ *unstructured.Unstructured) { j.gang.Roles[1].Replicas = 1 },
		"opted out":   func(j *job, _ *unstructured.Unstructured) { j.gang.Mode = podgroup.ModeOff },
		"orphaned":    func(_ *job, group *unstructured.Unstructured) { group.SetOwnerReferences(nil) },
	} {
		j := newJob(t, "scheduler-plugins", podgroup.Options{})
		j.start()
		j.pods = j.pods[:2]
		group := j.native()
		group.SetAnnotations(map[string]string{"gangkit.github.io/owned": `{"v":2}`})
		edit(j, group)
		j.must(j.client.Update(t.Context(), group))
		before := j.stored()
		if refusal := j.reconcile(podgroup.ClaimOrphan()).Refusal; !errors.Is(refusal, errors.ErrUnsupported) || j.stored() != before {
			t.Errorf("%s: got %v and %s", name, refusal, j.stored())
		}
	}
}

func TestImmutableEditIsSentOnce(t *testing.T) {
	j := newJob(t, "native", podgroup.Options{})
	var patches int
	j.intercept(interceptor.Funcs{Patch: func(context.Context, client.WithWatch, client.Object, client.Patch, ...client.PatchOption) error {
		patches++
		return apierrors.NewInvalid(schema.GroupKind{Kind: "PodGroup"}, "job", field.ErrorList{field.Invalid(field.NewPath("spec"), "", "field is immutable")})
	}})
	j.start()
	for edits, class := range []string{"high", "higher"} {
		j.gang.PriorityClassName = class
		for range 5 {
			if refusal := j.reconcile().Refusal; !errors.Is(refusal, podgroup.ErrImmutable) || patches != edits+1 {
				t.Fatalf("%s: got %v after %d patches", class, refusal, patches)
			}
		}
	}
}

func TestSourceAsksItsPredicatesAboutTheOwner(t *testing.T) {
	j := newJob(t, "volcano", podgroup.Options{})
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	defer queue.ShutDown()
	isOurs := predicate.NewPredicateFuncs(func(owner client.Object) bool { return owner.GetLabels()["shard"] == "ours" })
	j.must(j.gangs.Source(&corev1.ConfigMap{}, isOurs).Start(t.Context(), queue))

	otherOperator, err := backends.NewManager(t.Context(), fake.NewCluster(j.client), "volcano", backends.Options{}, podgroup.Options{})
	j.must(err)
	for _, shard := range []string{"ours", "theirs", "deleted"} {
		owner := &corev1.ConfigMap{ObjectMeta: testjob.New(shard).ObjectMeta}
		owner.Labels = map[string]string{"shard": shard}
		if shard != "deleted" {
			j.must(j.client.Create(t.Context(), owner))
		}
		_, err := testjob.Reconcile(t.Context(), otherOperator, owner, j.gang)
		j.must(err)
	}
	j.native() // the watch of a fake cluster hears of changes during the next call
	if queue.Len() != 1 {
		t.Fatalf("got %d requests", queue.Len())
	}
	if request, _ := queue.Get(); request.Name != "ours" {
		t.Errorf("got the request %v", request)
	}
}

func TestFailedReadCostsASetNoSpareGroup(t *testing.T) {
	backend := fake.New(fake.Options{Features: []podgroup.Feature{podgroup.FeatureStorage}})
	j := newJob(t, "off", podgroup.Options{})
	var err error
	j.gangs, err = podgroup.NewManager(backend, podgroup.Options{})
	j.must(err)
	j.gang.Roles[1] = pairs(1, "a", "b")
	j.start()
	j.reconcileSet(j.gang)
	for _, verb := range []fake.Verb{fake.VerbGet, fake.VerbList} {
		backend.Inject(fake.Fault{Verb: verb, Err: podgroup.ErrUnavailable})
		// The option needs each group whole, so the list does not spare the get.
		_, err := j.gangs.ReconcileSet(t.Context(), j.owner, []podgroup.Gang{j.gang}, podgroup.PodsOf(j.pods, "role"), podgroup.KeepQueueAndPriority())
		if err == nil || len(backend.Writes()) != 2 {
			t.Errorf("a failed %s gave %v and the writes %v", verb, err, backend.Writes())
		}
	}
}

func TestReplacementOnKAIHasAnAffinityOnlyIfItsSiblingsDo(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*job)
		want bool
	}{
		"they do": {func(*job) {}, true},
		"they are from templates": {func(j *job) {
			for _, pod := range j.pods {
				delete(pod.Labels, "gangkit.github.io/group")
			}
		}, false},
	} {
		j := newJob(t, "kai", podgroup.Options{})
		j.gang.Topology = &podgroup.Topology{Level: "rack", Required: true}
		j.start()
		j.pods = j.pods[1:]
		c.edit(j)
		pod, err := j.reconcile().NewPod("head")
		j.must(err)
		if (pod.Spec.Affinity != nil) != c.want {
			t.Errorf("%s: got %s", name, oneLine(pod))
		}
	}
}

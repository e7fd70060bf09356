package inspect

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/gangkit/gangkit/fit"
	"github.com/gangkit/gangkit/internal/cause"
	"github.com/gangkit/gangkit/kai"
	"github.com/gangkit/gangkit/volcano"
)

// A queueTree is one scheduler's queues. The zero value is for a scheduler with none, or a user who may not list them.
type queueTree struct {
	byName       map[string]queue
	defaultQueue string
	// alwaysHierarchical is set if a parent's limit always binds its children, and it never takes gangs
	// itself. On Volcano that depends on the scheduler's configuration.
	alwaysHierarchical bool
}

type queue struct {
	fit.Queue
	parent string
	// closedAs is the state of a queue that takes no gangs.
	closedAs string
}

func (in *Inspector) readQueues(ctx context.Context, backend string) (queueTree, error) {
	list, tree, decode := &unstructured.UnstructuredList{}, queueTree{byName: map[string]queue{}}, decodeVolcanoQueue
	switch backend {
	case volcano.Name:
		list.SetGroupVersionKind(v1beta1.SchemeGroupVersion.WithKind("QueueList"))
		tree.defaultQueue = v1beta1.DefaultQueue
	case kai.Name:
		list.SetGroupVersionKind(schema.GroupVersionKind{Group: "scheduling.run.ai", Version: "v2", Kind: "QueueList"})
		tree.defaultQueue, tree.alwaysHierarchical, decode = "default-queue", true, decodeKAIQueue
	default:
		return queueTree{}, nil
	}
	allowed, err := each(ctx, in, "queues", list, func(object *unstructured.Unstructured) { tree.byName[object.GetName()] = decode(object) })
	if meta.IsNoMatchError(err) {
		return queueTree{}, nil
	} else if !allowed {
		return queueTree{}, err
	}
	return tree, nil
}

// The decoders take a field that they cannot read as no limit.

func decodeVolcanoQueue(object *unstructured.Unstructured) queue {
	var native v1beta1.Queue
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &native)
	maps.DeleteFunc(native.Spec.Capability, func(name corev1.ResourceName, limit resource.Quantity) bool {
		// Volcano does not enforce a limit on pods, and takes no CPU or memory as no limit.
		return name == corev1.ResourcePods || (limit.Sign() <= 0 && (name == corev1.ResourceCPU || name == corev1.ResourceMemory))
	})
	decoded := queue{Queue: fit.Queue{Name: object.GetName(), Hard: native.Spec.Capability, Used: native.Status.Allocated}, parent: native.Spec.Parent}
	if native.Status.State != v1beta1.QueueStateOpen {
		decoded.closedAs = cmp.Or(string(native.Status.State), "without a state")
	}
	return decoded
}

func decodeKAIQueue(object *unstructured.Unstructured) queue {
	var native struct {
		Spec struct {
			ParentQueue string `json:"parentQueue"`
			Resources   map[string]struct {
				// Limit is -1 for none.
				Limit float64 `json:"limit"`
			} `json:"resources"`
		} `json:"spec"`
		Status struct {
			Allocated corev1.ResourceList `json:"allocated"`
		} `json:"status"`
	}
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &native)
	limits := corev1.ResourceList{}
	for key, each := range native.Spec.Resources {
		switch limit := int64(each.Limit); {
		case each.Limit < 0 || each.Limit > 1e12:
		case key == "cpu":
			limits[corev1.ResourceCPU] = *resource.NewMilliQuantity(limit, resource.DecimalSI)
		case key == "memory":
			limits[corev1.ResourceMemory] = *resource.NewQuantity(int64(each.Limit*1e6), resource.DecimalSI)
		case key == "gpu":
			limits["nvidia.com/gpu"], limits["amd.com/gpu"] = *resource.NewQuantity(limit, resource.DecimalSI), *resource.NewQuantity(limit, resource.DecimalSI)
		}
	}
	return queue{Queue: fit.Queue{Name: object.GetName(), Hard: limits, Used: native.Status.Allocated}, parent: native.Spec.ParentQueue}
}

func (t queueTree) limitsOn(name string) (queues []fit.Queue) {
	q, found := t.byName[cmp.Or(name, t.defaultQueue)]
	for found && len(queues) < len(t.byName) { // parents can form a cycle
		queues = append(queues, q.Queue)
		q, found = t.byName[q.parent]
		found = found && t.alwaysHierarchical
	}
	return queues
}

// judge overrules a report if the gang's queue takes no gangs at all.
func (t queueTree) judge(q *question) {
	if t.byName == nil {
		return
	}
	name, isParent := cmp.Or(q.Group.Spec.Queue, t.defaultQueue), false
	for _, other := range t.byName {
		isParent = isParent || other.parent == name
	}
	overrule := func(verdict fit.Verdict, predicate, advice string) {
		q.report.Verdict, q.report.Cause, q.report.Advice = verdict, cause.Sentence(fmt.Sprintf("Queue %q %s", name, predicate)), advice
	}
	switch own, found := t.byName[name]; {
	case !found:
		overrule(fit.Never, "does not exist", "Create the queue, or name another.")
	case isParent && (t.alwaysHierarchical || q.unexplained):
		overrule(fit.Never, "is a parent of other queues, and only a leaf queue takes gangs", "Name one of the queues under it.")
	case own.closedAs != "" && q.report.Verdict != fit.Never:
		overrule(fit.NotNow, "is "+own.closedAs+", not Open", "Open the queue, or name another.")
	case isParent:
		q.assumed = append(q.assumed, fmt.Sprintf("that queue %q is a parent, which takes no gangs if Volcano's queues are hierarchical", name))
	}
}

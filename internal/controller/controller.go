// Package controller gang-schedules the workloads of a cluster that opt in. A webhook gives each new pod its
// group and a scheduling gate, and the reconciler stores the group and then removes the gates. It leaves
// specs to their owners, except that it suspends a Job or a JobSet while the pods of a stalled gang are ended.
package controller

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/source"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/workload"
)

const workers = 8

type workQueue = workqueue.TypedRateLimitingInterface[owner]

// A Controller keeps the groups of workloads, and of pods that share a controller.
type Controller struct {
	client      client.Client
	live        client.Reader
	caches      *caches
	backend     podgroup.Backend
	gangs       *podgroup.Manager
	recorder    events.EventRecorder
	retryBudget *rate.Limiter
	// notes holds a *note for each owner.
	notes sync.Map
	// isUninstalling relaxes each group to a minimum of one, and holds no pod.
	isUninstalling bool
}

// New takes the namespaces that the manager's cache is limited to, if it is.
func New(ctx context.Context, mgr ctrl.Manager, backend podgroup.Backend, options podgroup.Options, namespaces []string) (*Controller, error) {
	gangs, err := podgroup.NewManager(backend, options)
	if err != nil {
		return nil, err
	}
	c := &Controller{client: mgr.GetClient(), live: mgr.GetAPIReader(), backend: backend, gangs: gangs, recorder: mgr.GetEventRecorder("gangkit-controller")}
	c.retryBudget = rate.NewLimiter(retriesPerSecond, 20)
	c.caches, err = newCaches(ctx, mgr, namespaces, c.batchTime)
	return c, err
}

// batchTime lets one pass take the events of many pods. A pass costs more for more pods, so it grows with them.
func (c *Controller) batchTime(o owner) time.Duration {
	const least, most, perPod = 25 * time.Millisecond, 150 * time.Millisecond, 250 * time.Microsecond
	n, found := c.notes.Load(o)
	if !found {
		return least
	}
	return min(least+perPod*time.Duration(n.(*note).pods.Load()), most)
}

// Setup adds the reconciler to the manager, and the webhooks to their server.
func (c *Controller) Setup(ctx context.Context, mgr ctrl.Manager, server webhook.Server) error {
	if err := c.gangs.Check(ctx, podgroup.CheckRequest{}); err != nil {
		return err
	}
	server.Register("/workloads", &admission.Webhook{Handler: admission.HandlerFunc(c.admitWorkload)})
	server.Register("/pods", &admission.Webhook{Handler: admission.HandlerFunc(c.admitPod)})
	server.Register("/decorated-pods", &admission.Webhook{Handler: workload.PodHandler()})

	// The default has one budget for all owners, so one tenant's errors would delay the retries of another.
	backOff := workqueue.NewTypedItemExponentialFailureRateLimiter[owner](5*time.Millisecond, 1000*time.Second)
	reconciler, err := controller.NewTyped("gangs", mgr, controller.TypedOptions[owner]{Reconciler: c, MaxConcurrentReconciles: workers, RateLimiter: backOff})
	if err != nil {
		return err
	}
	return errors.Join(c.caches.watchWith(reconciler), reconciler.Watch(source.TypedFunc[owner](c.watchGroups)), c.setUpOrphans(mgr))
}

func (c *Controller) watchGroups(ctx context.Context, queue workQueue) error {
	return c.gangs.Watch(ctx, func(event podgroup.Event) {
		if event.Echo {
			return
		}
		for _, o := range ownersOfGroup(event.Key, event.Owners) {
			queue.Add(o)
		}
	})
}

// A pass is what one reconcile has made of an owner.
type pass struct {
	pods []corev1.Pod
	// holdsGate is nil if no pod has to wait.
	holdsGate    func(*corev1.Pod) bool
	requeueAfter time.Duration
	// report is nil if the owner has no gang to report on.
	report func(context.Context) error
}

// Reconcile stores an owner's groups, and then lets their pods go.
func (c *Controller) Reconcile(ctx context.Context, o owner) (ctrl.Result, error) {
	n := c.noteOf(o)
	keep := c.keepWorkload
	if !o.isWorkload() {
		keep = c.keepPods
	}
	p, err := keep(ctx, o, n)
	n.pods.Store(int64(len(p.pods)))
	ungated, gateErr := c.ungate(ctx, p, n)
	err = errors.Join(err, gateErr)

	// The pods that have just been let go will wake their owner, and until then its state is out of date.
	if p.report != nil && ungated == 0 && !c.isUninstalling {
		err = errors.Join(err, p.report(ctx))
	}
	if p.report == nil && len(p.pods) == 0 {
		c.notes.Delete(o)
	}
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: p.requeueAfter}, nil
}

package schedulerplugins

import (
	"context"
	"encoding/json"
	"hash/crc32"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/podgroup"
)

const (
	// schedulerLead lets the scheduler hear of capacity before it hears of the nudge.
	schedulerLead = time.Second
	// restPerPod spaces the nudges in a busy cluster by about the time that the scheduler takes for one.
	restPerPod = 2 * time.Millisecond
	// watchTime ends the watches, which begin again only if there is still a backlog.
	watchTime = 30 * time.Minute
)

func (b *backend) Watch(ctx context.Context, handler func(podgroup.Event)) error {
	if err := b.Store.Watch(ctx, handler); err != nil {
		return err
	}
	configured, ok := b.Cluster().(interface{ GetConfig() *rest.Config })
	if !ok {
		return nil
	}
	// The operator's cache would keep every node and pod of the cluster.
	watcher, err := client.NewWithWatch(configured.GetConfig(), client.Options{Mapper: b.Cluster().GetClient().RESTMapper()})
	if err != nil || !b.watching.TryLock() {
		return err
	}
	go func() {
		defer b.watching.Unlock()
		b.lookOut(ctx, &capacityWatch{client: watcher, pacer: b.pacer, nodes: map[string]uint32{}})
	}()
	return nil
}

// lookOut watches for capacity whenever there is a backlog, and nudges for it.
func (b *backend) lookOut(ctx context.Context, capacity *capacityWatch) {
	var running wait.Group
	defer running.Wait()
	running.StartWithContext(ctx, func(ctx context.Context) {
		for b.pacer.capacity.await(ctx) {
			b.nudgeForCapacity(ctx)
		}
	})
	for b.pacer.backlog.await(ctx) {
		err := capacity.run(ctx)
		pause := minNudgeInterval
		if apierrors.IsForbidden(err) {
			pause = watchTime
		}
		if err != nil {
			klog.FromContext(ctx).V(1).Info("Could not watch for capacity, so the scheduler is nudged by a timer", "err", err)
		}
		sleep(ctx, pause)
	}
}

func (s signal) await(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-s:
		return true
	}
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}

func (b *backend) nudgeForCapacity(ctx context.Context) {
	sleep(ctx, schedulerLead)
	group, rest := b.pacer.takeTurnForCapacity()
	if group == nil {
		return
	}
	err := b.Annotate(ctx, group, keys.NudgedAt, func(string) string { return time.Now().UTC().Format(time.RFC3339Nano) })
	if err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).V(1).Info("Could not nudge the scheduler", "podGroup", klog.KObj(group), "err", err)
		b.pacer.forget(group.Key(), group.UID)
		b.pacer.capacity.send()
	}
	sleep(ctx, rest)
}

// takeTurnForCapacity returns any waiting group, or nil.
func (p *pacer) takeTurnForCapacity() (_ *podgroup.PodGroup, rest time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.prune(time.Now().Add(-longestSilence))
	if len(p.waiting) == 0 {
		return nil, 0
	}
	var key types.NamespacedName
	for key = range p.waiting {
		break
	}
	p.lastWake = time.Now()
	meta := metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, UID: p.waiting[key].uid}
	return &podgroup.PodGroup{ObjectMeta: meta}, time.Duration(p.pods) * restPerPod
}

func (p *pacer) setSeesCapacity(sees bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.seesCapacity = sees
}

// A capacityWatch signals each change after which a refused pod might fit.
type capacityWatch struct {
	client client.WithWatch
	pacer  *pacer
	// nodes has a checksum of what each node offers.
	nodes map[string]uint32
}

// run returns when a watch ends.
func (c *capacityWatch) run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, watchTime)
	defer cancel()
	clear(c.nodes) // every node is then news, which makes up for the time with no watch
	nodes, err := c.client.Watch(ctx, &corev1.NodeList{})
	if err != nil {
		return err
	}
	defer nodes.Stop()
	pods, err := c.watchRunningPods(ctx)
	if apierrors.IsForbidden(err) {
		pods = watch.NewFake() // it never tells, so the timer goes on
	} else if err != nil {
		return err
	}
	defer pods.Stop()
	c.pacer.setSeesCapacity(err == nil)
	defer c.pacer.setSeesCapacity(false)

	for {
		var event watch.Event
		var isOpen bool
		select {
		case event, isOpen = <-nodes.ResultChan():
		case event, isOpen = <-pods.ResultChan():
		}
		if !isOpen {
			return nil
		}
		if c.addsCapacity(event) {
			c.pacer.capacity.send()
		}
	}
}

// watchRunningPods starts from now. A pod that finishes leaves the selection, as if it were deleted.
func (c *capacityWatch) watchRunningPods(ctx context.Context) (watch.Interface, error) {
	pods := &metav1.PartialObjectMetadataList{}
	pods.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("PodList"))
	if err := c.client.List(ctx, pods, client.Limit(1)); err != nil {
		return nil, err
	}
	running := &metav1.ListOptions{ResourceVersion: pods.ResourceVersion, FieldSelector: "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"}
	return c.client.Watch(ctx, pods, &client.ListOptions{Raw: running})
}

func (c *capacityWatch) addsCapacity(event watch.Event) bool {
	node, isNode := event.Object.(*corev1.Node)
	if !isNode {
		return event.Type == watch.Deleted
	}
	if event.Type == watch.Deleted {
		delete(c.nodes, node.Name)
		return false
	}
	// The rest of its status changes with every heartbeat.
	offer := corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: node.Labels}, Spec: node.Spec, Status: corev1.NodeStatus{Allocatable: node.Status.Allocatable}}
	text, _ := json.Marshal(offer) // it has just been decoded
	before := c.nodes[node.Name]
	c.nodes[node.Name] = crc32.ChecksumIEEE(text)
	return c.nodes[node.Name] != before
}

package inspect

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/fit"
	"github.com/gangkit/gangkit/internal/keys"
	"github.com/gangkit/gangkit/internal/podsize"
	"github.com/gangkit/gangkit/internal/stall"
	"github.com/gangkit/gangkit/podgroup"
)

const maxHolders = 5

// A Holder has some of the resource that a waiting gang is shortest of, on any node.
type Holder struct {
	Namespace string `json:"namespace"`
	// Owner is KIND/NAME: that of a pod group's owner, of a pod group that has none, or of pods in no group.
	Owner    string              `json:"owner"`
	Resource corev1.ResourceName `json:"resource"`
	// InUse is what its bound pods request, and Reserved what the scheduler keeps for it beside that.
	InUse    resource.Quantity `json:"inUse"`
	Reserved resource.Quantity `json:"reserved"`
	// StalledSince is set if it cannot use what it holds.
	StalledSince *metav1.Time `json:"stalledSince,omitempty"`
}

// A holderKey names a pod group, or else the controller of pods.
type holderKey struct{ namespace, group, controller string }

// holdings sum up the cluster's bound pods, in thousandths of the resources that the waiting gangs ask for.
type holdings struct {
	scheduler *scheduler
	resources []corev1.ResourceName
	inUse     map[holderKey][]int64
	// requests is reused from pod to pod.
	requests corev1.ResourceList
}

func newHoldings(s *scheduler, questions []*question) *holdings {
	asked := corev1.ResourceList{}
	for _, q := range questions {
		maps.Copy(asked, q.Group.Spec.MinResources)
		for _, role := range q.Group.Spec.Roles {
			maps.Copy(asked, role.PodResources)
		}
	}
	resources := slices.DeleteFunc(slices.Sorted(maps.Keys(asked)), podsize.IsQuotaKey)
	return &holdings{scheduler: s, resources: resources, inUse: map[holderKey][]int64{}}
}

func (h *holdings) addPod(pod *corev1.Pod) {
	key := holderKey{namespace: pod.Namespace}
	key.group, _ = h.scheduler.ReadMember(pod)
	if key.group == "" {
		key.controller = nameOf(metav1.GetControllerOfNoCopy(pod), "Pod/"+pod.Name)
	}
	h.requests = resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{Reuse: h.requests})
	for i, name := range h.resources {
		amount := h.requests[name]
		if amount.IsZero() {
			continue
		}
		if h.inUse[key] == nil {
			h.inUse[key] = make([]int64, len(h.resources))
		}
		h.inUse[key][i] += amount.MilliValue()
	}
}

func nameOf(owner *metav1.OwnerReference, otherwise string) string {
	if owner == nil {
		return otherwise
	}
	return owner.Kind + "/" + owner.Name
}

// readGroups returns those of all namespaces, as far as the user may see them. Only one that reserves has its Spec.
func (in *Inspector) readGroups(ctx context.Context, s *scheduler) (map[holderKey]*podgroup.PodGroup, error) {
	everywhere, err := podgroup.Connect(ctx, in.config, "")
	if err != nil {
		return nil, err
	}
	backend, err := backends.New(ctx, everywhere, s.name, backends.Options{})
	if err != nil {
		return nil, err
	}
	listed, err := backend.List(ctx, podgroup.ListRequest{Brief: true})
	if in.isForbidden(err, "other namespaces' pod groups") {
		backend = s.Backend
		listed, err = backend.List(ctx, podgroup.ListRequest{Namespace: in.namespace, Brief: true})
	}
	reserves := backend.Describe().Has(podgroup.FeatureAdmission)
	groups := map[holderKey]*podgroup.PodGroup{}
	for _, group := range listed {
		if reserves && group.Status.State != podgroup.StatePending {
			whole, _ := backend.Get(ctx, podgroup.GetRequest{Key: group.Key()}) // it may have gone
			group.Spec = cmp.Or(whole, group).Spec
		}
		groups[holderKey{namespace: group.Namespace, group: group.Name}] = group
	}
	return groups, err
}

// scarcest returns the position of the resource of which the gang needs the largest share of what is free, or -1.
func (h *holdings) scarcest(report *fit.Report) int {
	position := -1
	var most float64
	for _, role := range report.Roles {
		for _, r := range role.Resources {
			share := r.Needed.AsApproximateFloat64() / r.Free.AsApproximateFloat64()
			if i := slices.Index(h.resources, r.Name); i >= 0 && share > most {
				position = i
				most = share
			}
		}
	}
	return position
}

// holdersFor puts first those that cannot use what they hold.
func (h *holdings) holdersFor(q *question, groups map[holderKey]*podgroup.PodGroup) []Holder {
	scarce := h.scarcest(q.report)
	if scarce < 0 || q.report.Verdict == fit.Never {
		return nil
	}
	byOwner := map[[2]string]Holder{}
	add := func(key holderKey) {
		own := h.holderOf(key, scarce, groups[key])
		// The pods of a stalled neighbour may hold the quota.
		sharesQuota := own.StalledSince != nil && key.namespace == q.Group.Namespace
		isAsker := key == holderKey{namespace: q.Group.Namespace, group: q.Group.Name}
		if isAsker || (own.InUse.IsZero() && own.Reserved.IsZero() && !sharesQuota) {
			return
		}
		owner := [2]string{own.Namespace, own.Owner}
		own.InUse.Add(byOwner[owner].InUse)
		own.Reserved.Add(byOwner[owner].Reserved)
		own.StalledSince = cmp.Or(own.StalledSince, byOwner[owner].StalledSince)
		byOwner[owner] = own
	}
	for key := range groups {
		add(key)
	}
	for key := range h.inUse {
		if groups[key] == nil {
			add(key)
		}
	}
	holders := slices.SortedFunc(maps.Values(byOwner), func(a, b Holder) int {
		return cmp.Or(cmp.Compare(b.idleness(), a.idleness()), b.Reserved.Cmp(a.Reserved), b.InUse.Cmp(a.InUse), strings.Compare(a.Namespace+a.Owner, b.Namespace+b.Owner))
	})
	return holders[:min(len(holders), maxHolders)]
}

func (h Holder) idleness() int {
	if h.StalledSince != nil {
		return 1
	}
	return 0
}

// holderOf takes nil for pods that have no group.
func (h *holdings) holderOf(key holderKey, position int, group *podgroup.PodGroup) Holder {
	name := h.resources[position]
	holder := Holder{Namespace: key.namespace, Owner: cmp.Or(key.controller, "PodGroup/"+key.group), Resource: name}
	if amounts := h.inUse[key]; amounts != nil {
		holder.InUse = *resource.NewMilliQuantity(amounts[position], formatOf(name))
	}
	if group == nil {
		return holder
	}
	holder.Owner = nameOf(principalOwner(group.OwnerReferences), holder.Owner)
	if total := group.Spec.MinResources[name]; total.Cmp(holder.InUse) > 0 {
		holder.Reserved = total.DeepCopy()
		holder.Reserved.Sub(holder.InUse)
	}
	if record := stall.Parse(group.Annotations[keys.Recovery]); record.IsShort() {
		holder.StalledSince = &metav1.Time{Time: record.Since}
	}
	return holder
}

func formatOf(name corev1.ResourceName) resource.Format {
	if name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage {
		return resource.BinarySI
	}
	return resource.DecimalSI
}

// answerWithHolders is answer, and also finds who has the room. It knows the groups of one scheduler.
func (in *Inspector) answerWithHolders(ctx context.Context, s *scheduler, questions []*question) error {
	if len(questions) == 0 {
		return nil
	}
	held := newHoldings(s, questions)
	if err := in.answer(ctx, questions, held.addPod); err != nil {
		return err
	}
	groups, err := in.readGroups(ctx, s)
	for _, q := range questions {
		q.holders = held.holdersFor(q, groups)
	}
	return err
}

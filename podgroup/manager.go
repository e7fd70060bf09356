package podgroup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/recorder"

	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/internal/ability"
	"github.com/gangkit/gangkit/internal/memory"
	"github.com/gangkit/gangkit/internal/report"
	"github.com/gangkit/gangkit/internal/stall"
)

// Options configure a [Manager]. The zero value suits a controller-runtime operator.
type Options struct {
	// Strict refuses a gang with [errors.ErrUnsupported] where the default is to
	// drop the setting that the backend cannot express and to warn of it.
	Strict bool
	// SchedulerPolicy applies to a template that names another scheduler.
	SchedulerPolicy decorate.SchedulerPolicy
	// Lookups makes sizing apply LimitRange defaults and RuntimeClass overhead.
	// Pass the operator's cache.
	Lookups client.Reader
	// IgnoredResources are left out of a computed minResources. Name those that pods request and no
	// node advertises, such as the memory of a shared GPU.
	IgnoredResources []corev1.ResourceName
	// TopologyLevels, if not nil, has every [Topology.Level] that a gang may name, and for each
	// the scheduler's name for it. Any other level is invalid.
	// A level in the scheduler's own labels may be a key or a value of it.
	TopologyLevels map[string]string
	// Conventions keeps the group names or the mode that an operator had before it used gangkit.
	// The keys are backend names. Only the entry for the Manager's backend is used.
	Conventions map[string]Convention

	// OwnerKind is the kind of an owner that has no type fields, and that Scheme does not know.
	OwnerKind schema.GroupVersionKind
	// Scheme defaults to that of the backend's cluster.
	Scheme *runtime.Scheme
	// Recorder gets one event on the owner each time a gang's warnings change, it stalls or it gives way. It
	// defaults to one from the backend's cluster, if that is a recorder.Provider, as a
	// manager and the result of [Connect] are.
	Recorder events.EventRecorder
	// Metrics is where to register the Manager's metrics. Nil means no metrics.
	// Managers on backends of one name share their series.
	// A deleted job that had no group of its own, as on YuniKorn, is counted as waiting for 5 minutes more.
	Metrics prometheus.Registerer
}

// A Manager manages the PodGroups of an operator's jobs. It is safe for concurrent use,
// so controllers can share one.
type Manager struct {
	backend     Backend
	description Description
	options     Options
	convention  Convention
	// members and settingsDecorator may be nil.
	members           MemberReader
	settingsDecorator SettingsDecorator

	isOff  bool
	stores bool
	// splitsReplicas is set if a gang that lists its replicas needs several groups.
	splitsReplicas bool
	lacking        []featureNeed

	memories    *memory.Bank
	events      *report.Events
	stallEvents *report.Events
	messages    *report.Messages
	metrics     *report.Metrics
	// blocked has the job that was last refused each group's name. No reference of the group leads to it.
	blocked *memory.Memory[metav1.OwnerReference]
	// updated has when the group of a gang with gated pods was last written.
	updated *memory.Memory[time.Time]
	// endedRuns is for a backend that stores no group.
	endedRuns *memory.Memory[endedRun]
	histories *memory.Memory[history]
	rivals    *memory.Memory[stall.Rival]
}

// NewManager returns a Manager on a backend. It makes no request.
func NewManager(backend Backend, options Options) (*Manager, error) {
	if isNil(backend) {
		return nil, errors.New("backend: must not be nil; podgroup.Off() turns gang scheduling off")
	}
	name := backend.Describe().Name
	if err := options.validate(name); err != nil {
		return nil, err
	}
	m := &Manager{options: options.completed(clusterOf(backend)), convention: options.Conventions[name]}
	m.use(backend)

	m.memories = memory.NewBank(m.groupIsGone)
	m.events = report.NewEvents(m.memories, m.options.Recorder)
	m.messages = report.NewMessages(m.memories)
	m.blocked = memory.New[metav1.OwnerReference](m.memories, memory.EventLease)
	m.updated = memory.New[time.Time](m.memories, memory.WaitLease)
	m.endedRuns = memory.New[endedRun](m.memories, memory.WaitLease)
	m.histories = memory.New[history](m.memories, memory.WaitLease)
	m.rivals = memory.New[stall.Rival](m.memories, memory.WaitLease)
	m.stallEvents = report.NewEvents(m.memories, m.options.Recorder)
	metrics, err := report.NewMetrics(m.memories, options.Metrics, name)
	if err != nil {
		return nil, fmt.Errorf("options.Metrics: %w", err)
	}
	m.metrics = metrics
	return m, nil
}

func (o Options) validate(backend string) error {
	if _, err := o.SchedulerPolicy.Resolve("", ""); err != nil {
		return fmt.Errorf("options.SchedulerPolicy: %w", err)
	}
	if kind := o.OwnerKind; !kind.Empty() && (kind.Kind == "" || kind.Version == "") {
		return fmt.Errorf("options.OwnerKind: %q needs a version and a kind", kind)
	}
	if err := o.Conventions[backend].validate(); err != nil {
		return fmt.Errorf("options.Conventions[%s].%w", backend, err)
	}
	return nil
}

// completed returns a copy with the defaults of a cluster, which may be nil.
func (o Options) completed(cluster Cluster) Options {
	o.IgnoredResources = slices.Clone(o.IgnoredResources)
	o.TopologyLevels = maps.Clone(o.TopologyLevels)
	if cluster != nil && o.Scheme == nil {
		o.Scheme = cluster.GetClient().Scheme()
	}
	// Not part of Cluster, because its methods differ between releases of controller-runtime.
	if recorders, ok := cluster.(recorder.Provider); ok && o.Recorder == nil {
		o.Recorder = recorders.GetEventRecorder("gangkit")
	}
	return o
}

// clusterOf returns nil for a backend that has none.
func clusterOf(backend Backend) Cluster {
	if provider, ok := ability.Of[ClusterProvider](backend); ok {
		return provider.Cluster()
	}
	return nil
}

// use finds out what a backend can do, and what the convention leaves of that.
func (m *Manager) use(backend Backend) {
	m.settingsDecorator, _ = ability.Of[SettingsDecorator](backend)
	_, isOff := ability.Of[off](backend)
	mode := m.convention.modeOf(&Gang{})
	m.isOff = isOff || mode == ModeOff
	if mode != ModeGang {
		backend = groupless{name: backend.Describe().Name, schedulerName: backend.Describe().SchedulerName}
	}
	m.backend = backend
	m.description = backend.Describe()
	m.members, _ = ability.Of[MemberReader](backend)
	m.stores = m.description.Has(FeatureStorage)
	m.splitsReplicas = m.stores && m.members != nil && !m.description.Has(FeatureSubgroupIndexes)
	for _, need := range featureNeeds {
		if !m.description.Has(need.feature) {
			m.lacking = append(m.lacking, need)
		}
	}
}

// Describe returns the backend's description. Its Rules also hold the RBAC permissions
// that the Manager uses for events and look-ups.
func (m *Manager) Describe() Description {
	description := m.description
	description.Features = slices.Clone(description.Features)
	description.SiblingPhrases = slices.Clone(description.SiblingPhrases)
	description.FailureReasons = slices.Clone(description.FailureReasons)
	description.Rules = nil
	if m.isOff {
		return description
	}
	for _, rule := range m.description.Rules {
		description.Rules = append(description.Rules, *rule.DeepCopy())
	}
	allow := func(group, resource string, verbs ...string) {
		description.Rules = append(description.Rules,
			rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs})
	}
	allow("events.k8s.io", "events", "create", "patch")
	if m.options.Lookups != nil {
		allow("", "limitranges", "list", "watch")
		allow("node.k8s.io", "runtimeclasses", "get", "list", "watch")
	}
	return description
}

// Check tells whether the backend will work, and needs no running cache and no
// permission to read CRDs. It returns [ErrNotInstalled], [ErrUnavailable], an error for
// which apierrors.IsForbidden holds and which lists the missing verbs, or nil. It
// cannot tell whether a scheduler is running.
func (m *Manager) Check(ctx context.Context, request CheckRequest) error {
	if checker, ok := ability.Of[Checker](m.backend); ok {
		return checker.Check(ctx, request)
	}
	return nil
}

package podgroup

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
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
	TopologyLevels map[string]string
	// Conventions keeps the group names or the mode that an operator had before it used gangkit.
	// The keys are backend names. Only the entry for the Manager's backend is used.
	Conventions map[string]Convention

	// OwnerKind is the kind of every owner. By default the kind comes from the
	// owner's own type fields, or else from Scheme.
	OwnerKind schema.GroupVersionKind
	// Scheme defaults to that of the backend's cluster.
	Scheme *runtime.Scheme
	// Recorder gets one event on the owner each time a gang's warnings change. It
	// defaults to one from the backend's cluster, if that is a recorder.Provider, as a
	// manager and the result of [Connect] are.
	Recorder events.EventRecorder
	// Metrics is where to register the Manager's metrics. Nil means no metrics.
	// Managers on backends of one name need prometheus.WrapRegistererWith to differ.
	Metrics prometheus.Registerer
}

// A Manager manages the PodGroups of an operator's jobs. It is safe for concurrent use,
// so controllers can share one.
type Manager struct {
	backend     Backend
	description Description
	options     Options
	off         bool
	stores      bool
	lacking     []setting
	convention  Convention
	// splitsReplicas is set if a gang that lists its replicas needs several groups.
	splitsReplicas bool
	// settingsDecorator may be nil.
	settingsDecorator SettingsDecorator

	events   warningEvents
	messages messageHold
	metrics  *metrics
	// blocked holds the job that was last refused each group's name. No reference of the group leads to it.
	blocked memory[metav1.OwnerReference]
	// endedRuns is for a backend that stores no group.
	endedRuns memory[endedRun]
	sweeps    rate.Sometimes
}

// NewManager returns a Manager on a backend. It makes no request.
func NewManager(backend Backend, options Options) (*Manager, error) {
	if isNil(backend) {
		return nil, errors.New("backend: must not be nil; podgroup.Off() turns gang scheduling off")
	}
	if _, err := options.SchedulerPolicy.Resolve("", ""); err != nil {
		return nil, fmt.Errorf("options.SchedulerPolicy: %w", err)
	}
	if kind := options.OwnerKind; !kind.Empty() && (kind.Kind == "" || kind.Version == "") {
		return nil, fmt.Errorf("options.OwnerKind: %q needs a version and a kind", kind)
	}
	if provider, ok := ability.Of[ClusterProvider](backend); ok && provider.Cluster() != nil {
		if options.Scheme == nil {
			options.Scheme = provider.Cluster().GetClient().Scheme()
		}
		// Not part of Cluster, because its methods differ between releases of controller-runtime.
		if recorders, ok := provider.Cluster().(recorder.Provider); ok && options.Recorder == nil {
			options.Recorder = recorders.GetEventRecorder("gangkit")
		}
	}

	m := &Manager{backend: backend, description: backend.Describe(), options: options}
	m.options.IgnoredResources, m.options.TopologyLevels = slices.Clone(options.IgnoredResources), maps.Clone(options.TopologyLevels)
	m.settingsDecorator, _ = ability.Of[SettingsDecorator](backend)
	m.convention = options.Conventions[m.description.Name]
	if err := m.convention.validate(); err != nil {
		return nil, fmt.Errorf("options.Conventions[%s].%w", m.description.Name, err)
	}
	if m.convention.modeOf(&Gang{}) != ModeGang {
		m.backend = groupless{name: m.description.Name, schedulerName: m.description.SchedulerName}
		m.description = m.backend.Describe()
	}
	m.events.recorder, m.events.seed = options.Recorder, maphash.MakeSeed()
	m.events.reported.lease, m.messages.held.lease, m.endedRuns.lease = warningLease, waitLease, waitLease
	m.blocked.lease, m.blocked.shared = warningLease, true // a job that gets errors backs off for longer
	m.sweeps.Interval = sweepInterval
	_, m.off = ability.Of[off](backend)
	m.off = m.off || m.convention.modeOf(&Gang{}) == ModeOff
	m.stores = m.description.Has(FeatureStorage)
	_, readsMarks := ability.Of[MemberReader](m.backend)
	m.splitsReplicas = m.stores && readsMarks && !m.description.Has(FeatureSubgroupIndexes)
	for _, s := range settings {
		if !m.description.Has(s.feature) {
			m.lacking = append(m.lacking, s)
		}
	}
	if options.Metrics != nil {
		m.metrics = newMetrics(m)
		if err := options.Metrics.Register(m.metrics); err != nil {
			return nil, fmt.Errorf("options.Metrics: %w", err)
		}
	}
	return m, nil
}

// Describe returns the backend's description. Its Rules also hold the RBAC permissions
// that the Manager uses for events and look-ups.
func (m *Manager) Describe() Description {
	description := m.description
	description.Features = slices.Clone(description.Features)
	description.SiblingPhrases = slices.Clone(description.SiblingPhrases)
	description.FailureReasons = slices.Clone(description.FailureReasons)
	description.Rules = nil
	if m.off {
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

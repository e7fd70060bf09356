package report

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gangkit/gangkit/internal/memory"
)

// Metrics are one Manager's part in the metrics of its backend. A nil *Metrics records nothing.
type Metrics struct {
	collector *collector
	bank      *memory.Bank
	waits     *memory.Memory[wait]
}

// A wait is what the gauge and the histogram know of one gang.
type wait struct {
	reason          string
	awaitsAdmission bool
}

// NewMetrics returns nil for a nil registerer. Managers on backends of one name share their series.
func NewMetrics(bank *memory.Bank, registerer prometheus.Registerer, backend string) (*Metrics, error) {
	if registerer == nil {
		return nil, nil
	}
	shared, err := register(registerer, newCollector(backend))
	if err != nil {
		return nil, err
	}
	m := &Metrics{collector: shared, bank: bank, waits: memory.New[wait](bank, memory.WaitLease)}
	shared.add(m)
	return m, nil
}

func register(registerer prometheus.Registerer, own *collector) (*collector, error) {
	err := registerer.Register(own)
	already, _ := errors.AsType[prometheus.AlreadyRegisteredError](err)
	if earlier, ok := already.ExistingCollector.(*collector); ok {
		return earlier, nil
	}
	return own, err
}

// Count records one operation.
func (m *Metrics) Count(operation, outcome string) {
	if m != nil {
		m.collector.operations.WithLabelValues(operation, outcome).Inc()
	}
}

// A Progress is how far a gang has come.
type Progress struct {
	// WaitsFor is empty if the gang does not wait.
	WaitsFor string
	// A gang with no group is neither pending nor admitted.
	IsPending, IsAdmitted bool
	HasPods               bool
	GroupCreated          time.Time
}

// Note records a gang's wait, and its group's admission.
func (m *Metrics) Note(gang memory.Gang, progress Progress) {
	if m == nil {
		return
	}
	before := m.waits.Update(gang, func(before wait) wait {
		// A running gang that falls back has been counted.
		isUncounted := before.awaitsAdmission || !progress.HasPods
		return wait{reason: progress.WaitsFor, awaitsAdmission: progress.IsPending && isUncounted}
	})
	if before.awaitsAdmission && progress.IsAdmitted {
		m.collector.admission.Observe(max(time.Since(progress.GroupCreated), 0).Seconds())
	}
}

type collector struct {
	operations *prometheus.CounterVec
	admission  prometheus.Histogram
	waiting    *prometheus.Desc

	mu       sync.Mutex
	managers []*Metrics
}

func newCollector(backend string) *collector {
	labels := prometheus.Labels{"backend": backend}
	return &collector{
		operations: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name:        "gangkit_operations_total",
			Help:        "Calls of ensure, release and nudge, and each give-way, by what they did or why they failed.",
			ConstLabels: labels,
		}, []string{"operation", "outcome"}),
		admission: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:        "gangkit_admission_duration_seconds",
			Help:        "Time from the creation of a group until the operator saw it admitted.",
			ConstLabels: labels,
			Buckets:     prometheus.ExponentialBuckets(1, 3, 12),
		}),
		waiting: prometheus.NewDesc("gangkit_groups_waiting", "Groups that wait, by reason.", []string{"reason"}, labels),
	}
}

func (c *collector) add(manager *Metrics) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.managers = append(c.managers, manager)
}

func (c *collector) Describe(descriptions chan<- *prometheus.Desc) {
	c.operations.Describe(descriptions)
	c.admission.Describe(descriptions)
	descriptions <- c.waiting
}

func (c *collector) Collect(samples chan<- prometheus.Metric) {
	c.operations.Collect(samples)
	c.admission.Collect(samples)
	for reason, gangs := range c.countWaiting() {
		samples <- prometheus.MustNewConstMetric(c.waiting, prometheus.GaugeValue, float64(gangs), reason)
	}
}

func (c *collector) countWaiting() map[string]int {
	c.mu.Lock()
	managers := slices.Clone(c.managers)
	c.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	waiting := map[string]int{}
	for _, manager := range managers {
		manager.bank.Sweep(ctx)
		for _, wait := range manager.waits.Values() {
			waiting[wait.reason]++
		}
	}
	delete(waiting, "")
	return waiting
}

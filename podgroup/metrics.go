package podgroup

import (
	"cmp"
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// metrics is the Manager's collector. A nil *metrics records nothing.
type metrics struct {
	manager    *Manager
	operations *prometheus.CounterVec
	admission  prometheus.Histogram
	waiting    *prometheus.Desc
}

func newMetrics(m *Manager) *metrics {
	backend := prometheus.Labels{"backend": m.description.Name}
	return &metrics{
		manager: m,
		operations: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name:        "gangkit_operations_total",
			Help:        "Calls of ensure, release and nudge, by what they did or why they failed.",
			ConstLabels: backend,
		}, []string{"operation", "outcome"}),
		admission: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:        "gangkit_admission_duration_seconds",
			Help:        "Time from the creation of a group until the operator saw it admitted.",
			ConstLabels: backend,
			Buckets:     prometheus.ExponentialBuckets(1, 3, 12),
		}),
		waiting: prometheus.NewDesc("gangkit_groups_waiting", "Groups that wait, by reason.", []string{"reason"}, backend),
	}
}

func (c *metrics) count(call string, operation Operation, err error) {
	if c == nil {
		return
	}
	outcome := cmp.Or(string(operation), "OK")
	if err != nil {
		outcome = string(reasonFor(err))
	}
	c.operations.WithLabelValues(call, outcome).Inc()
}

func (c *metrics) admitted(after time.Duration) {
	if c != nil {
		c.admission.Observe(max(after, 0).Seconds())
	}
}

func (c *metrics) Describe(descriptions chan<- *prometheus.Desc) {
	c.operations.Describe(descriptions)
	c.admission.Describe(descriptions)
	descriptions <- c.waiting
}

func (c *metrics) Collect(samples chan<- prometheus.Metric) {
	c.operations.Collect(samples)
	c.admission.Collect(samples)

	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	c.manager.sweep(ctx)
	waiting := map[Reason]int{}
	for _, notes := range c.manager.notes.snapshot() {
		for _, n := range notes {
			if reason := cmp.Or(n.explained, n.ensured); reason != "" {
				waiting[reason]++
			}
		}
	}
	for reason, count := range waiting {
		samples <- prometheus.MustNewConstMetric(c.waiting, prometheus.GaugeValue, float64(count), string(reason))
	}
}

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
	waits      memory[wait]
}

// A wait is what the gauge and the histogram know of one gang.
type wait struct {
	// ensured and explained are why the gang waits, according to those calls.
	ensured, explained Reason
	awaitsAdmission    bool
}

func newMetrics(m *Manager) *metrics {
	backend := prometheus.Labels{"backend": m.description.Name}
	return &metrics{
		manager: m,
		waits:   memory[wait]{lease: waitLease},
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

func (c *metrics) ensured(result Result) {
	if c == nil {
		return
	}
	var reason Reason
	if result.Status.waits() {
		reason = result.Status.Reason
	}
	pending := result.Group != nil && result.Group.Status.State == StatePending
	before := c.waits.update(result.subject, func(w wait) wait {
		if reason != w.ensured || result.Status.State == StateScheduled {
			w.explained = ""
		}
		// A running gang that falls back has been counted.
		return wait{ensured: reason, explained: w.explained, awaitsAdmission: pending && (w.awaitsAdmission || !result.live)}
	})
	if before.awaitsAdmission && !pending && result.Group != nil {
		c.admission.Observe(max(time.Since(result.Group.CreationTimestamp.Time), 0).Seconds())
	}
}

func (c *metrics) explained(s subject, status Status) {
	if c == nil {
		return
	}
	c.waits.update(s, func(w wait) wait {
		if !status.waits() {
			return wait{awaitsAdmission: w.awaitsAdmission}
		}
		w.explained = status.Reason
		return w
	})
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
	for _, entry := range c.waits.snapshot() {
		if reason := cmp.Or(entry.value.explained, entry.value.ensured); reason != "" {
			waiting[reason]++
		}
	}
	for reason, count := range waiting {
		samples <- prometheus.MustNewConstMetric(c.waiting, prometheus.GaugeValue, float64(count), string(reason))
	}
}

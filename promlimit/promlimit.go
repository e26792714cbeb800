// Package promlimit exports a limiter's metrics to Prometheus:
//
//	ratelimit_requests_total{policy,result}  result is allowed, refused or would_refuse
//	ratelimit_degraded_total{policy}
//	ratelimit_store_duration_seconds
//	ratelimit_store_up
//	ratelimit_keys
//	ratelimit_evictions_total
//
// Labels hold only the names of configured policies, never a key.
package promlimit

import (
	"context"
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/tally"
)

// Register adds the limiter's metrics to a registry, such as
// prometheus.DefaultRegisterer. To register several limiters, give each a label
// with [prometheus.WrapRegistererWith].
func Register(registerer prometheus.Registerer, limiter *ratelimit.PolicyLimiter) error {
	if registerer == nil || limiter == nil {
		return errors.New("promlimit: pass a registerer and a limiter that aren't nil")
	}
	c := &collector{counts: tally.ByPolicy[tally.Counts]{Limiter: limiter}, duration: prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "ratelimit_store_duration_seconds", Help: tally.DurationHelp, Buckets: tally.DurationBuckets,
	})}
	if err := registerer.Register(c); err != nil {
		return fmt.Errorf("promlimit: %w (for a second limiter, use prometheus.WrapRegistererWith)", err)
	}
	limiter.Observe(func(_ context.Context, e ratelimit.Event) {
		if c.counts.Of(e.Policy).Add(&e); e.StoreLatency > 0 {
			c.duration.Observe(e.StoreLatency.Seconds())
		}
	})
	return nil
}

var (
	requests  = prometheus.NewDesc("ratelimit_requests_total", tally.RequestsHelp, []string{"policy", "result"}, nil)
	degraded  = prometheus.NewDesc("ratelimit_degraded_total", tally.DegradedHelp, []string{"policy"}, nil)
	up        = prometheus.NewDesc("ratelimit_store_up", tally.UpHelp, nil, nil)
	keys      = prometheus.NewDesc("ratelimit_keys", tally.KeysHelp, nil, nil)
	evictions = prometheus.NewDesc("ratelimit_evictions_total", tally.EvictionsHelp, nil, nil)
)

type collector struct {
	counts   tally.ByPolicy[tally.Counts]
	duration prometheus.Histogram
}

func (c *collector) Describe(descs chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, descs) }

func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	for policy := range c.counts.Policies() {
		counts := c.counts.Of(policy)
		for result := range counts.ByResult {
			n := float64(counts.ByResult[result].Load())
			metrics <- prometheus.MustNewConstMetric(requests, prometheus.CounterValue, n, policy, ratelimit.Result(result).String())
		}
		metrics <- prometheus.MustNewConstMetric(degraded, prometheus.CounterValue, float64(counts.Degraded.Load()), policy)
	}
	status := c.counts.Limiter.Status()
	metrics <- prometheus.MustNewConstMetric(up, prometheus.GaugeValue, float64(tally.Up(status)))
	metrics <- prometheus.MustNewConstMetric(keys, prometheus.GaugeValue, float64(status.Keys))
	metrics <- prometheus.MustNewConstMetric(evictions, prometheus.CounterValue, float64(status.Evictions))
	c.duration.Collect(metrics)
}

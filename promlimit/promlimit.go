// Package promlimit exports a limiter's metrics to Prometheus. Call [Register] once for each
// limiter, and counting starts:
//
//	ratelimit_requests_total{policy,result}  checks that were allowed, refused or would_refuse
//	ratelimit_degraded_total{policy}         checks decided without the shared store
//	ratelimit_waited_total{policy}           checks that waited for their turn
//	ratelimit_waited_seconds_total{policy}   how long they waited
//	ratelimit_waiting                        callers that are waiting now
//	ratelimit_store_duration_seconds         the shared store's time for a decision
//	ratelimit_store_up                       0 while the store, or one of its nodes, is down
//	ratelimit_backlog_keys                   keys that wait to be written back after an outage
//	ratelimit_backlog_tokens                 their tokens
//	ratelimit_backlog_dropped_tokens_total   tokens that an outage may have miscounted
//	ratelimit_keys                           keys in this process's memory
//	ratelimit_evictions_total                keys forgotten because that was full
//
// Labels hold only the names of configured policies, or "in-flight" for MaxInFlight, and never a key.
package promlimit

import (
	"context"
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/metrics"
)

// Register adds the limiter's metrics to a registry, such as
// prometheus.DefaultRegisterer. To register several limiters, give each a label
// with [prometheus.WrapRegistererWith].
func Register(registerer prometheus.Registerer, limiter *ratelimit.PolicyLimiter) error {
	if registerer == nil || limiter == nil {
		return errors.New("promlimit: pass a registerer and a limiter that aren't nil")
	}

	c := newCollector(limiter)
	if err := registerer.Register(c); err != nil {
		return fmt.Errorf("promlimit: %w (for a second limiter, use prometheus.WrapRegistererWith)", err)
	}

	// An observer can't be removed, so it is added only once nothing can fail.
	limiter.Observe(func(_ context.Context, e ratelimit.Event) {
		c.counter.Add(&e)
		if e.StoreLatency > 0 {
			c.storeDuration.Observe(e.StoreLatency.Seconds())
		}
	})
	return nil
}

var (
	requestsDesc = prometheus.NewDesc("ratelimit_requests_total",
		"Checks, by policy and result.", []string{"policy", "result"}, nil)
	degradedDesc = prometheus.NewDesc("ratelimit_degraded_total",
		"Checks that were decided without the shared store.", []string{"policy"}, nil)
	waitedDesc = prometheus.NewDesc("ratelimit_waited_total",
		"Checks that waited for their turn, by the policy that held them up.", []string{"policy"}, nil)
	waitedSecondsDesc = prometheus.NewDesc("ratelimit_waited_seconds_total",
		"Time that those checks waited.", []string{"policy"}, nil)
	waitingDesc = prometheus.NewDesc("ratelimit_waiting",
		"Callers that are waiting for their turn.", nil, nil)
	storeUpDesc = prometheus.NewDesc("ratelimit_store_up",
		"0 while any of the shared store is left alone after failures, else 1.", nil, nil)
	backlogKeysDesc = prometheus.NewDesc("ratelimit_backlog_keys",
		"Keys that wait to be written back to the shared store.", nil, nil)
	backlogTokensDesc = prometheus.NewDesc("ratelimit_backlog_tokens",
		"Tokens that wait to be written back to the shared store.", nil, nil)
	droppedDesc = prometheus.NewDesc("ratelimit_backlog_dropped_tokens_total",
		"Tokens that were given up, and will never be written back.", nil, nil)
	keysDesc = prometheus.NewDesc("ratelimit_keys",
		"Keys held in this process's memory.", nil, nil)
	evictionsDesc = prometheus.NewDesc("ratelimit_evictions_total",
		"Keys whose usage was forgotten because memory was at its cap.", nil, nil)
)

// A collector reports one limiter's metrics at each scrape.
type collector struct {
	limiter       *ratelimit.PolicyLimiter
	counter       *metrics.Counter
	storeDuration prometheus.Histogram
}

func newCollector(limiter *ratelimit.PolicyLimiter) *collector {
	return &collector{
		limiter: limiter,
		counter: metrics.NewCounter(limiter),
		storeDuration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "ratelimit_store_duration_seconds",
			Help:    "Time that the shared store took over a decision.",
			Buckets: metrics.StoreLatencyBounds(),
		}),
	}
}

// Describe implements prometheus.Collector.
func (c *collector) Describe(ch chan<- *prometheus.Desc) {
	prometheus.DescribeByCollect(c, ch)
}

// Collect implements prometheus.Collector.
func (c *collector) Collect(ch chan<- prometheus.Metric) {
	for policy, counts := range c.counter.Counts() {
		for result, n := range counts.ByResult {
			ch <- counterMetric(requestsDesc, float64(n), policy, result.String())
		}
		ch <- counterMetric(degradedDesc, float64(counts.Degraded), policy)
		ch <- counterMetric(waitedDesc, float64(counts.Waited), policy)
		ch <- counterMetric(waitedSecondsDesc, counts.SecondsWaited, policy)
	}

	status := c.limiter.Status()
	var storeUp float64
	if status.Err == nil {
		storeUp = 1
	}
	ch <- gaugeMetric(waitingDesc, float64(status.Waiting))
	ch <- gaugeMetric(storeUpDesc, storeUp)
	ch <- gaugeMetric(backlogKeysDesc, float64(status.Backlog.Keys))
	ch <- gaugeMetric(backlogTokensDesc, float64(status.Backlog.Tokens))
	ch <- counterMetric(droppedDesc, float64(status.Backlog.Dropped))
	ch <- gaugeMetric(keysDesc, float64(status.Keys))
	ch <- counterMetric(evictionsDesc, float64(status.Evictions))

	c.storeDuration.Collect(ch)
}

func counterMetric(desc *prometheus.Desc, value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.CounterValue, value, labels...)
}

func gaugeMetric(desc *prometheus.Desc, value float64) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value)
}

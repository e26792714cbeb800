// Package otellimit exports a limiter's metrics through the OpenTelemetry API. Call [Register]
// once for each limiter, and counting starts:
//
//	ratelimit.requests{policy,result}  checks that were allowed, refused or would_refuse
//	ratelimit.degraded{policy}         checks decided without the shared store
//	ratelimit.waited{policy}           checks that waited for their turn
//	ratelimit.waited.time{policy}      how long they waited
//	ratelimit.waiting                  callers that are waiting now
//	ratelimit.store.duration           the shared store's time for a decision
//	ratelimit.store.up                 0 while the store, or one of its nodes, is down
//	ratelimit.backlog.keys             keys that wait to be written back after an outage
//	ratelimit.backlog.tokens           their tokens
//	ratelimit.backlog.dropped          tokens that an outage may have miscounted
//	ratelimit.keys                     keys in this process's memory
//	ratelimit.evictions                keys forgotten because that was full
//
// Attributes hold only the names of configured policies, or "in-flight" for MaxInFlight, and never a key.
package otellimit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/metrics"
)

const meterName = "github.com/ratelimit/ratelimit/otellimit"

// Register reports the limiter's metrics to a provider, such as
// otel.GetMeterProvider(). The attributes are added to all of them, and tell several
// limiters apart.
func Register(provider metric.MeterProvider, limiter *ratelimit.PolicyLimiter, attributes ...attribute.KeyValue) error {
	if provider == nil || limiter == nil {
		return errors.New("otellimit: pass a provider and a limiter that aren't nil")
	}

	c := &collector{
		limiter:    limiter,
		counter:    metrics.NewCounter(limiter),
		attributes: metric.WithAttributes(slices.Clone(attributes)...),
	}
	meter := provider.Meter(meterName)
	if err := c.makeInstruments(meter); err != nil {
		return fmt.Errorf("otellimit: %w", err)
	}
	_, err := meter.RegisterCallback(c.collect,
		c.requests, c.degraded, c.waited, c.waitedTime, c.waiting,
		c.evictions, c.storeUp, c.keys, c.backlogKeys, c.backlogTokens, c.dropped)
	if err != nil {
		return fmt.Errorf("otellimit: %w", err)
	}

	// The options are made once, so that recording a latency doesn't allocate them.
	recordOptions := []metric.RecordOption{c.attributes}
	limiter.Observe(func(ctx context.Context, e ratelimit.Event) {
		c.counter.Add(&e)
		if e.StoreLatency > 0 {
			c.storeDuration.Record(ctx, e.StoreLatency.Seconds(), recordOptions...)
		}
	})
	return nil
}

// A collector holds one limiter's instruments, and reports their values when the provider asks.
type collector struct {
	limiter    *ratelimit.PolicyLimiter
	counter    *metrics.Counter
	attributes metric.MeasurementOption // the caller's, which every measurement has

	requests      metric.Int64ObservableCounter
	degraded      metric.Int64ObservableCounter
	waited        metric.Int64ObservableCounter
	waitedTime    metric.Float64ObservableCounter
	waiting       metric.Int64ObservableGauge
	evictions     metric.Int64ObservableCounter
	storeUp       metric.Int64ObservableGauge
	keys          metric.Int64ObservableGauge
	backlogKeys   metric.Int64ObservableGauge
	backlogTokens metric.Int64ObservableGauge
	dropped       metric.Int64ObservableCounter
	storeDuration metric.Float64Histogram
}

// makeInstruments sets all of c's instruments, and returns the errors of any that failed.
func (c *collector) makeInstruments(meter metric.Meter) error {
	var errs []error
	var err error

	c.requests, err = meter.Int64ObservableCounter("ratelimit.requests",
		metric.WithDescription("Checks, by policy and result."),
		metric.WithUnit("{request}"))
	errs = append(errs, err)

	c.degraded, err = meter.Int64ObservableCounter("ratelimit.degraded",
		metric.WithDescription("Checks that were decided without the shared store."),
		metric.WithUnit("{request}"))
	errs = append(errs, err)

	c.waited, err = meter.Int64ObservableCounter("ratelimit.waited",
		metric.WithDescription("Checks that waited for their turn, by the policy that held them up."),
		metric.WithUnit("{request}"))
	errs = append(errs, err)

	c.waitedTime, err = meter.Float64ObservableCounter("ratelimit.waited.time",
		metric.WithDescription("Time that those checks waited."),
		metric.WithUnit("s"))
	errs = append(errs, err)

	c.waiting, err = meter.Int64ObservableGauge("ratelimit.waiting",
		metric.WithDescription("Callers that are waiting for their turn."),
		metric.WithUnit("{request}"))
	errs = append(errs, err)

	c.evictions, err = meter.Int64ObservableCounter("ratelimit.evictions",
		metric.WithDescription("Keys whose usage was forgotten because memory was at its cap."),
		metric.WithUnit("{key}"))
	errs = append(errs, err)

	c.storeUp, err = meter.Int64ObservableGauge("ratelimit.store.up",
		metric.WithDescription("0 while any of the shared store is left alone after failures, else 1."))
	errs = append(errs, err)

	c.keys, err = meter.Int64ObservableGauge("ratelimit.keys",
		metric.WithDescription("Keys held in this process's memory."),
		metric.WithUnit("{key}"))
	errs = append(errs, err)

	c.backlogKeys, err = meter.Int64ObservableGauge("ratelimit.backlog.keys",
		metric.WithDescription("Keys that wait to be written back to the shared store."),
		metric.WithUnit("{key}"))
	errs = append(errs, err)

	c.backlogTokens, err = meter.Int64ObservableGauge("ratelimit.backlog.tokens",
		metric.WithDescription("Tokens that wait to be written back to the shared store."),
		metric.WithUnit("{token}"))
	errs = append(errs, err)

	c.dropped, err = meter.Int64ObservableCounter("ratelimit.backlog.dropped",
		metric.WithDescription("Tokens that were given up, and will never be written back."),
		metric.WithUnit("{token}"))
	errs = append(errs, err)

	c.storeDuration, err = meter.Float64Histogram("ratelimit.store.duration",
		metric.WithDescription("Time that the shared store took over a decision."),
		metric.WithUnit("s"),
		metric.WithExplicitBucketBoundaries(metrics.StoreLatencyBounds()...))
	errs = append(errs, err)

	return errors.Join(errs...)
}

// collect is the metric.Callback of the observable instruments.
func (c *collector) collect(_ context.Context, o metric.Observer) error {
	for policy, counts := range c.counter.Counts() {
		policyAttr := attribute.String("policy", policy)
		for result, n := range counts.ByResult {
			resultAttr := attribute.String("result", result.String())
			o.ObserveInt64(c.requests, n, c.attributes, metric.WithAttributes(policyAttr, resultAttr))
		}
		ofPolicy := metric.WithAttributes(policyAttr)
		o.ObserveInt64(c.degraded, counts.Degraded, c.attributes, ofPolicy)
		o.ObserveInt64(c.waited, counts.Waited, c.attributes, ofPolicy)
		o.ObserveFloat64(c.waitedTime, counts.SecondsWaited, c.attributes, ofPolicy)
	}

	status := c.limiter.Status()
	var storeUp int64
	if status.Err == nil {
		storeUp = 1
	}
	o.ObserveInt64(c.waiting, int64(status.Waiting), c.attributes)
	o.ObserveInt64(c.storeUp, storeUp, c.attributes)
	o.ObserveInt64(c.backlogKeys, int64(status.Backlog.Keys), c.attributes)
	o.ObserveInt64(c.backlogTokens, status.Backlog.Tokens, c.attributes)
	o.ObserveInt64(c.dropped, int64(status.Backlog.Dropped), c.attributes)
	o.ObserveInt64(c.keys, int64(status.Keys), c.attributes)
	o.ObserveInt64(c.evictions, int64(status.Evictions), c.attributes)
	return nil
}

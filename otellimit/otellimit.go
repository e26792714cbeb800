// Package otellimit exports a limiter's metrics through the OpenTelemetry API:
//
//	ratelimit.requests{policy,result}  result is allowed, refused or would_refuse
//	ratelimit.degraded{policy}
//	ratelimit.store.duration
//	ratelimit.store.up
//	ratelimit.keys
//	ratelimit.evictions
//
// Attributes hold only the names of configured policies, never a key.
package otellimit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/tally"
)

// Register reports the limiter's metrics to a provider, such as
// otel.GetMeterProvider(). The attributes are added to all of them, and tell several
// limiters apart.
func Register(provider metric.MeterProvider, limiter *ratelimit.PolicyLimiter, attributes ...attribute.KeyValue) error {
	if provider == nil || limiter == nil {
		return errors.New("otellimit: pass a provider and a limiter that aren't nil")
	}
	meter := provider.Meter("github.com/ratelimit/ratelimit/otellimit")
	var errs [7]error
	var requests, degraded, evictions metric.Int64ObservableCounter
	var up, keys metric.Int64ObservableGauge
	var duration metric.Float64Histogram
	requests, errs[0] = meter.Int64ObservableCounter("ratelimit.requests", metric.WithDescription(tally.RequestsHelp), metric.WithUnit("{request}"))
	degraded, errs[1] = meter.Int64ObservableCounter("ratelimit.degraded", metric.WithDescription(tally.DegradedHelp), metric.WithUnit("{request}"))
	evictions, errs[2] = meter.Int64ObservableCounter("ratelimit.evictions", metric.WithDescription(tally.EvictionsHelp), metric.WithUnit("{key}"))
	up, errs[3] = meter.Int64ObservableGauge("ratelimit.store.up", metric.WithDescription(tally.UpHelp))
	keys, errs[4] = meter.Int64ObservableGauge("ratelimit.keys", metric.WithDescription(tally.KeysHelp), metric.WithUnit("{key}"))
	duration, errs[5] = meter.Float64Histogram("ratelimit.store.duration", metric.WithDescription(tally.DurationHelp), metric.WithUnit("s"),
		metric.WithExplicitBucketBoundaries(tally.DurationBuckets...))

	counted, common := &tally.ByPolicy[tally.Counts]{Limiter: limiter}, metric.WithAttributes(slices.Clone(attributes)...)
	_, errs[6] = meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		for name := range counted.Policies() {
			counts, policy := counted.Of(name), attribute.String("policy", name)
			for result := range counts.ByResult {
				o.ObserveInt64(requests, counts.ByResult[result].Load(), common,
					metric.WithAttributes(policy, attribute.String("result", ratelimit.Result(result).String())))
			}
			o.ObserveInt64(degraded, counts.Degraded.Load(), common, metric.WithAttributes(policy))
		}
		status := limiter.Status()
		o.ObserveInt64(up, tally.Up(status), common)
		o.ObserveInt64(keys, int64(status.Keys), common)
		o.ObserveInt64(evictions, int64(status.Evictions), common)
		return nil
	}, requests, degraded, evictions, up, keys)
	if err := errors.Join(errs[:]...); err != nil {
		return fmt.Errorf("otellimit: %w", err)
	}

	recordOptions := []metric.RecordOption{common}
	limiter.Observe(func(ctx context.Context, e ratelimit.Event) {
		if counted.Of(e.Policy).Add(&e); e.StoreLatency > 0 {
			duration.Record(ctx, e.StoreLatency.Seconds(), recordOptions...)
		}
	})
	return nil
}

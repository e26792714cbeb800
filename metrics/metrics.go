// Package metrics counts a limiter's events, for authors of metrics exporters. To
// export to Prometheus or OpenTelemetry, use the promlimit or otellimit module, which
// are built on it.
//
// An exporter gives each event to a [Counter], and reads the counts when it is asked
// for them. That costs a request far less than updating a labelled instrument does.
// The exporter records [ratelimit.Event.StoreLatency] in a histogram of its own, with
// [StoreLatencyBounds], and takes the condition of the store, the backlog and the waiters from
// [ratelimit.PolicyLimiter.Status].
package metrics

import (
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/perpolicy"
)

// A Counter counts one limiter's events, by policy. Make one with [NewCounter]. It is
// safe for concurrent use.
type Counter struct {
	policies *perpolicy.Map[liveCounts]
}

// numResults is how many values a ratelimit.Result has.
const numResults = ratelimit.WouldRefuse + 1

// liveCounts are the counts of one policy, in a form that requests can update without a lock.
type liveCounts struct {
	byResult [numResults]atomic.Int64
	degraded atomic.Int64
	waited   atomic.Int64
	// waitedMicros isn't in nanoseconds, which a thousand waiters would overflow in four months.
	waitedMicros atomic.Int64
}

// Counts are the events of one policy.
type Counts struct {
	// ByResult has an entry for every Result, even one that has not occurred.
	ByResult map[ratelimit.Result]int64
	// Degraded is how many of those checks were decided without the shared store.
	Degraded int64
	// Waited is how many of them this policy kept waiting, and SecondsWaited is for how long in all.
	Waited        int64
	SecondsWaited float64
}

// NewCounter returns a Counter for the policies of limiter. It does not observe the
// limiter by itself: call [Counter.Add] from your observer.
func NewCounter(limiter *ratelimit.PolicyLimiter) *Counter {
	if limiter == nil {
		panic("metrics: NewCounter: the limiter is nil; pass one")
	}
	return &Counter{policies: perpolicy.NewMap[liveCounts](limiter)}
}

// Add counts an event that the limiter reported. It does not keep e, and allocates
// only for a policy that it has not seen before.
func (c *Counter) Add(e *ratelimit.Event) {
	live := c.policies.Get(e.Policy)
	live.byResult[e.Result].Add(1)
	if e.Degraded {
		live.degraded.Add(1)
	}
	if e.Waited > 0 {
		live.waited.Add(1)
		live.waitedMicros.Add(e.Waited.Microseconds())
	}
}

// Counts returns the counts so far of each policy that is in use, by its name, and of "in-flight" if
// [ratelimit.MaxInFlight] reports to the limiter. One that has had no events is listed with zeros, and one
// that has been removed is forgotten. The names are safe to use as labels, since clients can't add to them.
func (c *Counter) Counts() map[string]Counts {
	names := c.policies.Prune().Names()
	counts := make(map[string]Counts, len(names))
	for _, name := range names {
		counts[name] = c.policies.Get(name).load()
	}
	return counts
}

func (live *liveCounts) load() Counts {
	byResult := make(map[ratelimit.Result]int64, numResults)
	for result := range numResults {
		byResult[result] = live.byResult[result].Load()
	}
	return Counts{
		ByResult:      byResult,
		Degraded:      live.degraded.Load(),
		Waited:        live.waited.Load(),
		SecondsWaited: float64(live.waitedMicros.Load()) / float64(time.Second/time.Microsecond),
	}
}

// StoreLatencyBounds returns the upper bounds, in seconds, of the buckets for a
// histogram of [ratelimit.Event.StoreLatency]. Leave out events whose latency is zero.
func StoreLatencyBounds() []float64 {
	return []float64{0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25}
}

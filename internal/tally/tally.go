// Package tally counts a limiter's events for the status page and the metrics
// modules, which read the counts when asked. That costs a request far less than a labelled
// instrument does.
package tally

import (
	"sync"
	"sync/atomic"

	"github.com/ratelimit/ratelimit"
)

// What the metrics mean, in both modules.
const (
	RequestsHelp  = "Checks, by policy and result."
	DegradedHelp  = "Checks that were decided without the shared store."
	DurationHelp  = "Time that the shared store took over a decision."
	UpHelp        = "0 while the shared store is left alone after failures, else 1."
	KeysHelp      = "Keys held in this process's memory."
	EvictionsHelp = "Keys whose usage was forgotten because memory was at its cap."
)

// DurationBuckets are the bounds of the store's latency, in seconds.
var DurationBuckets = []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25}

// Counts are one policy's events.
type Counts struct {
	ByResult [ratelimit.WouldRefuse + 1]atomic.Int64
	Degraded atomic.Int64
}

// Add counts an event.
func (c *Counts) Add(e *ratelimit.Event) {
	if c.ByResult[e.Result].Add(1); e.Degraded {
		c.Degraded.Add(1)
	}
}

// ByPolicy holds a T for each of a limiter's policies. An Event's Policy is a
// configured name, so clients can't add to it.
type ByPolicy[T any] struct {
	Limiter *ratelimit.PolicyLimiter
	values  sync.Map
	spare   atomic.Int64 // additions until removed policies are next forgotten
}

// Of returns a policy's value.
func (b *ByPolicy[T]) Of(policy string) *T {
	value, known := b.values.Load(policy)
	if !known {
		if b.spare.Add(-1) < 0 {
			b.Policies()
		}
		value, _ = b.values.LoadOrStore(policy, new(T))
	}
	return value.(*T)
}

// Policies returns the policies in force, and forgets all others.
func (b *ByPolicy[T]) Policies() ratelimit.Policies {
	policies := b.Limiter.Policies()
	for name := range b.values.Range {
		if _, current := policies[name.(string)]; !current {
			b.values.Delete(name)
		}
	}
	b.spare.Store(int64(len(policies)))
	return policies
}

// Up is the value of the gauge that says whether the store is in use.
func Up(status ratelimit.Status) int64 {
	if status.Err != nil {
		return 0
	}
	return 1
}

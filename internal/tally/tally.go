// Package tally counts a limiter's events for the metrics modules, which read the
// counts when they are scraped. That costs a request far less than a labelled
// instrument does.
package tally

import (
	"iter"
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

// A Tally has Counts for each policy. Its zero value is ready.
type Tally struct{ byPolicy sync.Map }

func (t *Tally) of(policy string) *Counts {
	counts, known := t.byPolicy.Load(policy)
	if !known {
		counts, _ = t.byPolicy.LoadOrStore(policy, new(Counts))
	}
	return counts.(*Counts)
}

// Add counts an event. Its Policy is a configured name, so clients can't add labels.
func (t *Tally) Add(e *ratelimit.Event) {
	counts := t.of(e.Policy)
	if counts.ByResult[e.Result].Add(1); e.Degraded {
		counts.Degraded.Add(1)
	}
}

// For yields the counts of each of the policies, used or not, and forgets all others.
func (t *Tally) For(policies ratelimit.Policies) iter.Seq2[string, *Counts] {
	return func(yield func(string, *Counts) bool) {
		for name := range t.byPolicy.Range {
			if _, current := policies[name.(string)]; !current {
				t.byPolicy.Delete(name)
			}
		}
		for name := range policies {
			if !yield(name, t.of(name)) {
				return
			}
		}
	}
}

// Up is the value of the gauge that says whether the store is in use.
func Up(status ratelimit.Status) int64 {
	if status.Err != nil {
		return 0
	}
	return 1
}

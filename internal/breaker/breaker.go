package breaker

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/redact"
	"github.com/ratelimit/ratelimit/internal/weaktimer"
)

const (
	failuresToOpen = 3
	// A success forgets failures only after this long. Otherwise, where a store can't name
	// its shards, the healthy ones would keep callers waiting on a dead one.
	failureMemory = time.Second

	probeInterval = 250 * time.Millisecond
	maxProbeKeys  = 64
)

// A breaker exists for a shard that has failed lately. A few failures open it, and it then
// probes the shard in the background until that answers. Its set's lock guards it.
type breaker struct {
	set   *Set
	shard string

	outage      error // set while the breaker is open
	failures    int
	lastCounted Attempt // attempts that began before it overlapped with the last failure
	lastFailure time.Time
	probeKeys   []string // of the latest failed calls, so that probes reach the server at fault
}

// countFailure reports whether this is the failure that opens the breaker.
func (b *breaker) countFailure(attempt Attempt, err error, keys []string) (opened bool) {
	b.lastFailure = time.Now()

	// Calls that overlapped count as one failure. A lost connection takes a whole
	// batch with it, and is no outage.
	if attempt < b.lastCounted {
		return false
	}
	b.lastCounted = Attempt(b.set.failures.Add(1))
	b.failures++
	if b.failures < failuresToOpen || b.outage != nil {
		return false
	}

	// Only the redacted text is kept, because this error goes to other callers.
	text := redact.Error(err, keys)
	if b.shard != "" {
		text = b.shard + ": " + text
	}
	b.outage = fmt.Errorf("%w: %s", b.set.config.Sentinel, text)
	weaktimer.AfterFunc(probeInterval, b, (*breaker).probe)
	return true
}

func (b *breaker) addProbeKey(key string) {
	if slices.Contains(b.probeKeys, key) {
		return
	}
	if len(b.probeKeys) == maxProbeKeys {
		b.probeKeys = slices.Delete(b.probeKeys, 0, 1)
	}
	b.probeKeys = append(b.probeKeys, key)
}

// probe runs on a timer, so that no request waits for a shard that may still be down. It
// takes the lock itself.
func (b *breaker) probe() {
	b.set.mu.Lock()
	keys := slices.Clone(b.probeKeys)
	b.set.mu.Unlock()

	var failed atomic.Bool
	var wg sync.WaitGroup
	for _, key := range keys {
		wg.Go(func() {
			if b.set.config.Probe(key) != nil {
				failed.Store(true)
			}
		})
	}
	wg.Wait()

	if failed.Load() {
		weaktimer.AfterFunc(probeInterval, b, (*breaker).probe)
		return
	}
	b.set.loggerFor(b.shard).Info("ratelimit: the store is back")
	b.set.mu.Lock()
	defer b.set.mu.Unlock()
	b.set.remove(b)
}

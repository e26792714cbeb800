// Package breaker tells a store that is down from one that lost a call, and keeps
// requests from waiting for it until it is back.
package breaker

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/redact"
	"github.com/ratelimit/ratelimit/internal/weaktimer"
)

const (
	failuresToOpen = 3
	// A success forgets failures only after this long. Otherwise the healthy nodes of
	// a cluster would keep callers waiting on a dead one.
	failureMemory = time.Second

	probeInterval = 250 * time.Millisecond
	maxProbeKeys  = 64
)

// A Breaker is closed while its store is in use. A few failures open it, and it then
// probes the store in the background until it answers. It is safe for concurrent use.
type Breaker struct {
	sentinel  error
	storeIsUp func(key string) bool

	outage   atomic.Pointer[error] // set while the breaker is open
	failures atomic.Int32

	mu          sync.Mutex
	lastFailure time.Time
	probeKeys   []string // of the latest failed calls, so that probes reach the node at fault
}

// New returns a closed breaker. While open, it calls storeIsUp with the keys of calls
// that failed, and has an outage that wraps sentinel.
func New(sentinel error, storeIsUp func(key string) bool) *Breaker {
	return &Breaker{sentinel: sentinel, storeIsUp: storeIsUp}
}

// Outage returns why the breaker is open, or nil if it is closed.
func (b *Breaker) Outage() error {
	if outage := b.outage.Load(); outage != nil {
		return *outage
	}
	return nil
}

// An Attempt is one call to the store, whose outcome the breaker is told.
type Attempt struct {
	breaker        *Breaker
	failuresBefore int32
}

// Begin starts an attempt.
func (b *Breaker) Begin() Attempt {
	return Attempt{breaker: b, failuresBefore: b.failures.Load()}
}

// Succeeded records that the store answered.
func (a Attempt) Succeeded() {
	b := a.breaker
	if b.failures.Load() == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Since(b.lastFailure) > failureMemory && b.Outage() == nil {
		b.forgetFailures()
	}
}

// Failed records that the store gave no answer about the keys.
func (a Attempt) Failed(err error, keys []string) {
	opened := a.countFailure(err, keys)
	if !opened {
		return
	}
	slog.Error("ratelimit: the store is down; until it is back, each policy's OnStoreError decides",
		"error", redact.Error(err, keys))
	weaktimer.AfterFunc(probeInterval, a.breaker, (*Breaker).probe)
}

// countFailure reports whether this is the failure that opens the breaker.
func (a Attempt) countFailure(err error, keys []string) (opened bool) {
	b := a.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lastFailure = time.Now()
	b.addProbeKeys(keys)

	// Calls that overlapped count as one failure. A lost connection takes a whole
	// batch with it, and is no outage.
	if b.failures.Load() != a.failuresBefore {
		return false
	}
	failures := b.failures.Add(1)
	if failures < failuresToOpen || b.Outage() != nil {
		return false
	}

	// Only the redacted text is kept, because this error goes to other callers.
	outage := fmt.Errorf("%w: %s", b.sentinel, redact.Error(err, keys))
	b.outage.Store(&outage)
	return true
}

func (b *Breaker) addProbeKeys(keys []string) {
	for _, key := range keys {
		if slices.Contains(b.probeKeys, key) {
			continue
		}
		if len(b.probeKeys) == maxProbeKeys {
			b.probeKeys = slices.Delete(b.probeKeys, 0, 1)
		}
		b.probeKeys = append(b.probeKeys, key)
	}
}

func (b *Breaker) forgetFailures() {
	b.failures.Store(0)
	b.probeKeys = nil
}

// probe runs on a timer, so that no request waits for a store that may still be down.
func (b *Breaker) probe() {
	if !b.allProbesSucceed() {
		weaktimer.AfterFunc(probeInterval, b, (*Breaker).probe)
		return
	}
	slog.Info("ratelimit: the store is back")

	b.mu.Lock()
	defer b.mu.Unlock()
	b.forgetFailures()
	b.outage.Store(nil)
}

func (b *Breaker) allProbesSucceed() bool {
	b.mu.Lock()
	keys := slices.Clone(b.probeKeys)
	b.mu.Unlock()

	var failed atomic.Bool
	var wg sync.WaitGroup
	for _, key := range keys {
		wg.Go(func() {
			if !b.storeIsUp(key) {
				failed.Store(true)
			}
		})
	}
	wg.Wait()
	return !failed.Load()
}

package ratelimit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/driver"
)

const (
	failuresToOpen = 3
	// A success forgets failures only after this long, or the healthy nodes of a
	// cluster would keep callers waiting on a dead one.
	failureMemory = time.Second
	probeInterval = 250 * time.Millisecond
	maxProbeKeys  = 64
)

// probeRule always has room, so that a probe writes. A store that is full or
// read-only still answers reads.
var probeRule = PerSecond(1000).rule("ratelimit-probe", "ratelimit-probe")

// doShared asks the shared store and, if it fails, lets the checks' strictest
// FailMode decide. It returns the ops that took part.
func (l *PolicyLimiter) doShared(ctx context.Context, action driver.Action, set *policySet, checks []Check, ops []driver.Op) (_ []driver.Op, t trip, _ error) {
	var start time.Time
	if l.observers.Load() != nil && l.shared.outage.Load() == nil {
		start = time.Now()
	}
	err := l.shared.do(ctx, action, ops)
	if !start.IsZero() {
		t.latency = time.Since(start)
	}
	switch {
	case err == nil:
		return ops, t, nil
	case action == driver.Peek:
		return nil, t, err
	case ctx.Err() == nil:
	case tightest(ops) == nil: // dry runs never fail
		return nil, t, nil
	default:
		return nil, t, ctx.Err()
	}
	t.degraded = true
	switch mode := set.strictestFailMode(checks); {
	case mode == FailClosed:
		return ops, t, err
	case mode == FailOpen && !provokable(err):
		return nil, t, nil
	}
	l.memory.do(action, ops)
	return ops, t, nil
}

func (set *policySet) strictestFailMode(checks []Check) FailMode {
	var given [FailClosed + 1]bool
	for i := range checks {
		if policy := set.find(&checks[i]); policy.rule != nil && !policy.rule.DryRun {
			given[policy.onStoreError] = true
		}
	}
	switch {
	case given[FailClosed]:
		return FailClosed
	case given[FailOpen] && !given[FailLocal]:
		return FailOpen
	}
	return FailLocal
}

// provokable reports whether err comes from a store that is up.
func provokable(err error) bool {
	return errors.Is(err, driver.ErrOverloaded) || errors.Is(err, driver.ErrUnreadable)
}

// A sharedStore is a Store behind a circuit breaker.
type sharedStore struct {
	store    Store
	outage   atomic.Pointer[error] // set while the store is left alone
	failures atomic.Int32
	warning  rate.Sometimes

	mu          sync.Mutex
	lastFailure time.Time
	probeKeys   []string // of the latest failed calls, so that probes reach the node at fault
}

func newSharedStore(store Store) *sharedStore {
	return &sharedStore{store: store, warning: rate.Sometimes{Interval: time.Minute}}
}

var opBuffers = sync.Pool{New: func() any { return new([]driver.Op) }}

// do leaves ops as they were if it fails. Its error is ctx's, or wraps ErrUnavailable.
func (s *sharedStore) do(ctx context.Context, action driver.Action, ops []driver.Op) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if outage := s.outage.Load(); outage != nil {
		return *outage
	}
	failuresBefore := s.failures.Load()
	// A copy crosses the interface, so that the caller's ops can stay on its stack.
	sent := opBuffers.Get().(*[]driver.Op)
	*sent = append((*sent)[:0], ops...)
	err := s.store.Do(ctx, action, *sent)
	if err == nil {
		copy(ops, *sent)
	}
	clear(*sent)
	opBuffers.Put(sent)

	if err == nil {
		s.succeeded()
		return nil
	}
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return err
	}
	keys := make([]string, len(ops))
	for i := range ops {
		keys[i] = ops[i].Key
	}
	if provokable(err) {
		s.warning.Do(func() {
			slog.WarnContext(ctx, "ratelimit: the store can't decide some calls; they are decided locally, or refused under FailClosed",
				"policy", ops[0].Rule.Label, "error", withoutKeys(err, keys))
		})
	} else {
		s.failed(failuresBefore, err, keys)
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

func (s *sharedStore) succeeded() {
	if s.failures.Load() == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.lastFailure) > failureMemory && s.outage.Load() == nil {
		s.failures.Store(0)
		s.probeKeys = nil
	}
}

// failed counts calls that overlapped as one failure: a lost connection takes a whole
// batch with it, and is no outage.
func (s *sharedStore) failed(failuresBefore int32, err error, keys []string) {
	s.mu.Lock()
	s.lastFailure = time.Now()
	for _, key := range keys {
		if !slices.Contains(s.probeKeys, key) {
			s.probeKeys = append(s.probeKeys[max(0, len(s.probeKeys)+1-maxProbeKeys):], key)
		}
	}
	opens := s.failures.CompareAndSwap(failuresBefore, failuresBefore+1) && failuresBefore+1 >= failuresToOpen && s.outage.Load() == nil
	var cause string
	if opens {
		// Only the text is kept: this error goes to other callers, whose keys are others.
		cause = withoutKeys(err, keys)
		s.outage.Store(new(fmt.Errorf("%w: %s", ErrUnavailable, cause)))
	}
	s.mu.Unlock()
	if opens {
		slog.Error("ratelimit: the store is down; until it is back, each policy's OnStoreError decides", "error", cause)
		afterWeak(probeInterval, s, (*sharedStore).probe)
	}
}

// probe runs on a timer, so that no request waits for a store that may still be down.
func (s *sharedStore) probe() {
	s.mu.Lock()
	keys := slices.Clone(s.probeKeys)
	s.mu.Unlock()
	var stillDown atomic.Bool
	var wg sync.WaitGroup
	for _, key := range keys {
		wg.Go(func() {
			ops := []driver.Op{{Rule: probeRule, Key: key, Cost: 1}}
			if err := s.store.Do(context.Background(), driver.Take, ops); err != nil && !provokable(err) {
				stillDown.Store(true)
			}
		})
	}
	if wg.Wait(); stillDown.Load() {
		afterWeak(probeInterval, s, (*sharedStore).probe)
		return
	}
	slog.Info("ratelimit: the store is back")
	s.mu.Lock()
	defer s.mu.Unlock()
	s.probeKeys = nil
	s.failures.Store(0)
	s.outage.Store(nil)
}

package lease

import (
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
)

const (
	// All that has ended within this time goes back in one call, which a busy store's batcher
	// adds to a trip that it makes anyway.
	sweepInterval = 50 * time.Millisecond

	maxOpsInCall = 256
)

// startSweeping uses a timer that holds the table, so that a limiter which is dropped still
// gives its tokens back.
func (t *Table) startSweeping() {
	if !t.sweepIsDue.Load() && t.sweepIsDue.CompareAndSwap(false, true) {
		time.AfterFunc(sweepInterval, t.sweep)
	}
}

// returns are the ops of one Adjust.
type returns struct {
	refunds []driver.Op
	ids     []memory.ID
}

// sweep gives back what is left of the leases that have ended, and forgets idle keys.
func (t *Table) sweep() {
	// This comes first, so that a key that is added behind the sweep sets the timer.
	t.sweepIsDue.Store(false)

	done := make(chan struct{})
	defer close(done)
	var calls []returns
	for i := range t.shards {
		calls = t.sweepShard(&t.shards[i], calls, done)
	}
	var wg sync.WaitGroup
	for _, call := range calls {
		wg.Go(func() { t.store.GiveBack(call.refunds, call.ids) })
	}
	wg.Wait()
}

func (t *Table) sweepShard(s *shard, calls []returns, done <-chan struct{}) []returns {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := t.now()
	for id, a := range s.accounts {
		if a.lease != nil && now >= a.lease.ends {
			a.endLease()
		}
		if len(a.ended) > 0 {
			calls = appendReturns(calls, a)
			a.swept = done
		} else if a.isIdle(now) {
			delete(s.accounts, id)
		}
	}

	if len(s.accounts) == 0 {
		s.accounts = nil // A map never gives memory back.
	} else {
		t.startSweeping()
	}
	return calls
}

// appendReturns puts each of an account's ended leases in another call, since no call may have
// a state twice.
func appendReturns(calls []returns, a *account) []returns {
	next := 0
	for _, refund := range a.takeBackEnded() {
		for next < len(calls) && len(calls[next].ids) == maxOpsInCall {
			next++
		}
		if next == len(calls) {
			calls = append(calls, returns{})
		}
		calls[next].refunds = append(calls[next].refunds, refund)
		calls[next].ids = append(calls[next].ids, a.id)
		next++
	}
	return calls
}

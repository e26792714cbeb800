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
	if !t.sweeping.Load() && t.sweeping.CompareAndSwap(false, true) {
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
	t.sweeping.Store(false)

	var calls []returns
	for i := range t.shards {
		calls = t.sweepShard(&t.shards[i], calls)
	}
	var wg sync.WaitGroup
	for _, call := range calls {
		wg.Go(func() { t.store.GiveBack(call.refunds, call.ids) })
	}
	wg.Wait()
}

func (t *Table) sweepShard(s *shard, calls []returns) []returns {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := t.now()
	for id, a := range s.accounts {
		if a.lease != nil && now >= a.lease.ends {
			a.endLease()
		}
		calls = appendReturns(calls, a)
		if a.lease == nil && a.renewal == nil && a.demand.isOver(now) {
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
	for _, l := range a.ended {
		for next < len(calls) && len(calls[next].ids) == maxOpsInCall {
			next++
		}
		if next == len(calls) {
			calls = append(calls, returns{})
		}
		calls[next].refunds = append(calls[next].refunds, l.takeBack())
		calls[next].ids = append(calls[next].ids, a.id)
		next++
	}
	a.ended = nil
	return calls
}

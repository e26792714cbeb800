package lease

import (
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
)

// All that has ended within this time goes back in one call, which a busy store's batcher
// adds to a trip that it makes anyway.
const sweepInterval = 50 * time.Millisecond

// startSweeping uses a timer that holds the table, so that a limiter which is dropped still
// gives its tokens back.
func (t *Table) startSweeping() {
	if !t.sweepIsDue.Load() && t.sweepIsDue.CompareAndSwap(false, true) {
		time.AfterFunc(sweepInterval, t.sweep)
	}
}

// A leftover is what one lease has to give back.
type leftover struct {
	refund driver.Op
	id     memory.ID
}

// sweep gives back what is left of the leases that have ended, and forgets idle keys.
func (t *Table) sweep() {
	// This comes first, so that a key that is added behind the sweep sets the timer.
	t.sweepIsDue.Store(false)

	done := make(chan struct{})
	defer close(done)
	var leftovers []leftover
	for i := range t.shards {
		leftovers = t.sweepShard(&t.shards[i], leftovers, done)
	}
	t.giveBack(leftovers)
}

func (t *Table) sweepShard(s *shard, leftovers []leftover, done <-chan struct{}) []leftover {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := t.now()
	for id, a := range s.accounts {
		if a.lease != nil && now >= a.lease.ends {
			a.endLease()
		}
		if len(a.ended) > 0 {
			leftovers = append(leftovers, a.takeBackEnded()...)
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
	return leftovers
}

// giveBack makes all the refunds at once, and waits for them.
func (t *Table) giveBack(leftovers []leftover) {
	var wg sync.WaitGroup
	for _, call := range memory.SplitIntoCalls(leftovers, func(l leftover) memory.ID { return l.id }) {
		refunds := make([]driver.Op, len(call))
		ids := make([]memory.ID, len(call))
		for i, l := range call {
			refunds[i] = l.refund
			ids[i] = l.id
		}
		wg.Go(func() { t.store.GiveBack(refunds, ids) })
	}
	wg.Wait()
}

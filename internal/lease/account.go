package lease

import (
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
	"github.com/ratelimit/ratelimit/internal/meter"
	"github.com/ratelimit/ratelimit/internal/outcome"
)

// A lease takes at most one part in this many of what is left, so that other processes find
// tokens too, and a key near its limit takes no lease at all.
const partsOfWhatIsLeft = 16

// An account is what the table knows of one state. The lock of its shard guards it.
type account struct {
	id     memory.ID
	scale  meter.Scale // of the latest op
	demand demand      // on that scale
	lease  *Lease      // or nil
	ended  []*Lease    // that have tokens to give back

	errand      *errand         // or nil
	swept       <-chan struct{} // closed once the last sweep's refunds have been made; or nil
	suspensions int
}

// An errand is a trip to the store for a lease, or with one. Any number of callers wait for it,
// so no caller's context ends it.
type errand struct {
	done chan struct{} // closed when err is set
	err  error
}

// held returns the tokens that the store counts, and that no request has had.
func (a *account) held() (tokens int64) {
	if a.lease != nil {
		tokens = a.lease.left
	}
	for _, l := range a.ended {
		tokens += l.left
	}
	return tokens
}

// ask counts an op's tokens, and returns how many were asked for lately on its scale. Demand starts
// again under another rule, or two plans that alternate would take leases only to give them back.
func (a *account) ask(op *driver.Op, now time.Duration) (recent int64) {
	if scale := outcome.ScaleOf(op.Rule); scale != a.scale {
		a.scale = scale
		a.demand = demand{windowStart: now}
	}
	return a.demand.add(op.Cost, now)
}

// isIdle reports whether the account can be forgotten.
func (a *account) isIdle(now time.Duration) bool {
	return a.lease == nil && a.errand == nil && a.suspensions == 0 && a.demand.isOver(now) && !a.isBeingSwept()
}

func (a *account) isBeingSwept() bool {
	select {
	case <-a.swept:
		return false
	default:
		return a.swept != nil
	}
}

func (a *account) endLease() {
	if a.lease != nil && a.lease.left > 0 {
		a.ended = append(a.ended, a.lease)
	}
	a.lease = nil
}

// takeBackAll ends the lease, and returns the refunds of all that the account held.
func (a *account) takeBackAll() []leftover {
	a.endLease()
	return a.takeBackEnded()
}

func (a *account) takeBackEnded() (refunds []leftover) {
	for _, l := range a.ended {
		refunds = append(refunds, leftover{refund: l.takeBack(), id: a.id})
	}
	a.ended = nil
	return refunds
}

// startErrand is for an op that the lease can't pay for. It may start none.
func (t *Table) startErrand(a *account, op *driver.Op, recent int64) {
	if recent == 0 && a.held() == 0 {
		return
	}
	wanted := driver.Op{Rule: op.Rule, Cost: op.Cost}
	mirrored := t.store.Peek(wanted, a.id)

	// The store must not refuse a request because of tokens that this very process holds. Nor may
	// it move them to another rule, as if they were spent.
	isNewRule := recent == 0
	if a.held() > 0 && (!mirrored.Fits || isNewRule) {
		refunds := a.takeBackAll()
		a.errand = &errand{done: make(chan struct{})}
		go t.bringBack(a, refunds)
		return
	}

	spare := min(recent, (outcome.Remaining(&mirrored)-op.Cost)/partsOfWhatIsLeft)
	if spare < op.Cost || lifeAfter(&mirrored) <= 0 {
		return
	}
	wanted.Key = strings.Clone(op.Key) // It may be a small part of a large request.
	wanted.Cost += spare
	a.endLease()
	a.errand = &errand{done: make(chan struct{})}
	go t.renew(a, wanted)
}

func (t *Table) renew(a *account, wanted driver.Op) {
	sent := t.now()
	taken, err := t.store.Acquire(wanted, a.id)
	if err != nil || !taken.Fits {
		t.endErrand(a, nil, err)
		return
	}
	t.endErrand(a, newLease(taken, sent), nil)
}

func (t *Table) bringBack(a *account, refunds []leftover) {
	t.giveBack(refunds)
	t.endErrand(a, nil, nil)
}

// endErrand takes the lock. The lease is nil unless the errand brought one.
func (t *Table) endErrand(a *account, l *Lease, err error) {
	s := t.shardOf(a.id)
	s.mu.Lock()
	defer s.mu.Unlock()
	a.lease = l
	a.errand.err = err
	close(a.errand.done)
	a.errand = nil
}

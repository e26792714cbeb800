package lease

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
	"github.com/ratelimit/ratelimit/internal/meter"
)

// A key that finds the table full, or is too long, takes its tokens a trip at a time.
const (
	shardCount   = 64
	keysPerShard = 256
	longestKey   = 1024
)

// A Store is where a table gets its tokens.
type Store interface {
	// Peek returns what this process's mirror makes of an op. It doesn't contact the store.
	Peek(op driver.Op, id memory.ID) driver.Op
	// Acquire performs a Take. After an error, any charge is given back.
	Acquire(op driver.Op, id memory.ID) (driver.Op, error)
	// GiveBack performs an Adjust, now or when the store is back.
	GiveBack(refunds []driver.Op, ids []memory.ID)
}

// A Table has one process's leases on one store. It is safe for concurrent use, and runs nothing
// while it is idle.
type Table struct {
	store      Store
	started    time.Time
	inUse      atomic.Bool // some op has been under a leased rule
	sweepIsDue atomic.Bool // a timer is set for the next sweep
	shards     [shardCount]shard
}

type shard struct {
	mu       sync.Mutex
	accounts map[memory.ID]*account
}

// NewTable returns a table with no leases.
func NewTable(store Store) *Table { return &Table{store: store, started: time.Now()} }

// IsInUse reports whether any op has been under a leased rule.
func (t *Table) IsInUse() bool { return t.inUse.Load() }

func (t *Table) now() time.Duration { return time.Since(t.started) }

func (t *Table) shardOf(id memory.ID) *shard { return &t.shards[id%shardCount] }

// accountOf needs the shard's lock to be held.
func (t *Table) accountOf(s *shard, id memory.ID) *account {
	a := s.accounts[id]
	if a != nil {
		return a
	}
	if s.accounts == nil {
		s.accounts = map[memory.ID]*account{}
	}
	a = &account{id: id, demand: demand{windowStart: t.now()}}
	s.accounts[id] = a
	t.inUse.Store(true)
	t.startSweeping()
	return a
}

// A Claim is one op's try at being paid for from a lease. The zero Claim has failed, and its op
// must go to the store by itself.
type Claim struct {
	lease  *Lease  // that has paid
	errand *errand // to wait for first
}

// IsPaid reports whether a lease has paid for the op, and given it its outcome.
func (c Claim) IsPaid() bool { return c.lease != nil }

// Claim pays for an op from a lease, or else starts to get one if the key is busy enough. It never
// waits, so that the leases of one call are asked for together. Pass the result to [Table.Await].
func (t *Table) Claim(op *driver.Op, id memory.ID) Claim {
	s := t.shardOf(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(op.Key) > longestKey || s.accounts[id] == nil && len(s.accounts) >= keysPerShard {
		return Claim{}
	}
	a, now := t.accountOf(s, id), t.now()
	recent := a.ask(op, now)

	if l := t.spend(a, op, now); l != nil {
		return Claim{lease: l}
	}
	if a.errand == nil && a.suspensions == 0 {
		t.startErrand(a, op, recent)
	}
	return Claim{errand: a.errand}
}

// Await finishes a claim. Its error is ctx's, or that of a store that has just failed.
func (t *Table) Await(ctx context.Context, claim Claim, op *driver.Op, id memory.ID) (Claim, error) {
	if claim.errand == nil {
		return claim, nil
	}
	select {
	case <-claim.errand.done:
	case <-ctx.Done():
		return Claim{}, ctx.Err()
	}
	if claim.errand.err != nil {
		return Claim{}, claim.errand.err
	}

	s := t.shardOf(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	return Claim{lease: t.spend(t.accountOf(s, id), op, t.now())}, nil
}

// spend returns the lease that has paid for an op, or nil.
//
// The outcome is the mirror's, less the tokens that this process holds. So it shows all that the
// process has heard since it took the lease, and a debt or a block stops the lease at once.
func (t *Table) spend(a *account, op *driver.Op, now time.Duration) *Lease {
	l := a.lease
	if l == nil || a.suspensions > 0 || l.left < op.Cost || !l.isFor(op.Rule, now) {
		return nil
	}
	mirrored := t.store.Peek(driver.Op{Rule: op.Rule, Cost: op.Cost}, a.id)
	used := max(0, mirrored.Used-a.held()) + op.Cost
	if used > op.Rule.Limit || mirrored.State.LockedUntil != 0 {
		return nil
	}

	l.left -= op.Cost
	op.State = mirrored.State
	op.Now = mirrored.Now
	op.Used = used
	op.Fits = true
	return l
}

// PutBack undoes a claim that was paid, in its lease and in its op's outcome.
func (t *Table) PutBack(claim Claim, op *driver.Op, id memory.ID) {
	op.Used -= op.Cost
	s := t.shardOf(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	a, l := t.accountOf(s, id), claim.lease
	if a.lease != l && l.left == 0 {
		a.ended = append(a.ended, l)
	}
	l.left += op.Cost
}

// Suspend gives back all of a state's tokens, and takes no more until resume is called. A reset
// needs that: it would leave a lease unpaid for, whose refund would then free others' tokens.
func (t *Table) Suspend(id memory.ID) (resume func()) {
	s := t.shardOf(id)
	s.mu.Lock()
	a := t.accountOf(s, id)
	a.suspensions++
	errand := a.errand
	s.mu.Unlock()
	if errand != nil {
		<-errand.done
	}

	s.mu.Lock()
	refunds, swept := a.takeBackAll(), a.swept
	s.mu.Unlock()
	t.giveBack(refunds)
	if swept != nil {
		<-swept
	}

	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		a.suspensions--
	}
}

// A Holding is what a table has of one state.
type Holding struct {
	Scale     meter.Scale // of the latest op that asked for a lease
	Unused    int64       // tokens that the store counts, and that no request has had
	Returning bool        // more such tokens are on their way back
}

// Holding returns the zero Holding for a state that the table doesn't know.
func (t *Table) Holding(id memory.ID) Holding {
	if !t.IsInUse() {
		return Holding{}
	}
	s := t.shardOf(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.accounts[id]
	if a == nil {
		return Holding{}
	}
	return Holding{Scale: a.scale, Unused: a.held(), Returning: a.isBeingSwept()}
}

// States returns the states on which the table may hold tokens.
func (t *Table) States() (ids []memory.ID) {
	for i := range t.shards {
		s := &t.shards[i]
		s.mu.Lock()
		ids = slices.AppendSeq(ids, maps.Keys(s.accounts))
		s.mu.Unlock()
	}
	return ids
}

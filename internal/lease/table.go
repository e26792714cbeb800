package lease

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
)

const (
	// A key that finds the table full, or is longer than this, takes its tokens a trip at a time.
	shardCount   = 64
	keysPerShard = 256
	longestKey   = 1024

	// A lease takes at most one part in this many of what is left, so that other processes find
	// tokens too, and a key near its limit takes no lease at all.
	partsOfWhatIsLeft = 16
)

// A Store is where a table gets its tokens.
type Store interface {
	// Remaining returns how many tokens the op's state is thought to have left.
	Remaining(op driver.Op, id memory.ID) int64
	// Acquire performs a Take. After an error, any charge is given back.
	Acquire(op driver.Op, id memory.ID) (driver.Op, error)
	// GiveBack performs an Adjust, now or when the store is back.
	GiveBack(refunds []driver.Op, ids []memory.ID)
}

// A Table has one process's leases on one store. It is safe for concurrent use, and runs nothing
// while it is idle.
type Table struct {
	store    Store
	started  time.Time
	sweeping atomic.Bool // a timer is set for the next sweep, or one is running
	shards   [shardCount]shard
}

type shard struct {
	mu       sync.Mutex
	accounts map[memory.ID]*account
}

// An account is what the table knows of one state.
type account struct {
	id      memory.ID
	demand  demand
	lease   *Lease   // or nil
	ended   []*Lease // that have tokens to give back
	renewal *renewal // set while the store is being asked
	// forgotten is set once the state was reset. The account is then out of the table.
	forgotten bool
}

// A renewal is one request for a lease, which any number of callers wait for.
type renewal struct {
	done chan struct{} // closed when err is set
	err  error
	// unwanted is set if the state was blocked meanwhile.
	unwanted bool
}

// NewTable returns a table with no leases.
func NewTable(store Store) *Table { return &Table{store: store, started: time.Now()} }

func (t *Table) now() time.Duration { return time.Since(t.started) }

func (t *Table) shardOf(id memory.ID) *shard { return &t.shards[id%shardCount] }

// Take pays for an op from a lease, which it first asks the store for if the key is busy enough.
// It returns nil if the op must go to the store by itself, and an error if the store has just failed.
func (t *Table) Take(ctx context.Context, op *driver.Op, id memory.ID) (*Lease, error) {
	if len(op.Key) > longestKey {
		return nil, nil
	}
	l, r := t.spendOrRenew(op, id)
	if r == nil {
		return l, nil
	}

	select {
	case <-r.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if r.err != nil {
		return nil, r.err
	}

	s := t.shardOf(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.accounts[id].spend(op, t.now()), nil
}

// spendOrRenew returns the lease that has paid, or a renewal to wait for, or neither.
func (t *Table) spendOrRenew(op *driver.Op, id memory.ID) (*Lease, *renewal) {
	s := t.shardOf(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.accounts[id] == nil && len(s.accounts) >= keysPerShard {
		return nil, nil
	}
	a, now := t.accountOf(s, id), t.now()
	recent := a.demand.add(op.Cost, now)

	if l := a.spend(op, now); l != nil {
		return l, nil
	}
	// Two plans that alternate on one key would otherwise end each other's leases.
	isOnAnotherPlan := a.lease != nil && now < a.lease.ends && !a.lease.isFor(op.Rule, now)
	if isOnAnotherPlan || recent == 0 {
		return nil, nil
	}
	if a.renewal == nil {
		t.startRenewal(a, op, recent)
	}
	return nil, a.renewal
}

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
	t.startSweeping()
	return a
}

// spend returns the lease that has paid for an op, or nil. The account may be nil.
func (a *account) spend(op *driver.Op, now time.Duration) *Lease {
	if a == nil || a.lease == nil || a.lease.left < op.Cost || !a.lease.isFor(op.Rule, now) {
		return nil
	}
	a.lease.spend(op, now)
	return a.lease
}

func (a *account) endLease() {
	if a.lease != nil && a.lease.left > 0 {
		a.ended = append(a.ended, a.lease)
	}
	a.lease = nil
}

// startRenewal asks for a lease, unless it would pay for no more than this op.
func (t *Table) startRenewal(a *account, op *driver.Op, recent int64) {
	wanted := driver.Op{Rule: op.Rule, Cost: op.Cost}
	spare := min(recent, (t.store.Remaining(wanted, a.id)-op.Cost)/partsOfWhatIsLeft)
	if spare < op.Cost {
		return
	}
	wanted.Key = strings.Clone(op.Key) // It may be a small part of a large request.
	wanted.Cost += spare
	a.endLease()
	a.renewal = &renewal{done: make(chan struct{})}
	// No caller's context can end it, since others wait for it too.
	go t.renew(a, wanted)
}

func (t *Table) renew(a *account, wanted driver.Op) {
	sent := t.now()
	taken, err := t.store.Acquire(wanted, a.id)

	s := t.shardOf(a.id)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && taken.Fits {
		a.lease = newLease(taken, sent, t.now(), a)
	}
	if a.renewal.unwanted {
		a.endLease()
	}
	a.renewal.err = err
	close(a.renewal.done)
	a.renewal = nil
}

// PutBack returns the tokens of an op whose call was refused after all.
func (t *Table) PutBack(l *Lease, op *driver.Op) {
	op.Used -= op.Cost
	s := t.shardOf(l.account.id)
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.account.forgotten {
		return
	}
	a := t.accountOf(s, l.account.id)
	if a.lease != l && l.left == 0 {
		a.ended = append(a.ended, l)
	}
	l.left += op.Cost
}

// Forget drops a state's leases, before a reset frees their tokens anyway.
func (t *Table) Forget(id memory.ID) {
	s := t.shardOf(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	if a := s.accounts[id]; a != nil {
		a.forgotten = true
		delete(s.accounts, id)
	}
}

// End hands out no more of a state's lease, nor of one that is on its way.
func (t *Table) End(id memory.ID) {
	s := t.shardOf(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	if a := s.accounts[id]; a != nil {
		a.endLease()
		if a.renewal != nil {
			a.renewal.unwanted = true
		}
	}
}

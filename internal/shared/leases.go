package shared

import (
	"context"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/journal"
	"github.com/ratelimit/ratelimit/internal/lease"
	"github.com/ratelimit/ratelimit/internal/memory"
	"github.com/ratelimit/ratelimit/internal/outcome"
)

// TakeLeased pays for an op from a lease. It returns neither result if the op must go to the
// store by itself. A Failure stands for the rest of the call too, which needn't ask again.
func (s *Store) TakeLeased(ctx context.Context, op *driver.Op, id memory.ID) (*lease.Lease, *Failure) {
	if err := ctx.Err(); err != nil {
		return nil, s.unsent(err)
	}
	l, err := s.leases.Take(ctx, op, id)
	if err != nil {
		return nil, s.unsent(err)
	}
	return l, nil
}

// PutBack returns an op's tokens to the lease that paid for it.
func (s *Store) PutBack(l *lease.Lease, op *driver.Op) { s.leases.PutBack(l, op) }

// A leaseStore is a Store as its leases see it.
type leaseStore struct{ *Store }

func (s leaseStore) Remaining(op driver.Op, id memory.ID) int64 {
	ops := []driver.Op{op}
	s.mirror.Do(driver.Peek, ops, []memory.ID{id})
	return outcome.Remaining(&ops[0])
}

func (s leaseStore) Acquire(op driver.Op, id memory.ID) (driver.Op, error) {
	ops, ids := []driver.Op{op}, []memory.ID{id}
	if failure := s.Take(context.Background(), ops, ids, nil); failure != nil {
		failure.Refuse(ops, ids)
		return driver.Op{}, failure.Err
	}
	return ops[0], nil
}

func (s leaseStore) GiveBack(refunds []driver.Op, ids []memory.ID) {
	// If the call may have been lost, the journal has counted its tokens as dropped.
	_ = s.Correct(context.Background(), refunds, ids, make([]*journal.Charge, len(ids)))
}

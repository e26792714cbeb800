package shared

import (
	"cmp"
	"context"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/journal"
	"github.com/ratelimit/ratelimit/internal/lease"
	"github.com/ratelimit/ratelimit/internal/memory"
	"github.com/ratelimit/ratelimit/internal/outcome"
)

// TakeFromLeases pays for the leased ops that it can, and appends a claim for every op. A Failure
// stands for the ops that are unpaid, which needn't ask the store again.
func (s *Store) TakeFromLeases(ctx context.Context, claims []lease.Claim, ops []driver.Op, ids []memory.ID) ([]lease.Claim, *Failure) {
	err := ctx.Err()
	for i, id := range ids {
		var claim lease.Claim
		if ops[i].Rule.Leased && err == nil {
			claim = s.leases.Claim(&ops[i], id)
		}
		claims = append(claims, claim)
	}

	for i, id := range ids {
		var claimErr error
		claims[i], claimErr = s.leases.Await(ctx, claims[i], &ops[i], id)
		err = cmp.Or(err, claimErr)
	}
	if err != nil {
		return claims, s.unsent(err)
	}
	return claims, nil
}

// PutBack undoes the claims that were paid, for a call that was refused after all.
func (s *Store) PutBack(claims []lease.Claim, ops []driver.Op, ids []memory.ID) {
	for i, claim := range claims {
		if claim.IsPaid() {
			s.leases.PutBack(claim, &ops[i], ids[i])
		}
	}
}

// DiscountLeases takes this process's unused tokens out of the usage that the mirror gave some ops.
func (s *Store) DiscountLeases(ops []driver.Op, ids []memory.ID) {
	for i, id := range ids {
		op := &ops[i]
		unused := s.leases.Holding(id).Unused
		if unused > 0 && !op.Rule.Uncounted {
			op.Used = max(0, op.Used-unused)
			op.Fits = op.Cost <= outcome.Remaining(op)
		}
	}
}

// A leaseStore is a Store as its leases see it.
type leaseStore struct{ *Store }

func (s leaseStore) Peek(op driver.Op, id memory.ID) driver.Op {
	ops := []driver.Op{op}
	s.mirror.Do(driver.Peek, ops, []memory.ID{id})
	return ops[0]
}

func (s leaseStore) Acquire(op driver.Op, id memory.ID) (driver.Op, error) {
	ops, ids := []driver.Op{op}, []memory.ID{id}
	if failure := s.take(context.Background(), ops, ids, nil); failure != nil {
		failure.Refuse(ops, ids)
		return driver.Op{}, failure.Err
	}
	return ops[0], nil
}

func (s leaseStore) GiveBack(refunds []driver.Op, ids []memory.ID) {
	// If the call may have been lost, the journal has counted its tokens as dropped.
	_ = s.Correct(context.Background(), refunds, ids, make([]*journal.Charge, len(ids)))
}

package shared

import (
	"cmp"
	"context"
	"sync"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/journal"
	"github.com/ratelimit/ratelimit/internal/lease"
	"github.com/ratelimit/ratelimit/internal/memory"
	"github.com/ratelimit/ratelimit/internal/meter"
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

// suspendLeases gives back the leases of some states, and takes none until resume is called.
func (s *Store) suspendLeases(ids []memory.ID) (resume func()) {
	resumes := make([]func(), len(ids))
	var wg sync.WaitGroup
	for i, id := range ids {
		wg.Go(func() { resumes[i] = s.leases.Suspend(id) })
	}
	wg.Wait()
	return func() {
		for _, resume := range resumes {
			resume()
		}
	}
}

// recallLeases gives back the leases of some states.
func (s *Store) recallLeases(ids []memory.ID) {
	resume := s.suspendLeases(ids)
	resume()
}

// A conflict reports whether tokens that are held on a scale are in an op's way.
type conflict func(op driver.Op, heldOn meter.Scale) bool

// chargesAnotherRule is the conflict of an op that would take unused tokens for spent ones.
func chargesAnotherRule(op driver.Op, heldOn meter.Scale) bool {
	return op.Cost > 0 && (!op.Rule.Leased || outcome.ScaleOf(op.Rule) != heldOn)
}

func doesNotFit(op driver.Op, _ meter.Scale) bool { return !op.Fits && !op.Rule.Uncounted }

// recallLeasesIf gives back the leases that are in the way of some ops, and reports whether
// there were any.
func (s *Store) recallLeasesIf(conflicts conflict, ops []driver.Op, ids []memory.ID) bool {
	var inTheWay []memory.ID
	for i, id := range ids {
		if scale, holds := s.leases.Holding(id); holds && conflicts(ops[i], scale) {
			inTheWay = append(inTheWay, id)
		}
	}
	if inTheWay == nil {
		return false
	}
	s.recallLeases(inTheWay)
	return true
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

package shared

import (
	"context"
	"sync"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
	"github.com/ratelimit/ratelimit/internal/meter"
	"github.com/ratelimit/ratelimit/internal/outcome"
)

// This file gives leases back early, where the store would take their unused tokens for spent ones.

// suspendLeases gives back the leases of some states, and takes none until resume is called. If ctx
// ends first, it returns ctx's error, and the leases still go back.
func (s *Store) suspendLeases(ctx context.Context, ids []memory.ID) (resume func(), err error) {
	resumed := make(chan struct{})
	var suspending sync.WaitGroup
	for _, id := range ids {
		suspending.Add(1)
		go func() {
			resumeOne := s.leases.Suspend(id)
			suspending.Done()
			<-resumed
			resumeOne()
		}()
	}
	suspended := make(chan struct{})
	go func() {
		suspending.Wait()
		close(suspended)
	}()

	select {
	case <-suspended:
		return func() { close(resumed) }, nil
	case <-ctx.Done():
		close(resumed)
		return nil, ctx.Err()
	}
}

// recallLeases gives back the leases of some states.
func (s *Store) recallLeases(ctx context.Context, ids []memory.ID) error {
	if len(ids) == 0 {
		return nil
	}
	resume, err := s.suspendLeases(ctx, ids)
	if err != nil {
		return err
	}
	resume()
	return nil
}

// A conflict reports whether tokens that are held on a scale are in an op's way.
type conflict func(op driver.Op, heldOn meter.Scale) bool

func chargesAnotherRule(op driver.Op, heldOn meter.Scale) bool {
	return op.Cost > 0 && (!op.Rule.Leased || outcome.ScaleOf(op.Rule) != heldOn)
}

func doesNotFit(op driver.Op, _ meter.Scale) bool { return !op.Fits && !op.Rule.Uncounted }

// leasesInTheWay returns the states whose leases conflict with their ops.
func (s *Store) leasesInTheWay(conflicts conflict, ops []driver.Op, ids []memory.ID) (inTheWay []memory.ID) {
	for i, id := range ids {
		holding := s.leases.Holding(id)
		holdsAny := holding.Unused > 0 || holding.Returning
		if holdsAny && conflicts(ops[i], holding.Scale) {
			inTheWay = append(inTheWay, id)
		}
	}
	return inTheWay
}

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
	if len(ids) == 0 || !s.leases.IsInUse() {
		return func() {}, nil
	}
	suspended := make(chan func())
	go func() {
		resume := s.suspendAll(ids)
		select {
		case suspended <- resume:
		case <-ctx.Done():
			resume()
		}
	}()
	select {
	case resume := <-suspended:
		return resume, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *Store) suspendAll(ids []memory.ID) (resume func()) {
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
func (s *Store) recallLeases(ctx context.Context, ids []memory.ID) error {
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

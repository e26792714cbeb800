package redisstore

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/ratelimit/ratelimit/driver"
)

// A part is the ops of a call that share a key, and so a slot.
type part struct {
	ops     []driver.Op
	indexes []int // where each op is in the call
}

func hasSeveralKeys(ops []driver.Op) bool {
	for i := 1; i < len(ops); i++ {
		if ops[i].Key != ops[0].Key {
			return true
		}
	}
	return false
}

// doByKey performs a call whose keys may be on different nodes, with a script for each.
func (s *Store) doByKey(ctx context.Context, action driver.Action, ops []driver.Op) error {
	parts := splitByKey(ops)

	var err error
	if action == driver.Take {
		err = s.takeParts(ctx, parts)
	} else {
		err = s.doParts(ctx, action, parts)
	}

	for _, p := range parts {
		for i, index := range p.indexes {
			ops[index] = p.ops[i]
		}
	}
	return err
}

func splitByKey(ops []driver.Op) []part {
	var parts []part
	for index, op := range ops {
		i := slices.IndexFunc(parts, func(p part) bool { return p.ops[0].Key == op.Key })
		if i < 0 {
			i = len(parts)
			parts = append(parts, part{})
		}
		parts[i].ops = append(parts[i].ops, op)
		parts[i].indexes = append(parts[i].indexes, index)
	}
	return parts
}

// doParts performs the action on all parts at once, so that they share a round trip.
func (s *Store) doParts(ctx context.Context, action driver.Action, parts []part) error {
	errs := make([]error, len(parts))
	var wg sync.WaitGroup
	for i, p := range parts {
		wg.Go(func() { errs[i] = s.batcher.Do(ctx, action, p.ops) })
	}
	wg.Wait()
	return cmp.Or(errs...)
}

// takeParts charges every part or none. It charges them in turn and gives back on a
// refusal, which can refuse too much for a moment, but never admits too much.
func (s *Store) takeParts(ctx context.Context, parts []part) error {
	charged, err := s.takeUntilRefused(ctx, parts)
	if charged == len(parts) {
		return nil
	}
	if err == nil {
		// One part refused. Those after it still need an answer, but no charge.
		err = s.doParts(ctx, driver.Decline, parts[charged+1:])
	}

	if charged == 0 {
		return err
	}
	if err != nil {
		go s.giveBack(parts[:charged]) // the caller has waited long enough
		return err
	}
	s.giveBack(parts[:charged])
	return nil
}

// takeUntilRefused charges parts until one refuses or fails, and returns how many it charged.
func (s *Store) takeUntilRefused(ctx context.Context, parts []part) (charged int, err error) {
	for i, p := range parts {
		if err := ctx.Err(); err != nil {
			return i, err
		}
		// A charge that has set out is seen through, or we couldn't know what to give back.
		if err := s.batcher.Do(context.WithoutCancel(ctx), driver.Take, p.ops); err != nil {
			return i, err
		}
		if anyRefuses(p.ops) {
			return i, nil
		}
	}
	return len(parts), nil
}

// giveBack undoes Takes. If that fails, the charges stand, which is the safe side.
func (s *Store) giveBack(parts []part) {
	var wg sync.WaitGroup
	for _, p := range parts {
		refunds := p.refunds()
		if len(refunds) > 0 {
			wg.Go(func() { _ = s.batcher.Do(context.Background(), driver.Adjust, refunds) })
		}
	}
	wg.Wait()
}

// refunds returns the ops that undo the part's Take.
func (p part) refunds() []driver.Op {
	var refunds []driver.Op
	for i := range p.ops {
		if p.ops[i].Fits { // a dry run that didn't fit wasn't charged
			refunds = append(refunds, p.ops[i].Correction(0))
		}
	}
	return refunds
}

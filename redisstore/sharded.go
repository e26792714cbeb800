package redisstore

import (
	"context"
	"slices"
	"sync"

	"github.com/ratelimit/ratelimit/driver"
)

// A part is the ops of a call that share a key, and so a slot.
type part struct {
	ops     []driver.Op
	indexes []int // in the call
}

// doByKey performs a call whose keys may be on different nodes. A Take charges them
// in turn and gives back on a refusal, which can refuse too much for a moment, but
// never admits too much.
func (s *Store) doByKey(ctx context.Context, action driver.Action, ops []driver.Op) (err error) {
	parts := s.split(ops)
	charged := 0
	for _, p := range parts {
		taking, stepCtx := action == driver.Take, ctx
		if taking {
			if err = ctx.Err(); err != nil {
				break
			}
			stepCtx = context.WithoutCancel(ctx) // or we couldn't know what to give back
		}
		if err = s.doAtOnce(stepCtx, action, p.ops); err != nil {
			break
		}
		if taking && refuses(p.ops) {
			action = driver.Decline
		} else if taking {
			charged++
		}
	}
	switch {
	case charged == 0 || charged == len(parts):
	case err != nil: // the caller has waited long enough
		go s.giveBack(parts[:charged])
	default:
		s.giveBack(parts[:charged])
	}
	for _, p := range parts {
		for i, index := range p.indexes {
			ops[index] = p.ops[i]
		}
	}
	return err
}

// split puts first a key that is known to be refused, so that a flood doesn't keep
// borrowing from a limit that it shares with others.
func (s *Store) split(ops []driver.Op) (parts []part) {
	for index, op := range ops {
		i := slices.IndexFunc(parts, func(p part) bool { return p.ops[0].Key == op.Key })
		if i < 0 {
			i, parts = len(parts), append(parts, part{})
		}
		parts[i].ops, parts[i].indexes = append(parts[i].ops, op), append(parts[i].indexes, index)
	}
	for i, p := range parts {
		if _, answered := s.refusals.recall(p.ops); answered && refuses(p.ops) {
			parts[0], parts[i] = p, parts[0]
			break
		}
	}
	return parts
}

// giveBack undoes Takes. If that fails, the charges stand, which is the safe side.
func (s *Store) giveBack(parts []part) {
	var wg sync.WaitGroup
	for _, p := range parts {
		var refunds []driver.Op
		for i := range p.ops {
			if p.ops[i].Fits {
				refunds = append(refunds, p.ops[i].Correction(0))
			}
		}
		if len(refunds) > 0 {
			wg.Go(func() { _ = s.doAtOnce(context.Background(), driver.Adjust, refunds) })
		}
	}
	wg.Wait()
}

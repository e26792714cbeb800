package redisstore

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/ratelimit/ratelimit/driver"
)

// A split is a call whose keys no one script reaches. Its parts are sent apart, but its
// error still speaks for the whole call.
type split struct {
	store *Store
	parts []*part
	size  int // how many ops the call has
}

// A part is the ops of a call that share a script.
type part struct {
	ops     []driver.Op
	indexes []int // where each op is in the call
	err     error // of the latest attempt
}

// doInParts performs a call with a script for each group of its ops.
func (s *Store) doInParts(ctx context.Context, action driver.Action, ops []driver.Op, reach reach) error {
	call := s.newSplit(slices.Clone(ops), reach)

	var err error
	if action == driver.Take {
		err = call.take(ctx)
	} else if onlyAsks(action) {
		err = call.ask(ctx, action, call.parts)
	} else {
		err = call.change(ctx, action)
	}
	if err != nil {
		return err
	}
	copy(ops, call.answers())
	return nil
}

func (s *Store) newSplit(ops []driver.Op, reach reach) *split {
	indexes := make([]int, len(ops))
	for i := range indexes {
		indexes[i] = i
	}

	call := &split{store: s, size: len(ops)}
	for _, together := range partition(indexes, func(i int) group { return reach.groupOf(&ops[i]) }) {
		p := &part{indexes: together}
		for _, i := range together {
			p.ops = append(p.ops, ops[i])
		}
		call.parts = append(call.parts, p)
	}
	return call
}

// answers returns the parts' ops in the call's order.
func (c *split) answers() []driver.Op {
	ops := make([]driver.Op, c.size)
	for _, p := range c.parts {
		for i, index := range p.indexes {
			ops[index] = p.ops[i]
		}
	}
	return ops
}

// sendAll sends the parts at once, so that they share a round trip and a timeout.
func (c *split) sendAll(ctx context.Context, action driver.Action, parts []*part) {
	var wg sync.WaitGroup
	for _, p := range parts {
		wg.Go(func() { p.err = c.store.doInOneScript(ctx, action, p.ops) })
	}
	wg.Wait()
}

// firstError returns the error of the first part that has one.
func firstError(parts []*part) error {
	for _, p := range parts {
		if p.err != nil {
			return p.err
		}
	}
	return nil
}

// ask performs an action that charges nothing, so that no failure leaves anything behind.
func (c *split) ask(ctx context.Context, action driver.Action, parts []*part) error {
	c.sendAll(ctx, action, parts)
	err := firstError(parts)
	if late, isLate := asLate(err); isLate {
		err = late.Err
	}
	if err == nil || changedNothing(err) || callerGaveUp(ctx, err) {
		return err
	}
	return fmt.Errorf("%w: %w", driver.ErrNotApplied, err)
}

// change performs an Adjust or a Reset. These can't be undone, so if only some parts were
// applied, it goes on with the others.
func (c *split) change(ctx context.Context, action driver.Action) error {
	c.sendAll(ctx, action, c.parts)
	cause := firstError(c.parts)
	if cause == nil || noneChanged(c.parts) {
		return cause
	}

	return c.finishLater(ctx, cause, func() error {
		awaitLateReplies(c.parts)
		if noneChanged(c.parts) {
			return firstError(c.parts)
		}
		return c.insist(action, c.parts)
	})
}

func noneChanged(parts []*part) bool {
	return !slices.ContainsFunc(parts, func(p *part) bool { return !changedNothing(p.err) })
}

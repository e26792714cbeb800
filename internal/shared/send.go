package shared

import (
	"context"
	"errors"
	"sync"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
	"github.com/ratelimit/ratelimit/internal/outcome"
	"github.com/ratelimit/ratelimit/internal/redact"
)

// ask sends a call, and mirrors the answer.
func (s *Store) ask(ctx context.Context, action driver.Action, ops []driver.Op, ids []memory.ID) error {
	ticket := s.mirror.Ticket()
	if err := s.send(ctx, action, ops); err != nil {
		return err
	}
	refused := action == driver.Take && outcome.Refused(ops)
	for i, id := range ids {
		s.journal.Record(memory.Answer{Ticket: ticket, Action: action, Op: &ops[i], ID: id, InRefusal: refused})
	}
	return nil
}

// send has the driver perform a call, and tells the breakers how that went. On an error,
// ops are as they were.
func (s *Store) send(ctx context.Context, action driver.Action, ops []driver.Op) error {
	attempt := s.breakers.Begin()
	err := s.doOnCopy(ctx, action, ops)
	switch {
	case err == nil:
		for i := range ops {
			s.breakers.Succeeded(ops[i].Key)
		}
	case CallerGaveUp(ctx, err):
		return err
	case storeIsUp(err):
		s.warn(ctx, err, ops)
	default:
		s.breakers.Failed(attempt, err, keysOf(ops))
	}
	return err
}

var opBuffers = sync.Pool{New: func() any { return new([]driver.Op) }}

// doOnCopy gives the driver a copy of ops, so that the caller's own can stay on its stack.
func (s *Store) doOnCopy(ctx context.Context, action driver.Action, ops []driver.Op) error {
	sent := opBuffers.Get().(*[]driver.Op)
	*sent = append((*sent)[:0], ops...)
	for i := range *sent {
		(*sent)[i].State = driver.State{} // It may be the mirror's.
	}
	err := s.driver.Do(ctx, action, *sent)
	if err == nil {
		for i, answered := range *sent {
			answered.Rule = ops[i].Rule // A store may have put its own copy there.
			ops[i] = answered
		}
	}
	clear(*sent)
	opBuffers.Put(sent)
	return err
}

// warn logs the error of a store that is up.
func (s *Store) warn(ctx context.Context, err error, ops []driver.Op) {
	pace, message := &s.undecidedWarning, "ratelimit: the store can't decide some calls"
	if errors.Is(err, driver.ErrOverloaded) {
		pace, message = &s.overloadWarning, "ratelimit: the store is overloaded, so it can't decide some calls"
	}
	pace.Do(func() {
		s.logger().WarnContext(ctx, message+"; they are decided locally, or refused under FailClosed",
			"policy", ops[0].Rule.Label, "error", redact.Error(err, keysOf(ops)))
	})
}

func keysOf(ops []driver.Op) []string {
	keys := make([]string, len(ops))
	for i := range ops {
		keys[i] = ops[i].Key
	}
	return keys
}

// storeIsUp reports whether err comes from a store that works, but couldn't decide
// this one call.
func storeIsUp(err error) bool {
	return errors.Is(err, driver.ErrOverloaded) ||
		errors.Is(err, driver.ErrUnreadable) ||
		errors.Is(err, driver.ErrUnsupported)
}

// CallerGaveUp reports whether err is only the end of the caller's own context.
func CallerGaveUp(ctx context.Context, err error) bool {
	return ctx.Err() != nil && errors.Is(err, ctx.Err())
}

package driver

import (
	"errors"
	"fmt"
)

// A store's error tells the limiter two things: whether the store is down, and whether
// the call may have changed anything. What the limiter admits without the store, it adds
// to the store later, unless that could count it twice.
//
// A plain error means that the store is down and the call may have been applied. So it is
// always safe, but may lose a charge. Wrap one of these where it is true.
var (
	// ErrNotApplied means that the store is down, and that the call certainly changed
	// nothing and never will, as when no connection could be made.
	ErrNotApplied = errors.New("the call didn't reach the store")

	// ErrOverloaded means that the store is up but too busy or too full, and changed
	// nothing. Like ErrUnreadable and ErrUnsupported, it is no outage and never fails
	// open, since clients can provoke it.
	ErrOverloaded = errors.New("the store is overloaded")

	// ErrUnreadable means that a state can't be read, and the call changed nothing.
	ErrUnreadable = errors.New("stored state can't be read")

	// ErrUnsupported is for an action or an algorithm that is newer than the store. It wraps
	// errors.ErrUnsupported and isn't the same value, which a store's client may return too.
	ErrUnsupported = fmt.Errorf("%w", errors.ErrUnsupported)
)

// A LateError is the error of a call that was sent, and whose reply may still come. The
// limiter decides without that reply, and puts the store right once it has it. A
// [Batcher] returns one when it times out, or its caller gives up.
type LateError struct {
	// Err is why the store stopped waiting. If it wraps ErrOverloaded, the store is up,
	// though the call may yet be applied.
	Err error

	// Wait blocks until the reply has come or been given up, which must take no more than
	// a few seconds. It returns the ops and the error that Do would have left. It is called
	// at most once.
	Wait func() ([]Op, error)
}

func (e *LateError) Error() string { return e.Err.Error() }

func (e *LateError) Unwrap() error { return e.Err }

package journal

import (
	"errors"

	"github.com/ratelimit/ratelimit/driver"
)

// A Fate is what has become of a change that was meant for the shared store.
type Fate uint8

// The fates.
const (
	// Unsent means that the store certainly lacks the change, so it can be sent.
	Unsent Fate = iota
	// UnderWay means that it was sent, and that the reply is awaited.
	UnderWay
	// Stored means that the store has it.
	Stored
	// Abandoned means that it is never sent again: the store may have it or not.
	Abandoned
)

// FateOf returns the fate of a call that a store ended with err.
func FateOf(err error) Fate {
	switch {
	case err == nil:
		return Stored
	case LateReplyOf(err) != nil:
		return UnderWay
	case errors.Is(err, driver.ErrNotApplied), errors.Is(err, driver.ErrOverloaded), isHopeless(err):
		return Unsent
	default:
		return Abandoned
	}
}

// LateReplyOf returns the reply that err says may still come, or nil.
func LateReplyOf(err error) *driver.LateError {
	late, _ := errors.AsType[*driver.LateError](err)
	if late == nil || late.Wait == nil {
		return nil
	}
	return late
}

// AwaitLateReply returns the outcome of a call that was under way. Its fate is final.
func AwaitLateReply(late *driver.LateError) ([]driver.Op, Fate, error) {
	ops, err := late.Wait()
	fate := FateOf(err)
	if fate == UnderWay {
		fate = Abandoned
	}
	return ops, fate, err
}

// isHopeless reports whether the store would refuse the same call again.
func isHopeless(err error) bool {
	return errors.Is(err, driver.ErrUnreadable) || errors.Is(err, driver.ErrUnsupported)
}

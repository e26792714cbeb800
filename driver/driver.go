// Package driver is for writing a [github.com/ratelimit/ratelimit.Store], the place where
// a limiter keeps what each key has spent. Applications don't need it.
//
// A store only loads and saves. This package does the arithmetic, so every algorithm, lockout
// and refund works on a new store with no code for it. The package's example is a whole store.
//
// # The one method
//
//	Do(ctx context.Context, action driver.Action, ops []driver.Op) error
//
// The [Action] says what to do, such as to take tokens. Each [Op] is one key under one [Rule],
// which is a policy in whole numbers. The store keeps one [State] for each pair of Rule.Name
// and Op.Key.
//
// Do first returns any error from [Action.Validate]. Then it does this as one atomic step:
//
//  1. load each op's State, or the zero State if there is none;
//  2. read the store's clock, and call [Apply];
//  3. save the State of each op that is marked Changed.
//
// Times are nanoseconds since the Unix epoch. A clock may be as coarse as a microsecond.
//
// A store may delete a State from the time that [State.Expires] gives, and needn't save one
// that has expired already. It should carry out a [Reset] even if it can't read the old State,
// since that is how a user clears one.
//
// # A store on a server
//
// Build it on a [Batcher], which implements Do. It gathers concurrent calls, holds them to a
// deadline, and passes them to one function of yours. There, a [Batch] lists the rows to read
// and write, and takes care of the details above. Batcher's example is a whole store too.
//
// When the server fails, the limiter carries on without it, and catches up later. For that it
// must know whether a failed call may have been counted; see [ErrNotApplied].
//
// # Testing
//
// Package [github.com/ratelimit/ratelimit/storetest] checks that a store decides as it must.
package driver

import (
	"fmt"
	"strconv"
	"time"
)

// An Action is what a call does to all of its ops.
type Action uint8

// A store may send these numbers to its server, so they never change.
const (
	// Take charges every op, or none if one that isn't a dry run doesn't fit.
	Take Action = 0
	// Decline is a Take that is already refused: it charges nothing, but may move
	// usage to the op's rule. Only a store that must split a call uses it.
	Decline Action = 1
	// Peek reports whether each op fits, and changes nothing.
	Peek Action = 2
	// Adjust corrects an earlier Take by Cost, which is negative for a refund. With no
	// Receipt, it records work that is already done.
	Adjust Action = 3
	// Reset forgets the state.
	Reset Action = 4
	// Block refuses the state for Op.BlockFor, or until a Reset.
	Block Action = 5
)

var actionNames = [...]string{Take: "Take", Decline: "Decline", Peek: "Peek", Adjust: "Adjust", Reset: "Reset", Block: "Block"}

// String returns the name of the action's constant.
func (a Action) String() string {
	if int(a) >= len(actionNames) {
		return "Action(" + strconv.Itoa(int(a)) + ")"
	}
	return actionNames[a]
}

// Validate returns an error for an action that [Apply] doesn't know. It wraps
// [ErrUnsupported].
func (a Action) Validate() error {
	if int(a) >= len(actionNames) {
		return fmt.Errorf("%w: action %d", ErrUnsupported, a)
	}
	return nil
}

// An Op is one key's part in a call. No two ops of a call share a state.
type Op struct {
	Rule    *Rule
	Key     string // may be a secret, of any length and any bytes
	Cost    int64
	Receipt Receipt // for Adjust: the Take being corrected
	// LockUntil, for Adjust, is the end of a lockout that began while the store was away.
	// The state's own lockout is extended to it, and the Adjust starts no other.
	LockUntil int64
	BlockFor  time.Duration // for Block; whole microseconds

	// State is set by the store before Apply. Apply updates it and sets the
	// other fields below.
	State   State
	Now     int64
	Used    int64 // tokens in use at Now; above the limit, a debt
	Fits    bool  // the rule had room for Cost
	Changed bool  // State must be saved
}

// Refuses reports whether the op, after Apply, refuses its call.
func (op *Op) Refuses() bool {
	return !op.Fits && !op.Rule.DryRun
}

// A Receipt identifies a charge, so that a late refund frees nothing that was
// spent by others.
type Receipt struct {
	Cost        int64
	Until       int64 // when the charge has refilled, or its window turns
	LockedUntil int64 // the end of the lockout that it started, if any
}

// Package driver holds the arithmetic of rate limiting, for people who write a
// ratelimit.Store. Applications don't need it.
//
// A store keeps one [State] for each pair of [Rule.Name] and [Op.Key], and
// does this as one atomic step:
//
//  1. load each op's State, the zero State if there is none;
//  2. read its clock and call [Apply];
//  3. save the State of each op marked Changed.
//
// It may forget a State from the time that [State.Expires] gives. Package
// storetest checks all of this.
//
// Times are nanoseconds since the Unix epoch. Given a clock that ticks in
// microseconds, every stored time is a whole microsecond and every unpacked
// number fits a float64, so the arithmetic can be mirrored exactly in Lua.
package driver

import (
	"cmp"
	"errors"
)

// A store wraps one of these errors when it is up but can't decide a call.
// Clients can provoke both, so the limiter neither counts them as an outage
// nor fails open on them.
var (
	ErrOverloaded = errors.New("too many calls are waiting for the store")
	ErrUnreadable = errors.New("stored state can't be read")
)

// An Action is what a call does to all of its ops.
type Action uint8

const (
	// Take charges every op, or none if one that isn't a dry run doesn't fit.
	Take Action = iota
	// Decline is a Take that is already refused: it charges nothing, but moves
	// usage to the op's rule. Only a store that must split a call uses it.
	Decline
	// Peek reports whether each op fits, and changes nothing.
	Peek
	// Adjust corrects an earlier Take by Cost, which is negative for a refund.
	Adjust
	// Reset forgets the state.
	Reset
)

// An Op is one key's part in a call. No two ops of a call share a state.
type Op struct {
	Rule    *Rule
	Key     string // may be a secret, of any length and any bytes
	Cost    int64
	Receipt Receipt // for Adjust: the Take being corrected

	// State is set by the store before Apply. Apply updates it and sets the
	// other fields below.
	State   State
	Now     int64
	Used    int64 // tokens in use at Now; above the limit, a debt
	Fits    bool  // the rule had room for Cost
	Changed bool  // State must be saved
}

// A Receipt identifies a charge, so that a late refund frees nothing that was
// spent by others.
type Receipt struct {
	Cost        int64
	Until       int64 // when the charge has refilled, or its window turns
	LockedUntil int64 // the end of the lockout that it started, if any
}

// Apply performs a call at time now. It is pure: it reads and writes only ops.
func Apply(action Action, ops []Op, now int64) {
	switch action {
	case Reset:
		for i := range ops {
			op := &ops[i]
			op.State, op.Now, op.Used, op.Fits, op.Changed = State{}, now, 0, true, true
		}
	case Adjust:
		for i := range ops {
			ops[i].adjust(now)
		}
	case Take, Decline, Peek:
		charge := action == Take
		for i := range ops {
			op := &ops[i]
			op.check(now)
			op.Changed = op.Changed && action != Peek
			charge = charge && !op.Refuses()
		}
		for i := 0; charge && i < len(ops); i++ {
			if op := &ops[i]; op.Fits {
				op.spend(op.Cost)
			}
		}
	}
}

// Take is Apply(Take, ...) for a call of this op alone.
func (op *Op) Take(now int64) {
	if op.check(now); op.Fits {
		op.spend(op.Cost)
	}
}

// check brings the state up to now and under the op's rule, and sees if the cost
// fits. Time passing is no change: the stored state would come to the same.
func (op *Op) check(now int64) {
	s, rule := &op.State, op.Rule
	op.Now, op.Changed = now, false
	if !rule.wrote(s) {
		op.Changed = s.Shape != 0
		rule.adopt(s, now)
	}
	if rule.Algorithm == Bucket { // the rule has the fraction unpacked already
		op.Used = s.advanceBucket(op.Now, rule.Tokens, int64(rule.Period))
	} else {
		op.Used = s.advance(now)
	}
	if s.LockedUntil != 0 {
		// A shorter lockout applies at once, but a plan with none is no way out of one.
		if latest := op.Now + int64(rule.Lockout); s.LockedUntil > latest && rule.Lockout > 0 {
			s.LockedUntil, op.Changed = latest, true
		}
		if s.LockedUntil <= op.Now {
			s.LockedUntil = 0
		}
	}
	op.Fits = s.LockedUntil == 0 && op.Used+op.Cost <= rule.Limit
}

func (op *Op) spend(tokens int64) {
	op.State.Counts += uint64(tokens)
	op.Used += tokens
	op.Changed = true
	if op.Rule.Lockout > 0 && op.State.LockedUntil == 0 && op.exhausted() {
		op.State.LockedUntil = op.Now + int64(op.Rule.Lockout)
	}
}

// exhausted reports whether there is room for neither the request's cost nor the usual one.
func (op *Op) exhausted() bool {
	return op.Used+min(cmp.Or(op.Receipt.Cost, op.Cost), op.Rule.Cost) > op.Rule.Limit
}

// adjust works under the rule that last wrote the state: moving the state back
// to the rule of an old charge would cap, and so forgive, what was spent since.
func (op *Op) adjust(now int64) {
	s := &op.State
	if s.Expires() <= now {
		*s = op.Rule.fresh()
	}
	if s.LockedUntil <= now {
		s.LockedUntil = 0
	}
	op.Now, op.Used, op.Fits, op.Changed = now, s.advance(now), true, true
	if op.Cost > 0 {
		op.spend(max(0, min(op.Cost, s.headroom(op.Used))))
		return
	}
	var credit int64
	if s.algorithm().family() == op.Rule.Algorithm.family() {
		credit = min(-op.Cost, op.Used, s.spent(), s.refundable(op.Receipt.Until, now))
	}
	s.Counts -= uint64(credit)
	op.Used = s.advance(now)
	if (credit > 0 || s.LockedUntil == op.Receipt.LockedUntil) && !op.exhausted() {
		s.LockedUntil = 0
	}
}

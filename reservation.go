package ratelimit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/ratelimit/ratelimit/driver"
)

// A Reservation is a charge that can still be corrected. One that is left alone
// stands, and one that was refused has nothing to correct. It is safe for
// concurrent use.
type Reservation struct {
	Decision Decision

	limiter *PolicyLimiter
	set     *policySet
	local   bool         // charged in memory while the shared store was failing
	outer   *Reservation // of an outer middleware
	// policies names every check, charged or not. It is nil if nothing was allowed.
	policies []string

	mu      sync.Mutex
	charges []driver.Op // not yet corrected

	// Room for the usual single check.
	onePolicy [1]string
	oneCharge [1]driver.Op
}

// Reserve charges the checks as [PolicyLimiter.Allow] does, for work whose true
// cost is known only afterwards. It never returns a nil Reservation.
func (l *PolicyLimiter) Reserve(ctx context.Context, checks ...Check) (*Reservation, error) {
	set := l.policies.Load()
	r := &Reservation{limiter: l, set: set}
	ops, trip, err := l.decide(ctx, driver.Take, set, checks, r.oneCharge[:0], &r.Decision)
	l.report(ctx, set, checks, ops, trip, err)
	if r.Decision.Allowed {
		r.local, r.policies = trip.degraded, r.onePolicy[:0]
		r.charges = slices.DeleteFunc(ops, func(op driver.Op) bool { return !op.Fits })
		for i := range checks {
			r.policies = append(r.policies, set.find(&checks[i]).name)
		}
	}
	return r, err
}

var errNoReservation = errors.New("ratelimit: the request has no reservation; give the middleware WithReservation")

// Settle changes what each key was charged under the named policy to cost, where 0
// means zero. A higher cost may leave a debt that refuses later requests; a lower one
// frees only what still counts, so it never credits a later window.
//
// Only the first Settle or Refund of a check has an effect, even if it fails. It
// goes ahead when ctx is cancelled.
func (r *Reservation) Settle(ctx context.Context, policy string, cost int) error {
	if r == nil {
		return errNoReservation
	}
	if cost < 0 {
		return fmt.Errorf("%w: Settle with %d, which is negative", ErrInvalidCost, cost)
	}
	reserved := true
	for ; r != nil; r = r.outer {
		if r.policies == nil {
			reserved = false
			continue
		}
		name := strings.ToLower(cmp.Or(policy, defaultPolicy))
		if found := r.set.find(&Check{Policy: name}); found != nil {
			name = found.name
		}
		if slices.Contains(r.policies, name) {
			return r.correct(ctx, name, int64(cost))
		}
	}
	if !reserved {
		return nil
	}
	return fmt.Errorf("%w %.128q: Settle needs a Check.Policy that was reserved", ErrUnknownPolicy, policy)
}

// Refund settles every check that is still unsettled at zero.
func (r *Reservation) Refund(ctx context.Context) error {
	if r == nil {
		return errNoReservation
	}
	return r.correct(ctx, "", 0)
}

// correct settles the charges of one policy, or of all if that is "".
func (r *Reservation) correct(ctx context.Context, policy string, cost int64) error {
	corrections := make([]driver.Op, 0, 2)
	r.mu.Lock()
	open := r.charges[:0]
	for i := range r.charges {
		if op := &r.charges[i]; policy != "" && ownerOf(op.Rule) != policy {
			open = append(open, *op)
		} else if op.Cost != cost {
			corrections = append(corrections, op.Correction(cost))
		}
	}
	r.charges = open
	r.mu.Unlock()
	if len(corrections) == 0 {
		return nil
	}
	l := r.limiter
	defer l.waiting.wakeFor(corrections)
	if l.shared == nil || r.local {
		l.memory.do(driver.Adjust, corrections)
		return nil
	}
	return l.shared.do(context.WithoutCancel(ctx), driver.Adjust, corrections)
}

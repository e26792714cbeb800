package ratelimit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/journal"
	"github.com/ratelimit/ratelimit/internal/memory"
)

// A Reservation is a charge that can still be corrected. One that is left alone
// stands, and one that was refused has nothing to correct. It is safe for
// concurrent use.
type Reservation struct {
	Decision Decision

	limiter *PolicyLimiter
	set     *policySet   // in which Settle finds the policy that it is given
	outer   *Reservation // of an outer middleware
	// inner lists what PolicyLimiters charged inside a Limiter of the user's own.
	inner *Reservation

	mu sync.Mutex
	// charges has an entry for each check, or is nil if the call wasn't allowed.
	charges   []charge
	oneCharge [1]charge // spares the usual single check an allocation
}

// A charge is one check's part in a Reservation.
type charge struct {
	policy *compiledPolicy
	// open is set while there is a charge that hasn't been corrected. Of the checks that
	// share an op, only the first has one.
	open bool
	id   memory.ID
	// local is set if the charge was made without the shared store. Corrections follow it.
	local *journal.Charge

	// These are the fields of the op that its Correction reads. A whole op would double
	// the size of a Reservation.
	rule  *driver.Rule
	key   string
	cost  int64
	state driver.State
}

// record notes an op of a call that was allowed.
func (c *charge) record(op *driver.Op, id memory.ID) {
	c.open = op.Fits && !op.Rule.Uncounted // A dry run that didn't fit wasn't charged.
	c.id = id
	c.rule = op.Rule
	c.key = op.Key
	c.cost = op.Cost
	c.state = op.State
}

func (c *charge) correction(cost int64) driver.Op {
	op := driver.Op{Rule: c.rule, Key: c.key, Cost: c.cost, State: c.state}
	return op.Correction(cost)
}

// Reserve charges the checks as [PolicyLimiter.Allow] does, for work whose true
// cost is known only afterwards. It never returns a nil Reservation.
func (l *PolicyLimiter) Reserve(ctx context.Context, checks ...Check) (*Reservation, error) {
	r, _, err := l.reserve(ctx, nil, checks)
	return r, err
}

// reserve is Reserve, with the binding of the middleware that calls, if one does. It also
// returns the store's time, or 0.
func (l *PolicyLimiter) reserve(ctx context.Context, bound *binding, checks []Check) (r *Reservation, now int64, err error) {
	finder := l.finder(bound)
	r = &Reservation{limiter: l, set: finder.set}
	now, err = l.take(ctx, finder, checks, &r.Decision, r)
	return r, now, err
}

// keepOne records the charge of a single check that was allowed.
func (r *Reservation) keepOne(policy *compiledPolicy, op *driver.Op, id memory.ID) {
	r.charges = r.oneCharge[:]
	r.charges[0].policy = policy
	r.charges[0].record(op, id)
}

// keep records the charges of a call that was allowed.
func (r *Reservation) keep(c *call) {
	r.charges = slices.Grow(r.oneCharge[:0], len(c.checks))[:len(c.checks)]

	// Ops are in the order of their first checks, and each is kept with that check.
	nextOp := 0
	for i, check := range c.checks {
		charge := &r.charges[i]
		charge.policy = check.policy
		firstOfItsOp := check.opIndex == nextOp
		if !firstOfItsOp {
			continue
		}
		charge.record(&c.ops[nextOp], c.ids[nextOp])
		if c.route.degraded != nil {
			charge.local = c.route.degraded.localCharges[nextOp]
		}
		nextOp++
	}
}

// wasCharged reports whether the request reached a PolicyLimiter, and was allowed.
func (r *Reservation) wasCharged() bool { return r.charges != nil || r.inner != nil }

var errNoReservation = errors.New("ratelimit: the request has no reservation; give the middleware WithReservation")

// Settle changes what each key was charged under the named policy to cost, where 0
// means zero. A higher cost may leave a debt that refuses later requests; a lower one
// frees only what still counts, so it never credits a later window.
//
// Only the first Settle or Refund of a check has an effect, even if it fails. It
// goes ahead when ctx is cancelled. While a shared store is down, the change is made in this
// process and written back later, so an error means that it may have been lost on its way.
func (r *Reservation) Settle(ctx context.Context, policy string, cost int) error {
	if r == nil {
		return errNoReservation
	}
	if cost < 0 {
		return fmt.Errorf("%w: Settle with %d, which is negative", ErrInvalidCost, cost)
	}

	allWereCharged := true
	for layer := r; layer != nil; layer = layer.outer {
		found, err := layer.settle(ctx, policy, int64(cost))
		if found {
			return err
		}
		allWereCharged = allWereCharged && layer.wasCharged()
	}
	if !allWereCharged {
		return nil // The policy may be that of a layer that skipped the request.
	}
	return fmt.Errorf("%w %.128q: Settle needs a Check.Policy that was reserved", ErrUnknownPolicy, policy)
}

// settle is Settle for one layer. It reports whether the layer has the policy.
func (r *Reservation) settle(ctx context.Context, policy string, cost int64) (found bool, err error) {
	for part := r; part != nil; part = part.inner {
		if part.charges == nil {
			continue
		}
		name := part.set.usageName(policy)
		if part.hasPolicy(name) {
			found = true
			err = cmp.Or(err, part.correct(ctx, name, cost))
		}
	}
	return found, err
}

func (r *Reservation) hasPolicy(name string) bool {
	for i := range r.charges {
		if r.charges[i].policy.name == name {
			return true
		}
	}
	return false
}

// Refund settles every check that is still unsettled at zero.
func (r *Reservation) Refund(ctx context.Context) error {
	if r == nil {
		return errNoReservation
	}
	var err error
	for part := r; part != nil; part = part.inner {
		err = cmp.Or(err, part.correct(ctx, everyPolicy, 0))
	}
	return err
}

// everyPolicy is no policy's name, since a name can't be empty.
const everyPolicy = ""

// correct changes the open charges of the named policy to cost.
func (r *Reservation) correct(ctx context.Context, name string, cost int64) error {
	corrections := make([]driver.Op, 0, fewChecks)
	ids := make([]memory.ID, 0, fewChecks)
	localCharges := make([]*journal.Charge, 0, fewChecks)

	r.mu.Lock()
	for i := range r.charges {
		charge := &r.charges[i]
		selected := name == everyPolicy || name == charge.policy.name
		if !charge.open || !selected {
			continue
		}
		charge.open = false
		if charge.cost != cost {
			corrections = append(corrections, charge.correction(cost))
			ids = append(ids, charge.id)
			localCharges = append(localCharges, charge.local)
		}
	}
	r.mu.Unlock()

	if len(corrections) == 0 {
		return nil
	}
	defer r.limiter.waiting.Wake(ids)
	return r.limiter.backend.adjust(ctx, corrections, ids, localCharges)
}

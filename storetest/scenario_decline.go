package storetest

import (
	"context"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
)

// No method of a limiter sends driver.Decline, so these scenarios call the store directly.

func declineChargesNothing(f *fixture) {
	f.use(eachAlgorithm(10))
	for name := range eachAlgorithm(10) {
		spender := check{Policy: name, Key: "spender"}
		newcomer := check{Policy: name, Key: "newcomer"}
		f.allow(withCost(spender, 7))

		// Both ops fit, so a Take would charge them.
		ops := f.decline(withCost(spender, 3), newcomer)
		f.wantOutcome(name+", a cost that just fits", ops[0], true, 7)
		f.wantOutcome(name+", a new key", ops[1], true, 0)

		// Each op reports on itself, whatever the other does.
		ops = f.decline(withCost(spender, 4), newcomer)
		f.wantOutcome(name+", a cost that is too high", ops[0], false, 7)
		f.wantOutcome(name+", a new key beside it", ops[1], true, 0)

		f.want(name+", admitted afterwards", f.admitted(4, spender), 3)
		f.want(name+", left for the new key", f.remaining(newcomer), 10)
	}
}

func declineSavesMovedUsage(f *fixture) {
	full := check{Key: "full"}
	half := check{Key: "half"}
	f.use(policies{"default": ratelimit.Per(10, day)})
	f.allow(withCost(full, 10), withCost(half, 5))

	f.use(policies{"default": ratelimit.PerMinute(10)})
	ops := f.decline(full, half)
	f.wantOutcome("the full key", ops[0], false, 10)
	f.wantOutcome("the half-full key", ops[1], true, 5)

	// In this time the new rule refills two tokens. Usage that was left under the
	// old rule would have refilled none.
	f.sleep(12 * time.Second)
	f.want("left for the full key", f.remaining(full), 2)
	f.want("left for the half-full key", f.remaining(half), 7)
}

func withCost(c check, cost int) check {
	c.Cost = cost
	return c
}

// decline sends the checks to the store as one Decline, and returns an op for each.
func (f *fixture) decline(checks ...check) []driver.Op {
	f.Helper()
	ops := f.opsFor(checks)
	f.must(f.store.Do(f.Context(), driver.Decline, ops))
	return ops
}

func (f *fixture) wantOutcome(what string, op driver.Op, fits bool, used int64) {
	f.Helper()
	f.want(what+": Fits", op.Fits, fits)
	f.want(what+": Used", op.Used, used)
}

// opsFor returns the ops that a limiter makes of the checks, under the policies in
// force. It learns them from a Peek, which changes nothing in the store.
func (f *fixture) opsFor(checks []check) []driver.Op {
	f.Helper()
	recorder := &recordingStore{store: f.store}
	limiter, err := ratelimit.NewLimiter(f.limiter.Policies(), ratelimit.WithStore(recorder))
	f.must(err)

	_, err = limiter.Peek(f.Context(), checks...)
	f.must(err)
	if len(recorder.ops) != len(checks) {
		f.Fatalf("the limiter sent %d ops for %d checks", len(recorder.ops), len(checks))
	}
	return recorder.ops
}

// A recordingStore passes calls on to a store, and keeps their ops as they were sent.
type recordingStore struct {
	store ratelimit.Store
	ops   []driver.Op
}

func (r *recordingStore) Do(ctx context.Context, action driver.Action, ops []driver.Op) error {
	r.ops = append(r.ops, ops...)
	return r.store.Do(ctx, action, ops)
}

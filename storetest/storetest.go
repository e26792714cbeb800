// Package storetest checks that a ratelimit.Store decides exactly as it must.
// Call [Run] or [RunSynctest] from a test in the store's own package.
package storetest

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
)

// start is the time at which every test begins: a midnight, in a leap year, late
// enough that no server's own clean-up takes the tests' state for expired.
var start = time.Date(2060, time.January, 30, 0, 0, 0, 0, time.UTC)

// Run tests a store that can be given a clock. newStore must return an empty
// store that takes the time from now, which moves in whole microseconds.
func Run(t *testing.T, newStore func(t *testing.T, now func() time.Time) ratelimit.Store) {
	for _, test := range tests() {
		t.Run(test.name, func(t *testing.T) {
			var elapsed atomic.Int64
			now := func() time.Time { return start.Add(time.Duration(elapsed.Load())) }
			test.run(&fixture{T: t, store: newStore(t, now), now: now, tick: time.Microsecond,
				sleep: func(d time.Duration) { elapsed.Add(int64(d)) }})
		})
	}
}

// RunSynctest tests a store that reads the time package's clock and talks to no
// server. Each test runs in a testing/synctest bubble, with a new, empty store.
func RunSynctest(t *testing.T, newStore func(t *testing.T) ratelimit.Store) {
	for _, test := range tests() {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(time.Until(start))
				test.run(&fixture{T: t, store: newStore(t), now: time.Now, tick: time.Nanosecond, sleep: time.Sleep})
			})
		})
	}
}

type test struct {
	name string
	run  func(*fixture)
}

func tests() []test { return slices.Concat(bucketScenarios, quotaScenarios, randomSequences()) }

type (
	check    = ratelimit.Check
	policies = ratelimit.Policies
)

// A fixture is a limiter on the store under test, and its clock.
type fixture struct {
	*testing.T
	store   ratelimit.Store
	limiter *ratelimit.PolicyLimiter
	now     func() time.Time
	sleep   func(time.Duration)
	tick    time.Duration // the clock's resolution
}

// use puts the policies in force. They fail closed, so that the limiter can't
// cover for a store that returns errors.
func (f *fixture) use(set policies) {
	f.Helper()
	closed := policies{}
	for name, p := range set {
		p.OnStoreError = ratelimit.FailClosed
		closed[name] = p
	}
	if f.limiter == nil {
		var err error
		f.limiter, err = ratelimit.NewLimiter(closed, ratelimit.WithStore(f.store))
		f.must(err)
		return
	}
	f.must(f.limiter.SetPolicies(closed))
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) allow(checks ...check) ratelimit.Decision {
	f.Helper()
	d, err := f.limiter.Allow(f.Context(), checks...)
	f.must(err)
	return d
}

func (f *fixture) reserve(checks ...check) *ratelimit.Reservation {
	f.Helper()
	r, err := f.limiter.Reserve(f.Context(), checks...)
	f.must(err)
	return r
}

func (f *fixture) remaining(c check) int {
	f.Helper()
	d, err := f.limiter.Peek(f.Context(), c)
	f.must(err)
	return d.Remaining
}

// admitted makes n calls and counts those that are allowed.
func (f *fixture) admitted(n int, checks ...check) (count int) {
	f.Helper()
	for range n {
		if f.allow(checks...).Allowed {
			count++
		}
	}
	return count
}

func (f *fixture) want(what string, got, want any) {
	f.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		f.Errorf("%s: got %v, want %v", what, got, want)
	}
}

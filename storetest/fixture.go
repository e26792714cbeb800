package storetest

import (
	"fmt"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
)

const (
	day  = 24 * time.Hour
	week = 7 * day
)

// These short names keep each step of a scenario on one line.
type (
	check    = ratelimit.Check
	policies = ratelimit.Policies
)

// A fixture is a limiter on the store under test, and the store's clock. Its
// methods end the test if the store returns an error.
type fixture struct {
	*testing.T
	store   ratelimit.Store
	limiter *ratelimit.PolicyLimiter // made by the first call of use
	now     func() time.Time         // in UTC
	sleep   func(time.Duration)
	tick    time.Duration // the clock's resolution
}

// use puts the policies in force. They fail closed, so that the limiter can't
// cover for a store that returns errors.
func (f *fixture) use(set policies) {
	f.Helper()
	failingClosed := policies{}
	for name, policy := range set {
		policy.OnStoreError = ratelimit.FailClosed
		failingClosed[name] = policy
	}

	if f.limiter != nil {
		f.must(f.limiter.SetPolicies(failingClosed))
		return
	}
	limiter, err := ratelimit.NewLimiter(failingClosed, ratelimit.WithStore(f.store))
	f.must(err)
	f.limiter = limiter
}

// useText is use for policies in their text form.
func (f *fixture) useText(text string) {
	f.Helper()
	set, err := ratelimit.ParsePolicies(text)
	f.must(err)
	f.use(set)
}

// eachAlgorithm returns a policy for each algorithm, under the algorithm's name.
// Each has a budget of n that takes at least a day to come back.
func eachAlgorithm(n int) policies {
	return policies{
		"bucket":  ratelimit.Per(n, day),
		"fixed":   ratelimit.FixedWindow(n, day),
		"sliding": ratelimit.SlidingWindow(n, day),
		"monthly": ratelimit.Monthly(n),
	}
}

// eachWayOfCounting is eachAlgorithm, with the windows that only format version 2 can hold.
func eachWayOfCounting(n int) policies {
	set := eachAlgorithm(n)
	set["calendar"] = ratelimit.Yearly(n).In(paris)
	set["first request"] = ratelimit.FixedWindow(n, day).FromFirstRequest()
	return set
}

func (f *fixture) allow(checks ...check) ratelimit.Decision {
	f.Helper()
	d, err := f.limiter.Allow(f.Context(), checks...)
	f.must(err)
	return d
}

// admitted makes n calls and counts those that are allowed.
func (f *fixture) admitted(n int, checks ...check) int {
	f.Helper()
	count := 0
	for range n {
		if f.allow(checks...).Allowed {
			count++
		}
	}
	return count
}

func (f *fixture) peek(checks ...check) ratelimit.Decision {
	f.Helper()
	d, err := f.limiter.Peek(f.Context(), checks...)
	f.must(err)
	return d
}

// remaining returns the tokens that the check's key has left, and spends none.
func (f *fixture) remaining(c check) int {
	f.Helper()
	return f.peek(c).Remaining
}

func (f *fixture) reset(checks ...check) {
	f.Helper()
	f.must(f.limiter.Reset(f.Context(), checks...))
}

func (f *fixture) usage(checks ...check) []ratelimit.Usage {
	f.Helper()
	usages, err := f.limiter.Usage(f.Context(), checks...)
	f.must(err)
	return usages
}

func (f *fixture) charge(checks ...check) {
	f.Helper()
	f.must(f.limiter.Charge(f.Context(), checks...))
}

func (f *fixture) block(d time.Duration, checks ...check) {
	f.Helper()
	f.must(f.limiter.Block(f.Context(), d, checks...))
}

func (f *fixture) reserve(checks ...check) *ratelimit.Reservation {
	f.Helper()
	r, err := f.limiter.Reserve(f.Context(), checks...)
	f.must(err)
	return r
}

// reserveAndSettle reserves the check, and at once changes its cost to finalCost.
func (f *fixture) reserveAndSettle(c check, finalCost int) {
	f.Helper()
	f.must(f.reserve(c).Settle(f.Context(), c.Policy, finalCost))
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// want fails the test unless got and want print alike, which lets an untyped
// constant stand for any kind of integer.
func (f *fixture) want(what string, got, want any) {
	f.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		f.Errorf("%s: got %v, want %v", what, got, want)
	}
}

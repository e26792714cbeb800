package main

import (
	"time"

	"github.com/ratelimit/ratelimit"
)

// methodRows times the limiter's own methods, which have no peer.
func methodRows(*round) []row {
	return []row{
		methodRow("Allow, bucket", "a", callAllow),
		methodRow("Allow, fixed window", "fixed", callAllow),
		methodRow("Allow, sliding window", "sliding", callAllow),
		methodRow("Allow, month", "monthly", callAllow),
		methodRow("Allow, days in a time zone", "calendar", callAllow),
		methodRow("Allow, from the first request", "first", callAllow),
		overrideRow("Allow, 100,000 keys on a named bucket", func(int) *ratelimit.Policy { return nil }),
		overrideRow("Allow, each with its own bucket", func(i int) *ratelimit.Policy {
			return new(ratelimit.PerHour(1000 + i))
		}),
		overrideRow("Allow, each with its own month and billing day", func(i int) *ratelimit.Policy {
			return new(ratelimit.Monthly(1000 + i).From(time.Unix(1_600_000_000+int64(i)*600, 0)))
		}),
		methodRow("Usage", "a", callUsage),
		methodRow("Charge", "a", callCharge),
		methodRow("Peek", "a", callPeek),
		methodRow("Wait, with tokens left", "a", callWait),
		methodRow("Reserve", "a", callReserve),
		methodRow("Reserve and Settle", "a", callReserveAndSettle),
	}
}

// methodRow times a method for each client in turn, under one of featurePolicies.
func methodRow(name, policy string, method func(*ratelimit.PolicyLimiter, ratelimit.Check) (allowed bool)) row {
	setUp := func(*round) func() call {
		l := newLimiter()
		keys := shuffledKeys(clients, 1)
		return func() call {
			return func(i int) bool { return method(l, ratelimit.Check{Policy: policy, Key: keys[i%clients]}) }
		}
	}
	return row{
		name:       name,
		warmUp:     clients,
		calls:      500_000,
		contenders: []contender{{name: "ratelimit", setUp: setUp}},
	}
}

// overrideRow times Allow for each of many customers in turn.
func overrideRow(name string, overrideOf func(customer int) *ratelimit.Policy) row {
	const customers = 100_000
	setUp := func(*round) func() call {
		l := newLimiter()
		checks := make([]ratelimit.Check, customers)
		for i, key := range shuffledKeys(customers, 1) {
			checks[i] = ratelimit.Check{Policy: "a", Key: key, Override: overrideOf(i)}
		}
		return func() call {
			return func(i int) bool { return callAllow(l, checks[i%customers]) }
		}
	}
	return row{
		name:       name,
		warmUp:     customers,
		calls:      500_000,
		contenders: []contender{{name: "ratelimit", setUp: setUp}},
	}
}

func callUsage(l *ratelimit.PolicyLimiter, c ratelimit.Check) bool {
	return must(l.Usage(background, c))[0].Remaining > 0
}

func callCharge(l *ratelimit.PolicyLimiter, c ratelimit.Check) bool {
	return l.Charge(background, c) == nil
}

func callAllow(l *ratelimit.PolicyLimiter, c ratelimit.Check) bool {
	d, _ := l.Allow(background, c)
	return d.Allowed
}

func callPeek(l *ratelimit.PolicyLimiter, c ratelimit.Check) bool {
	return must(l.Peek(background, c)).Allowed
}

func callWait(l *ratelimit.PolicyLimiter, c ratelimit.Check) bool {
	return l.Wait(background, c) == nil
}

func callReserve(l *ratelimit.PolicyLimiter, c ratelimit.Check) bool {
	return must(l.Reserve(background, c)).Decision.Allowed
}

func callReserveAndSettle(l *ratelimit.PolicyLimiter, c ratelimit.Check) bool {
	r := must(l.Reserve(background, c))
	if !r.Decision.Allowed {
		return false
	}
	return r.Settle(background, c.Policy, 2) == nil
}

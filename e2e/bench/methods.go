package main

import "github.com/ratelimit/ratelimit"

// methodRows times the limiter's own methods, which have no peer.
func methodRows(*round) []row {
	return []row{
		methodRow("Allow, bucket", "a", callAllow),
		methodRow("Allow, fixed window", "fixed", callAllow),
		methodRow("Allow, sliding window", "sliding", callAllow),
		methodRow("Allow, month", "monthly", callAllow),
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

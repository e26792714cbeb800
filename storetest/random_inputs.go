package storetest

import (
	"math/rand/v2"
	"time"

	"github.com/ratelimit/ratelimit"
)

// A seed stands for one sequence only while the same numbers are drawn in the same order.
// Adding, removing or moving a draw changes what every sequence tests.

// pick returns one of the choices. A choice that is listed twice is twice as likely.
func pick[T any](random *rand.Rand, choices ...T) T {
	return choices[random.IntN(len(choices))]
}

// randomPause returns a whole number of microseconds, which every store's clock can show.
func (s *sequence) randomPause() time.Duration {
	rareBound := pick(s.random, time.Second, 12*day)
	bound := pick(s.random, time.Millisecond, 300*time.Millisecond, time.Second, time.Minute, rareBound)
	return time.Duration(s.random.Int64N(int64(bound))).Truncate(time.Microsecond)
}

func (s *sequence) randomAlgorithm() ratelimit.Algorithm {
	return pick(s.random,
		ratelimit.AlgorithmBucket, ratelimit.AlgorithmBucket,
		ratelimit.AlgorithmFixed,
		ratelimit.AlgorithmSliding, ratelimit.AlgorithmSliding,
		ratelimit.AlgorithmMonthly,
	)
}

func (s *sequence) randomLimit(algorithm ratelimit.Algorithm) limit {
	tokens := 1 + s.random.Int64N(12)
	period := pick(s.random, 700*time.Millisecond, time.Second, time.Minute, 11*day)
	burst := 4 + s.random.IntN(6)

	var l limit
	switch algorithm {
	case ratelimit.AlgorithmBucket:
		l.Policy = ratelimit.Policy{Rate: ratelimit.Per(int(tokens), period).Rate, Burst: burst}
		l.refillTokens = tokens
		l.refillPeriod = period
	case ratelimit.AlgorithmFixed:
		l.Policy = ratelimit.FixedWindow(burst*s.windowScale, period)
	case ratelimit.AlgorithmSliding:
		l.Policy = ratelimit.SlidingWindow(burst*s.windowScale, period)
	case ratelimit.AlgorithmMonthly:
		l.Policy = ratelimit.Monthly(burst * s.windowScale)
	}

	l.Cost = pick(s.random, 0, 0, 2)
	l.Lockout = pick(s.random, 0, 0, time.Second, time.Hour)
	return l
}

// randomChecks returns one to three checks, each on an account of its own.
func (s *sequence) randomChecks() []check {
	var checks []check
	seen := map[account]bool{}
	for range pick(s.random, 1, 1, 2, 3) {
		c := s.randomCheck()
		if !seen[accountOf(c)] {
			seen[accountOf(c)] = true
			checks = append(checks, c)
		}
	}
	return checks
}

func (s *sequence) randomCheck() check {
	c := check{
		Policy: pick(s.random, "a", "a", "b", "b", "trial"),
		Plan:   pick(s.random, "", "", "", "", "pro"),
		Key:    pick(s.random, "k", "k", "j"),
		Cost:   pick(s.random, 1, 1, 2, 4),
	}
	if !s.limitOf(c).isBucket() {
		c.Cost *= s.windowScale
	}
	return c
}

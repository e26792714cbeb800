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
	if s.random.IntN(12) == 0 {
		return s.pauseToAnEdge()
	}
	rareBound := pick(s.random, time.Second, 12*day)
	bound := pick(s.random, time.Millisecond, 300*time.Millisecond, time.Second, time.Minute, rareBound)
	return time.Duration(s.random.Int64N(int64(bound))).Truncate(time.Microsecond)
}

// pauseToAnEdge returns the time until a window of some key ends, or a microsecond less.
func (s *sequence) pauseToAnEdge() time.Duration {
	g := s.ledgerOf(s.randomCheck())
	if g.limit.isBucket() {
		return 0
	}
	return g.windowEnd(s.now()).Sub(s.now()) - pick(s.random, 0, time.Microsecond)
}

func (s *sequence) randomAlgorithm() ratelimit.Algorithm {
	return pick(s.random,
		ratelimit.AlgorithmBucket, ratelimit.AlgorithmBucket,
		ratelimit.AlgorithmFixed, ratelimit.AlgorithmFixed,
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
		l = randomFixedWindow(s.random, burst*s.windowScale, period)
	case ratelimit.AlgorithmSliding:
		l.Policy = ratelimit.SlidingWindow(burst*s.windowScale, period)
	case ratelimit.AlgorithmMonthly:
		l = randomMonths(s.random, burst*s.windowScale)
	}

	l.Cost = pick(s.random, 0, 0, 2)
	l.Lockout = pick(s.random, 0, 0, time.Second, time.Hour)
	return l
}

// randomFixedWindow returns a window of that period, unless it picks one that follows a zone.
func randomFixedWindow(random *rand.Rand, count int, period time.Duration) limit {
	l := limit{Policy: ratelimit.FixedWindow(count, period)}
	switch random.IntN(4) {
	case 0:
		return l.fromFirstRequest()
	case 1:
		return l.from(randomStart(random))
	case 2:
		l.Period = pick(random, time.Second, time.Hour, 90*time.Minute, 6*time.Hour, day, day, 3*day, week)
		return l.in(randomZone(random))
	default:
		return l
	}
}

func randomMonths(random *rand.Rand, count int) limit {
	l := limit{Policy: ratelimit.Monthly(count)}
	l.Months = pick(random, 0, 0, 0, 3, 12)
	switch random.IntN(3) {
	case 0:
		return l.from(randomStart(random))
	case 1:
		return l.in(randomZone(random))
	default:
		return l
	}
}

func randomZone(random *rand.Rand) *time.Location {
	return pick(random, time.UTC, paris, havana, lordHowe, kolkata, hurried, hurried)
}

// randomStart returns a time before or after those of the tests. Its day is one that some months
// lack, or its time of day one that some zone skips.
func randomStart(random *rand.Rand) time.Time {
	year := pick(random, 1968, 2024, 2060, 2064)
	month := pick(random, time.January, time.February, time.August)
	dayOfMonth := pick(random, 1, 9, 29, 31)
	timeOfDay := pick(random, 0, 30*time.Minute, 150*time.Minute, 17*time.Hour+123*time.Microsecond)
	return time.Date(year, month, dayOfMonth, 0, 0, 0, 0, randomZone(random)).Add(timeOfDay)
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
	switch s.random.IntN(20) {
	case 0:
		c.Plan = pick(s.random, "staff", "staff", "banned")
	case 1, 2, 3:
		// Each check has its own copy, since equal rules need not have one address.
		c.Override = new(pick(s.random, s.overrides...).Policy)
	}
	if !s.limitOf(c).isBucket() {
		c.Cost *= s.windowScale
	}
	return c
}

package ratelimit

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/driver"
)

// A Policy is one limit. Start from [PerSecond], [PerMinute], [PerHour] or [Per]
// for a rate, or from [FixedWindow], [SlidingWindow] or [Monthly] for a quota.
// The zero Policy is invalid; Policy{Rate: rate.Inf} is unlimited.
type Policy struct {
	Rate  rate.Limit // tokens that a bucket gains each second; 0 for a window
	Burst int        // the size of a bucket, or the tokens in a window
	Cost  int        // tokens that a request takes; 0 means 1

	Algorithm Algorithm
	Period    time.Duration // the length of a fixed or sliding window

	// Lockout refuses a key for this long once no further request fits. Refusals
	// don't extend it, and a refund that makes room lifts it.
	Lockout time.Duration
	// DryRun counts and reports to observers, but never refuses, fails or shows
	// in a Decision.
	DryRun bool
	// OnStoreError says what happens while a shared store is failing.
	OnStoreError FailMode
}

// Policies are policies by name. A name is up to 128 printable ASCII characters
// other than "#;=", in any letter case.
// "name.plan" stands in for "name" in a [Check] with that Plan.
type Policies map[string]Policy

// An Algorithm is the way in which a [Policy] counts.
type Algorithm uint8

// The algorithms. Each has a function that builds its policies.
const (
	AlgorithmBucket  = Algorithm(driver.Bucket)  // Per
	AlgorithmFixed   = Algorithm(driver.Fixed)   // FixedWindow
	AlgorithmSliding = Algorithm(driver.Sliding) // SlidingWindow
	AlgorithmMonthly = Algorithm(driver.Monthly) // Monthly
)

// A FailMode is what a [Policy] does while its store is failing. Of several
// checks, the strictest mode applies to all.
type FailMode uint8

const (
	// FailLocal enforces the policy in each process's own memory, from empty.
	FailLocal FailMode = iota
	// FailOpen allows everything.
	FailOpen
	// FailClosed returns ErrUnavailable.
	FailClosed
)

// PerSecond is Per(n, time.Second).
func PerSecond(n int) Policy { return Per(n, time.Second) }

// PerMinute is Per(n, time.Minute).
func PerMinute(n int) Policy { return Per(n, time.Minute) }

// PerHour is Per(n, time.Hour).
func PerHour(n int) Policy { return Per(n, time.Hour) }

// Per returns a token bucket that holds n tokens and refills n each period.
//
// A bucket starts full, so Per(1000, 24*time.Hour) admits up to 1,999 on the
// first day. For a quota, use [FixedWindow], [SlidingWindow] or [Monthly].
func Per(n int, period time.Duration) Policy {
	if period < time.Millisecond && period%time.Microsecond != 0 && (n > 1 || period >= 10) {
		// Per(100, 60) means seconds. As nanoseconds it would limit nothing.
		return Policy{Burst: n, Period: period}
	}
	return Policy{Rate: ratePer(float64(n), period), Burst: n}
}

// ratePer rounds once, so that equal fractions give equal rates.
func ratePer(n float64, period time.Duration) rate.Limit {
	switch {
	case period <= 0:
		return 0 // invalid, where dividing would make it unlimited
	case period%time.Second == 0:
		return rate.Limit(n / period.Seconds())
	default:
		return rate.Limit(n * float64(time.Second) / float64(period))
	}
}

// FixedWindow admits n in each period. Periods are aligned to the Unix epoch, so
// a day starts at 00:00 UTC. Up to 2n can pass around the edge of a window.
func FixedWindow(n int, period time.Duration) Policy {
	return Policy{Algorithm: AlgorithmFixed, Burst: n, Period: period}
}

// SlidingWindow admits about n in any period. It counts the current fixed window
// whole, and the previous one by the share that is still inside the period.
func SlidingWindow(n int, period time.Duration) Policy {
	return Policy{Algorithm: AlgorithmSliding, Burst: n, Period: period}
}

// Monthly admits n in each calendar month, in UTC.
func Monthly(n int) Policy { return Policy{Algorithm: AlgorithmMonthly, Burst: n} }

func (p Policy) unlimited() bool { return p.Rate >= rate.Inf }

func (p Policy) validate() error {
	switch {
	case p.Algorithm > AlgorithmMonthly:
		return fmt.Errorf("algorithm %d is unknown; use one of the Algorithm constants", p.Algorithm)
	case p.OnStoreError > FailClosed:
		return fmt.Errorf("OnStoreError %d is unknown; use FailLocal, FailOpen or FailClosed", p.OnStoreError)
	case p.Cost < 0:
		return fmt.Errorf("cost %d is negative; use 0 for one token a request", p.Cost)
	}
	if p.Lockout != 0 {
		if err := validateSpan("lockout", p.Lockout); err != nil {
			return err
		}
	}
	if p.unlimited() {
		return nil
	}
	if err := p.validateAlgorithm(); err != nil {
		return err
	}
	switch {
	case p.Burst < 1:
		return fmt.Errorf("burst %d admits nothing; use at least 1", p.Burst)
	case int64(p.Burst) > driver.MaxLimit:
		return fmt.Errorf("burst %d is above 2^40; count in larger units, or use rate.Inf for no limit", p.Burst)
	case p.Cost > p.Burst:
		return fmt.Errorf("cost %d is above burst %d, so nothing could pass; lower the cost or raise the burst", p.Cost, p.Burst)
	}
	return nil
}

func (p Policy) validateAlgorithm() error {
	switch {
	case p.Algorithm == AlgorithmBucket:
		return p.validateBucket()
	case p.Rate != 0:
		return errors.New("a window has no rate; leave Rate 0, or use Per for a bucket")
	case p.Algorithm == AlgorithmMonthly && p.Period != 0:
		return errors.New("a calendar month has no period; leave Period 0, or use FixedWindow")
	case p.Algorithm == AlgorithmMonthly:
		return nil
	case p.Algorithm == AlgorithmSliding && p.Burst > driver.MaxSlidingLimit:
		return fmt.Errorf("a sliding window counts to 2^31-1, not %d; count in larger units, or use a fixed window", p.Burst)
	}
	return validateSpan("period", p.Period)
}

func (p Policy) validateBucket() error {
	switch {
	case p.Period != 0 && p.Rate == 0 && p.Period%time.Microsecond != 0:
		return validateSpan("period", p.Period)
	case p.Period != 0:
		return errors.New("a bucket has no period; leave Period 0, or use FixedWindow or SlidingWindow")
	case !(p.Rate > 0):
		return fmt.Errorf("rate %v is not positive; use a count and a period above 0, or rate.Inf for no limit", p.Rate)
	case p.Rate > driver.MaxRate:
		return fmt.Errorf("rate %v is above 10^12 a second; use rate.Inf for no limit", p.Rate)
	case float64(p.Burst)/float64(p.Rate) > driver.MaxSpan.Seconds():
		return fmt.Errorf("burst %d would take over 100 years to refill; raise the rate or lower the burst", p.Burst)
	}
	return nil
}

func validateSpan(what string, d time.Duration) error {
	if d <= 0 || d > driver.MaxSpan || d%time.Microsecond != 0 {
		return fmt.Errorf("%s %v is out of range; use whole microseconds, above 0 and up to 100 years (is a unit such as time.Second missing?)", what, d)
	}
	return nil
}

// rule compiles a valid policy; an unlimited one has no rule.
func (p Policy) rule(name, label string) *driver.Rule {
	if p.unlimited() {
		return nil
	}
	rule := driver.Rule{
		Name: name, Label: label, Algorithm: driver.Algorithm(p.Algorithm),
		Limit: int64(p.Burst), Cost: int64(max(p.Cost, 1)),
		Period: p.Period, Lockout: p.Lockout, DryRun: p.DryRun,
	}
	if p.Algorithm == AlgorithmBucket {
		rule.Tokens, rule.Period = driver.Fraction(float64(p.Rate))
	}
	return rule.Compile()
}

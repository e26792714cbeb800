package ratelimit

import (
	"math"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/driver"
)

// A Policy is one limit. Start from [PerSecond], [PerMinute], [PerHour] or [Per]
// for a rate, or from [FixedWindow], [SlidingWindow], [Monthly] or [Yearly] for a quota.
// Policy{Rate: rate.Inf} is unlimited, and [Deny] admits nothing. The zero Policy is
// invalid, except as a [Check]'s Override, where it denies.
//
// In a configuration file a Policy is a string, such as "100/minute burst 20". Its fields are
// hidden from decoders, which would take {rate: 100, window: 1m} for 100 a second.
type Policy struct {
	// Rate is the tokens that a bucket gains each second. It is 0 for a window.
	Rate rate.Limit `yaml:"-" toml:"-" mapstructure:"-"`
	// Burst is the size of a bucket, or the tokens in a window.
	Burst int `yaml:"-" toml:"-" mapstructure:"-"`
	// Cost is the tokens that a request takes; 0 means 1.
	Cost int `yaml:"-" toml:"-" mapstructure:"-"`

	Algorithm Algorithm `yaml:"-" toml:"-" mapstructure:"-"`
	// Period is the length of a fixed or sliding window.
	Period time.Duration `yaml:"-" toml:"-" mapstructure:"-"`
	// Months is the length of a Monthly window, up to 120; 0 means 1.
	Months int `yaml:"-" toml:"-" mapstructure:"-"`

	// Lockout refuses a key for this long once no further request fits. Refusals
	// don't extend it, nor does another policy end it. A refund that makes room lifts it,
	// unless it is under a plan with no Lockout.
	Lockout time.Duration `yaml:"-" toml:"-" mapstructure:"-"`
	// DryRun counts and reports to observers, but never refuses, fails or shows
	// in a Decision.
	DryRun bool `yaml:"-" toml:"-" mapstructure:"-"`
	// Leased lets each process take a busy key's tokens from a shared store in batches, and
	// hand them out from memory for up to 250 ms. It can't be combined with Lockout, and changes
	// nothing on a [MemoryStore]. No token is spent twice, but it has a price:
	//
	//   - Remaining, and another process's Block, lag by a lease.
	//   - A request can be refused while another process holds the last tokens.
	//   - After another process's Reset, a window can admit the unused tokens on top of its limit.
	//   - A process that exits without [PolicyLimiter.Flush] loses its unused tokens.
	Leased bool `yaml:"-" toml:"-" mapstructure:"-"`
	// OnStoreError says what happens while a shared store is failing.
	OnStoreError FailMode `yaml:"-" toml:"-" mapstructure:"-"`

	// writtenPer is the period that a bucket's rate was given in, if it would print in another.
	writtenPer time.Duration
	denies     bool
	alignment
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
	AlgorithmMonthly = Algorithm(driver.Monthly) // Monthly and Yearly
)

// String returns "bucket", "fixed", "sliding" or "monthly".
func (a Algorithm) String() string { return driver.Algorithm(a).String() }

// A FailMode is what a [Policy] does while its store is failing. Of several
// checks, the strictest mode applies to all.
type FailMode uint8

const (
	// FailLocal has each process carry on alone from the store's last answer, and add
	// what it admits to the store later.
	FailLocal FailMode = iota
	// FailOpen allows everything, except for a key that this process knows to be blocked.
	FailOpen
	// FailClosed returns ErrUnavailable.
	FailClosed
)

// String returns "fail-local", "fail-open" or "fail-closed", as in a policy's text.
func (m FailMode) String() string {
	switch m {
	case FailLocal:
		return "fail-local"
	case FailOpen:
		return "fail-open"
	case FailClosed:
		return "fail-closed"
	}
	return "FailMode(" + strconv.Itoa(int(m)) + ")"
}

// stricter returns the mode that lets less through.
func stricter(a, b FailMode) FailMode {
	switch {
	case a == FailClosed || b == FailClosed:
		return FailClosed
	case a == FailLocal || b == FailLocal:
		return FailLocal
	default:
		return FailOpen
	}
}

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
	if lacksUnit(n, period) {
		// A bucket with a Period is invalid, and its error asks about the unit.
		return Policy{Burst: n, Period: period}
	}
	bucket := bucketOf(float64(n), period)
	bucket.Burst = n
	return bucket
}

// bucketOf returns a bucket with no size yet.
func bucketOf(count float64, period time.Duration) Policy {
	bucket := Policy{Rate: ratePer(count, period)}
	// With another burst, 300 a minute would print as 5 a second.
	isWholeInSmallerUnit := period == time.Minute && math.Mod(count, 60) == 0 ||
		period == time.Hour && math.Mod(count, 60) == 0 ||
		period == oneDay && math.Mod(count, 24) == 0
	if isWholeInSmallerUnit && count > 0 {
		bucket.writtenPer = period
	}
	return bucket
}

// lacksUnit reports whether a period is probably a bare number, as in Per(100, 60).
// Taken as nanoseconds, it would limit nothing.
func lacksUnit(n int, period time.Duration) bool {
	if period >= time.Millisecond || period%time.Microsecond == 0 {
		return false
	}
	// Per(1, time.Nanosecond) and the like are ways to write a very high rate.
	return n > 1 || period >= 10*time.Nanosecond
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
// a day starts at 00:00 UTC, unless [Policy.In], [Policy.From] or [Policy.FromFirstRequest]
// says otherwise. Up to 2n can pass around the edge of a window.
func FixedWindow(n int, period time.Duration) Policy {
	return Policy{Algorithm: AlgorithmFixed, Burst: n, Period: period}
}

// SlidingWindow admits about n in any period. It counts the current fixed window
// whole, and the previous one by the share that is still inside the period, rounded to
// the nearest token.
func SlidingWindow(n int, period time.Duration) Policy {
	return Policy{Algorithm: AlgorithmSliding, Burst: n, Period: period}
}

// Monthly admits n in each calendar month, in UTC. See also [Policy.In] and [Policy.From].
func Monthly(n int) Policy { return Policy{Algorithm: AlgorithmMonthly, Burst: n} }

// Yearly admits n in each calendar year, in UTC. It is [Monthly] with Months set to 12.
func Yearly(n int) Policy { return Policy{Algorithm: AlgorithmMonthly, Burst: n, Months: 12} }

// Deny admits nothing: use it for a feature that a plan lacks, or a suspended account. Its
// refusal is [Decision.Oversized], has no Retry-After, and stores nothing.
func Deny() Policy { return Policy{denies: true} }

func (p *Policy) unlimited() bool { return p.Rate >= rate.Inf && !p.denies }

// counts reports whether the policy has a limit to count against.
func (p *Policy) counts() bool { return !p.denies && !p.unlimited() }

func (p *Policy) hasCountOfZero() bool { return p.Burst == 0 && p.Rate == 0 }

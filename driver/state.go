package driver

import (
	"math"
	"math/bits"
)

// A State is one key's usage. It says how it was counted, so it can be aged,
// ranked and moved to another rule without the rule that wrote it. Keep the
// four integers as they are, or use [State.AppendBinary].
type State struct {
	// Time is when a bucket began to refill what Counts holds, or the end of
	// the current window.
	Time int64
	// Shape packs the algorithm and its rate or period; 0 in a fresh State.
	Shape uint64
	// Counts packs the tokens spent and, above them, a sliding window's
	// previous count or a tag of a bucket's limit.
	Counts uint64
	// LockedUntil is the end of a lockout, or 0.
	LockedUntil int64
}

const (
	spentBits        = 44
	slidingSpentBits = 32
	maxSpent         = 1 << 43

	// The tag tells a lowered limit, which caps what was spent, from a debt,
	// which stands. It is the limit modulo the largest prime that fits above the
	// count; a change by a multiple of that leaves the excess as a debt.
	limitTagModulus = 1048573
)

// packShape fits a fraction whose product is at most 2^52 into one word: two
// bits of algorithm, six that give the width of tokens, then period and tokens.
func packShape(algorithm Algorithm, tokens, period int64) uint64 {
	width := bits.Len64(uint64(tokens))
	return uint64(algorithm)<<62 | uint64(width)<<56 | uint64(period/micro)<<width | uint64(tokens)
}

func (s *State) algorithm() Algorithm { return Algorithm(s.Shape >> 62) }

func (s *State) fraction() (tokens, period int64) {
	width := s.Shape >> 56 & 63
	return int64(s.Shape & (1<<width - 1)), int64(s.Shape&(1<<56-1)>>width) * micro
}

func (s *State) spentWidth() uint {
	if s.algorithm() == Sliding {
		return slidingSpentBits
	}
	return spentBits
}

func (s *State) spent() int64 { return int64(s.Counts & (1<<s.spentWidth() - 1)) }

// advance lets time pass until now, and returns the tokens still in use.
func (s *State) advance(now int64) (used int64) {
	switch s.algorithm() {
	case Bucket:
		tokens, period := s.fraction()
		return s.advanceBucket(now, tokens, period)
	case Sliding:
		return s.advanceSliding(now)
	default:
		return s.advanceFixed(now)
	}
}

// earliest returns a time that had come when s was written.
func (s *State) earliest() int64 {
	switch _, period := s.fraction(); s.algorithm() {
	case Bucket:
		return s.Time
	case Monthly:
		return s.Time - int64(31*day)
	default:
		return s.Time - period
	}
}

// fitsAt returns when cost, which doesn't fit now, will.
func (s *State) fitsAt(cost, limit int64) int64 {
	switch s.algorithm() {
	case Bucket:
		return s.bucketHolds(limit - cost)
	case Sliding:
		return s.slidingHolds(max(0, limit-cost))
	default:
		return s.Time
	}
}

// headroom is how much more can be counted before a number would overflow.
func (s *State) headroom(used int64) int64 {
	switch s.algorithm() {
	case Bucket:
		tokens, period := s.fraction()
		return min(maxSpent, mulDiv(int64(MaxSpan), tokens, period)) - used
	case Sliding:
		return 1<<slidingSpentBits - 1 - s.spent()
	default:
		return maxSpent - used
	}
}

// refundable bounds the refund of a charge that counts until the given time.
func (s *State) refundable(until, now int64) int64 {
	switch {
	case s.algorithm() == Bucket:
		tokens, period := s.fraction()
		return mulDivUp(max(0, until-now), tokens, period)
	case s.Time == until:
		return maxSpent
	default:
		return 0
	}
}

// Usage returns the tokens in use at time now and, for a store that must choose
// what to evict, a guess at the limit if the key was at it when s was written.
func (s State) Usage(now int64) (used, limit int64) {
	if s.Shape == 0 {
		return 0, 0
	}
	used = s.advance(now)
	return used, max(int64(s.Counts>>s.spentWidth()), s.windowSpent())
}

func (s *State) windowSpent() int64 {
	if s.algorithm() == Bucket {
		return 0
	}
	return s.spent()
}

// Expires returns the time from which s decides as a fresh State does.
func (s *State) Expires() int64 {
	var idle int64
	switch algorithm := s.algorithm(); {
	case algorithm == Sliding && s.Counts != 0:
		idle = s.slidingHolds(0)
	case s.spent() == 0:
	case algorithm == Bucket:
		idle = s.bucketHolds(0)
	default:
		idle = s.Time
	}
	return max(idle, s.LockedUntil)
}

// mulDiv returns a*b/c for non-negative numbers, rounded down, or the largest
// int64 if that is less.
func mulDiv(a, b, c int64) int64 {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	if hi >= uint64(c) {
		return math.MaxInt64
	}
	if hi == 0 && lo < uint64(c) {
		return 0
	}
	if c > 1 { // most rates are one token a period, and dividing is slow
		lo, _ = bits.Div64(hi, lo, uint64(c))
	}
	return int64(min(lo, math.MaxInt64))
}

// mulDivUp is mulDiv, rounded up.
func mulDivUp(a, b, c int64) int64 {
	q := mulDiv(a, b, c)
	if q*c != a*b && q < math.MaxInt64 { // both may wrap, but they differ by less than c
		q++
	}
	return q
}

// after returns t+d, or the end of time if that is sooner.
func after(t, d int64) int64 { return t + min(d, math.MaxInt64-t) }

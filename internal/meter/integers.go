package meter

import (
	"math"
	"math/bits"
)

// divide returns a*b/c and its remainder, for numbers that aren't negative. The
// product may be too large for an int64. If the quotient is too, it is the largest one.
func divide(a, b, c int64) (quotient, remainder int64) {
	high, low := bits.Mul64(uint64(a), uint64(b))
	if high >= uint64(c) {
		return math.MaxInt64, 0
	}
	// Most rates are one token a period, and dividing is slow.
	q, r := low, uint64(0)
	if c > 1 {
		q, r = bits.Div64(high, low, uint64(c))
	}
	if q >= math.MaxInt64 {
		return math.MaxInt64, 0
	}
	return int64(q), int64(r)
}

// mulDiv returns a*b/c, rounded down.
func mulDiv(a, b, c int64) int64 {
	quotient, _ := divide(a, b, c)
	return quotient
}

// mulDivUp returns a*b/c, rounded up.
func mulDivUp(a, b, c int64) int64 {
	quotient, remainder := divide(a, b, c)
	return quotient + min(remainder, 1)
}

func roundUpToMicros(t int64) int64 {
	return (t + micro - 1) / micro * micro
}

// after returns t+d, or the end of time if that is sooner.
func after(t, d int64) int64 {
	return t + min(d, math.MaxInt64-t)
}

// gcd returns the greatest common divisor of two numbers above 0. After one division it uses
// Stein's algorithm, whose steps are far cheaper.
func gcd(a, b uint64) uint64 {
	a %= b
	if a == 0 {
		return b
	}
	sharedTwos := bits.TrailingZeros64(a | b)
	a >>= bits.TrailingZeros64(a)
	for b != 0 {
		b >>= bits.TrailingZeros64(b)
		smaller, larger := min(a, b), max(a, b)
		a, b = smaller, larger-smaller
	}
	return a << sharedTwos
}

package storetest

import (
	"math/big"
	"time"
)

// These functions return new numbers and never change their arguments.

func whole(n int64) *big.Rat            { return big.NewRat(n, 1) }
func sum(a, b *big.Rat) *big.Rat        { return new(big.Rat).Add(a, b) }
func difference(a, b *big.Rat) *big.Rat { return new(big.Rat).Sub(a, b) }
func product(a, b *big.Rat) *big.Rat    { return new(big.Rat).Mul(a, b) }
func quotient(a, b *big.Rat) *big.Rat   { return new(big.Rat).Quo(a, b) }

func roundDown(r *big.Rat) int64 {
	// Div rounds towards minus infinity here, because a denominator is positive.
	return new(big.Int).Div(r.Num(), r.Denom()).Int64()
}

func roundUp(r *big.Rat) int64 {
	if r.IsInt() {
		return roundDown(r)
	}
	return roundDown(r) + 1
}

func roundUpToMicrosecond(d time.Duration) time.Duration {
	return (d + time.Microsecond - 1).Truncate(time.Microsecond)
}

// longestWait is more than any wait that a random sequence can bring about.
const longestWait = 20 * 365 * day

// waitUntil returns the least wait after which done is true, to the nanosecond. It
// searches by halves, so done must stay true once it is.
func waitUntil(now time.Time, done func(at time.Time) bool) time.Duration {
	if done(now) {
		return 0
	}

	tooShort := time.Duration(0)
	enough := longestWait
	for enough-tooShort > time.Nanosecond {
		middle := tooShort + (enough-tooShort)/2
		if done(now.Add(middle)) {
			enough = middle
		} else {
			tooShort = middle
		}
	}
	return enough
}

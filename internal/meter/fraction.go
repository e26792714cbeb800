package meter

import (
	"math"
	"time"
)

// floatTolerance is the relative error that computing a rate as a float64 can leave.
const floatTolerance = 0x1p-51

// A ratio is a candidate for a rate: count tokens in micros microseconds.
type ratio struct{ micros, count float64 }

// Fraction writes a rate as whole tokens in whole microseconds. It recovers the
// fraction that the rate was computed from, so that 7 a minute refills exactly 7 in
// a minute. A rate with no such fraction is rounded down, by under 0.01%.
func Fraction(perSecond float64) (tokens int64, period time.Duration) {
	microsPerToken := 1e6 / perSecond
	best, found := simplestRatio(microsPerToken)
	if !found {
		best.count = max(1, math.Floor(math.Sqrt(maxProduct/2/microsPerToken)))
		best.micros = math.Ceil(microsPerToken * best.count)
	}
	return int64(best.count), time.Duration(best.micros) * time.Microsecond
}

// FractionOfBucket is [Fraction], and is quicker if the bucket refills in whole microseconds,
// as most do. An override needs it on every call.
func FractionOfBucket(perSecond float64, burst int64) (tokens int64, period time.Duration) {
	// Below this product, no simpler fraction lies within the tolerance.
	const surelySimplest = maxProduct >> 3

	exact := float64(burst) * 1e6 / perSecond
	micros := math.RoundToEven(exact)
	if micros < 1 || micros > maxProduct || math.Abs(micros-exact) > exact*floatTolerance/2 {
		return Fraction(perSecond)
	}
	common := float64(gcd(uint64(micros), uint64(burst)))
	lowest := ratio{micros: micros / common, count: float64(burst) / common}
	if lowest.micros*lowest.count > surelySimplest {
		return Fraction(perSecond)
	}
	return int64(lowest.count), time.Duration(lowest.micros) * time.Microsecond
}

// simplestRatio tries the convergents of a continued fraction, which come in order
// of simplicity, until one equals microsPerToken or is too large to store.
func simplestRatio(microsPerToken float64) (_ ratio, found bool) {
	previous := ratio{micros: 0, count: 1}
	current := ratio{micros: 1, count: 0}
	rest := microsPerToken
	for {
		whole := math.Floor(rest)
		next := ratio{
			micros: whole*current.micros + previous.micros,
			count:  whole*current.count + previous.count,
		}
		fits := next.micros*next.count <= maxProduct // false for NaN too
		if !fits {
			return ratio{}, false
		}
		if math.Abs(next.micros/next.count-microsPerToken) <= microsPerToken*floatTolerance {
			return next, true
		}
		previous = current
		current = next
		rest = 1 / (rest - whole)
	}
}

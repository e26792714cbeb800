package meter

import (
	"math/rand/v2"
	"testing"
)

// A difference would make equal rates count as two rules, and differ from what a release stored.
func TestABucketsFractionIsThatOfItsRate(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	periods := []float64{0.001, 0.7, 1, 60, 900, 3600, 86400, 30 * 86400}
	for range 200_000 {
		count := 1 + random.Int64N(1<<random.IntN(34))
		burst := count
		if random.IntN(2) == 0 {
			burst = 1 + random.Int64N(1<<random.IntN(34))
		}
		perSecond := min(float64(count)/periods[random.IntN(len(periods))], MaxRate)

		tokens, period := FractionOfBucket(perSecond, burst)
		wantTokens, wantPeriod := Fraction(perSecond)
		if tokens != wantTokens || period != wantPeriod {
			t.Fatalf("%v a second, burst %d: got %d in %v, want %d in %v", perSecond, burst, tokens, period, wantTokens, wantPeriod)
		}
	}
}

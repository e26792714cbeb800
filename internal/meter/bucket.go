package meter

import "time"

// advanceBucket refills the bucket. Its Time moves only by whole periods, or to now
// when it is full, so nothing is ever rounded and the rate can't drift.
func (s *State) advanceBucket(tokens, period, now int64) (used int64) {
	spent := s.bucketSpent()
	elapsed := max(0, now-s.Time)
	refilled := mulDiv(elapsed, tokens, period)
	if refilled >= spent {
		s.Time = max(s.Time, now)
		s.Add(-spent)
		return 0
	}
	if elapsed >= period {
		periods := elapsed / period
		s.Time += periods * period
		s.Add(-periods * tokens)
	}
	return spent - refilled
}

// bucketSpent is spent for a state that is known to be a bucket.
func (s *State) bucketSpent() int64 {
	return int64(lowBits(s.Counts, countBits))
}

// bucketDrainsTo returns when no more than used tokens will be in use.
func (s *State) bucketDrainsTo(used int64) int64 {
	tokens, period := s.fraction()
	return after(s.Time, mulDivUp(s.bucketSpent()-used, period, tokens))
}

// BucketTimes describes a bucket that gains tokens each period and has some remaining.
// It returns when the bucket will be full, and how long it takes to gain the remaining ones.
func (s *State) BucketTimes(tokens, period, remaining int64) (fullAt, gainRemaining int64) {
	return s.Time + mulDivUp(s.bucketSpent(), period, tokens), mulDivUp(remaining, period, tokens)
}

// RefillTime returns how long an empty bucket takes to fill, rounded down but above 0.
func RefillTime(limit, tokens int64, period time.Duration) time.Duration {
	return time.Duration(max(1, mulDiv(limit, int64(period), tokens)))
}

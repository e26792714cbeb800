package meter

import "time"

// advanceBucket refills the bucket. Its Time moves only by whole periods, or to now
// when it is full, so nothing is ever rounded and the rate can't drift.
func (s *State) advanceBucket(now int64) (used int64) {
	tokens, period := s.fraction()
	spent := s.bucketSpent()
	refilled := mulDiv(max(0, now-s.Time), tokens, period)
	if refilled >= spent {
		s.Time = max(s.Time, now)
		s.Add(-spent)
		return 0
	}
	if refilled >= tokens {
		periods := refilled / tokens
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

// BucketTimes describes a bucket that is on the scale and has some tokens remaining.
// It returns when the bucket will be full, how long it takes to gain its whole limit,
// and how long to gain the remaining tokens.
func (s *State) BucketTimes(scale Scale, remaining int64) (fullAt int64, gainLimit, gainRemaining time.Duration) {
	fullAt = s.Time + scale.refillTime(s.bucketSpent())
	gainLimit = time.Duration(max(1, mulDiv(scale.Limit, scale.Period, scale.Tokens)))
	gainRemaining = time.Duration(scale.refillTime(remaining))
	return fullAt, gainLimit, gainRemaining
}

// refillTime returns how long a bucket takes to gain n tokens.
func (scale Scale) refillTime(n int64) int64 {
	return mulDivUp(n, scale.Period, scale.Tokens)
}

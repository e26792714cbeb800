package meter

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

// TimeToGain returns how long a bucket that gains tokens each period takes to gain n.
func TimeToGain(n, tokens, period int64) int64 {
	return mulDivUp(n, period, tokens)
}

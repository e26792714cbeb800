package driver

// advanceBucket refills the bucket. Time moves only by whole periods, or to now
// when the bucket is full, so nothing is ever rounded and the rate can't drift.
func (s *State) advanceBucket(now int64) (used int64) {
	tokens, period := s.fraction()
	spent := int64(s.Counts & (1<<spentBits - 1))
	refilled := mulDiv(max(0, now-s.Time), tokens, period)
	if refilled >= spent {
		s.Time = max(s.Time, now)
		s.Counts -= uint64(spent)
		return 0
	}
	if refilled >= tokens {
		periods := refilled / tokens
		s.Time += periods * period
		s.Counts -= uint64(periods * tokens)
	}
	return spent - refilled
}

// bucketHolds returns when no more than used tokens will be in use.
func (s *State) bucketHolds(used int64) int64 {
	tokens, period := s.fraction()
	return after(s.Time, mulDivUp(int64(s.Counts&(1<<spentBits-1))-used, period, tokens))
}

// headStart is the time that rule needs to refill as much of a token as s has.
// Without it, a key that alternates between two plans would never refill.
func (s *State) headStart(rule *Rule, now int64) int64 {
	tokens, period := s.fraction()
	period /= micro
	part := max(0, now-s.Time) / micro * tokens % period
	return mulDiv(part, int64(rule.Period)/micro, period) / rule.Tokens * micro
}

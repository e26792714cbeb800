package driver

import "math/bits"

// advanceBucket refills the bucket. Time moves only by whole periods, or to now
// when the bucket is full, so nothing is ever rounded and the rate can't drift.
func (s *State) advanceBucket(now, tokens, period int64) (used int64) {
	spent := s.bucketSpent()
	refilled := mulDiv(max(0, now-s.Time), tokens, period)
	if refilled >= spent {
		s.Time = max(s.Time, now)
		s.Counts -= uint64(spent)
		return 0
	}
	if refilled >= tokens {
		periods := refilled
		if tokens > 1 {
			periods /= tokens
		}
		s.Time += periods * period
		s.Counts -= uint64(periods * tokens)
	}
	return spent - refilled
}

func (s *State) bucketSpent() int64 { return int64(s.Counts & (1<<spentBits - 1)) }

// refillTime is the time that a bucket takes to gain n tokens, which it can hold or owe.
func (r *Rule) refillTime(n int64) int64 {
	hi, lo := bits.Mul64(uint64(n), uint64(r.Period))
	if r.Tokens == 1 {
		return int64(lo)
	}
	whole, rest := bits.Div64(hi, lo, uint64(r.Tokens))
	return int64(whole + min(rest, 1))
}

// bucketHolds returns when no more than used tokens will be in use.
func (s *State) bucketHolds(used int64) int64 {
	tokens, period := s.fraction()
	return after(s.Time, mulDivUp(s.bucketSpent()-used, period, tokens))
}

// headStart is the time that rule needs to refill as much of a token as s has.
// Without it, a key that alternates between two plans would never refill.
func (s *State) headStart(rule *Rule, now int64) int64 {
	tokens, period := s.fraction()
	period /= micro
	part := max(0, now-s.Time) / micro * tokens % period
	return mulDiv(part, int64(rule.Period)/micro, period) / rule.Tokens * micro
}

package driver

import "time"

// advanceFixed starts a new window if the last one is over.
func (s *State) advanceFixed(now int64) (used int64) {
	if now >= s.Time {
		s.Time, s.Counts = s.windowEnd(now), 0
	}
	return int64(s.Counts)
}

func (s *State) windowEnd(now int64) int64 {
	if s.algorithm() == Monthly {
		year, month, _ := time.Unix(0, now).UTC().Date()
		return time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC).UnixNano()
	}
	_, period := s.fraction()
	return now - now%period + period
}

// windowOfLast returns the start of the later window in which the last of cost fits.
func (s *State) windowOfLast(cost, limit int64) int64 {
	_, period := s.fraction()
	if s.algorithm() == Monthly {
		period = int64(28 * day)
	}
	lacking := cost - max(0, limit-s.spent())
	return after(s.Time, mulDiv((lacking-1)/limit, period, 1))
}

// advanceSliding counts the current window whole, and the one before it by the
// share that the last period still covers.
func (s *State) advanceSliding(now int64) (used int64) {
	_, period := s.fraction()
	if now >= s.Time {
		s.Counts <<= slidingSpentBits
		if now-s.Time >= period {
			s.Counts = 0
		}
		s.Time = s.windowEnd(now)
	}
	current, previous := s.slidingCounts()
	return current + mulDivUp(previous, min(s.Time-now, period), period)
}

func (s *State) slidingCounts() (current, previous int64) {
	return int64(s.Counts & (1<<slidingSpentBits - 1)), int64(s.Counts >> slidingSpentBits)
}

// slidingHolds returns when no more than used tokens will be in use. More must
// be in use now.
func (s *State) slidingHolds(used int64) int64 {
	_, period := s.fraction()
	current, previous := s.slidingCounts()
	if current > used {
		return after(s.Time, period-mulDiv(used, period, current))
	}
	return s.Time - mulDiv(used-current, period, previous)
}

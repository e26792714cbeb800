package meter

// advanceSliding counts the current window whole, and the one before it by the
// share of it that lies within one period of now.
func (s *State) advanceSliding(period, now int64) (used int64) {
	if now >= s.Time {
		previous := s.spent()
		if now-s.Time >= period {
			previous = 0 // A whole window has passed with no request.
		}
		s.Counts = packCounts(Sliding, 0, previous)
		s.Time = s.windowEnd(now)
	}
	current, previous := s.slidingCounts()
	if previous == 0 {
		return current
	}
	overlap := min(s.Time-now, period)
	return current + mulDivUp(previous, overlap, period)
}

func (s *State) slidingCounts() (current, previous int64) {
	return int64(lowBits(s.Counts, slidingCountBits)), int64(s.Counts >> slidingCountBits)
}

// slidingDrainsTo returns when no more than used tokens will be in use. More than
// that must be in use now.
func (s *State) slidingDrainsTo(used int64) int64 {
	period := s.period()
	current, previous := s.slidingCounts()
	if current > used {
		// The current count starts to fade only when its window has ended.
		return after(s.Time, period-mulDiv(used, period, current))
	}
	return s.Time - mulDiv(used-current, period, previous)
}

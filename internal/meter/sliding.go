package meter

// advanceSliding counts the current window whole, and the one before it by the
// share of it that lies within one period of now.
//
// The share is rounded to the nearest token, and a tie goes to the client. Rounded up,
// the last token of each window would never come back in time to be spent.
func (s *State) advanceSliding(period, now int64) (used int64) {
	if now >= s.Time || s.Counts == 0 {
		s.startSlidingWindow(period, now)
	}
	current, previous := s.slidingCounts()
	if previous == 0 {
		return current
	}
	overlap := min(s.Time-now, period)
	share, rest := divide(previous, overlap, period)
	if rest > period-rest {
		share++
	}
	return current + share
}

// startSlidingWindow follows the last window directly if anything spent in it still
// counts. Otherwise the new one is aligned to the Unix epoch.
func (s *State) startSlidingWindow(period, now int64) {
	spent, _ := s.slidingCounts()
	if spent > 0 && now-s.Time < period {
		s.Time += period
		s.Counts = packCounts(Sliding, 0, spent)
		return
	}
	s.Time = s.windowEnd(now)
	s.Counts = 0
}

func (s *State) slidingCounts() (current, previous int64) {
	return int64(lowBits(s.Counts, slidingCountBits)), int64(s.Counts >> slidingCountBits)
}

// slidingDrainsTo returns when no more than used tokens are in use. The window's own rule
// rounds to the nearest token. Any other rounds up, since it would carry them all over.
func (s *State) slidingDrainsTo(used int64, toNearest bool) int64 {
	period := s.period()
	current, previous := s.slidingCounts()
	switch {
	case current > used:
		// The current count starts to fade only when its window has ended.
		return after(s.Time, period-longestOverlap(current, used, period, toNearest))
	case current+previous > used:
		return s.Time - longestOverlap(previous, used-current, period, toNearest)
	default:
		return 0
	}
}

// longestOverlap returns the overlap at which a window's count has faded to share.
func longestOverlap(count, share, period int64, toNearest bool) int64 {
	if toNearest {
		return mulDiv(2*share+1, period, 2*count) // Half a token more is rounded away.
	}
	return mulDiv(share, period, count)
}

package meter

import "time"

const (
	shortestMonth = int64(28 * day)
	longestMonth  = int64(31 * day)
)

// advanceFixed starts a new window if the last one is over.
func (s *State) advanceFixed(now int64) (used int64) {
	if now >= s.Time || s.Counts == 0 {
		s.Time = s.windowEnd(now)
		s.Counts = 0
	}
	return int64(s.Counts)
}

// windowEnd returns the end of the window that holds now.
func (s *State) windowEnd(now int64) int64 {
	switch s.algorithm() {
	case Monthly:
		year, month, _ := time.Unix(0, now).UTC().Date()
		return time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC).UnixNano()
	case OnCalendar:
		return s.Time // Only the rule knows. It opens the next window before anything is added.
	case FirstRequest:
		return now + s.period()
	default:
		period := s.period()
		return now - now%period + period
	}
}

// lastFitsInLaterWindow returns a time before which the last token of total can't fit. The current
// window must be too small for all of it.
func (s *State) lastFitsInLaterWindow(total, limit int64) int64 {
	period := s.period()
	switch s.algorithm() {
	case Monthly:
		period = shortestMonth
	case OnCalendar:
		return s.Time // Later windows may be of any length.
	}
	leftOver := total - max(0, limit-s.spent())
	fullWindows := (leftOver - 1) / limit
	lastWindowStart := after(s.Time, mulDiv(fullWindows, period, 1))
	if s.algorithm() != Sliding {
		return lastWindowStart
	}

	// The full window before the last must fade far enough. If that one took fewer tokens, the
	// last has as many more to take, which is no quicker.
	inLastWindow := leftOver - fullWindows*limit
	return after(lastWindowStart, period-longestOverlap(limit, limit-inLastWindow, period, true))
}

package meter

import "time"

// minClockStep is the least step back that a state follows. Callers' clocks can be that
// far apart, and following them back and forth would refill a fast limit each time.
const minClockStep = int64(time.Second)

// FollowClockBack moves the state's times back if the clock has taken a long step back,
// as it can in a failover, and reports whether it did.
//
// After a short step, the state just stands still until the clock has caught up, so that
// no token comes back twice. A step is long if that would take more than one refill.
func (s *State) FollowClockBack(scale Scale, now int64) bool {
	step := s.earliestWritten() - now
	if step <= max(minClockStep, scale.RefillTime()) {
		return false
	}
	s.Time -= step
	s.LockedUntil = max(0, s.LockedUntil-step)
	return true
}

// earliestWritten returns a time that had already come when s was written.
func (s *State) earliestWritten() int64 {
	switch s.algorithm() {
	case Bucket:
		return s.Time
	case Monthly:
		return s.Time - longestMonth
	default:
		return s.Time - s.period()
	}
}

// RefillTime returns the time in which the scale grants its limit. It is above 0.
func (scale Scale) RefillTime() int64 {
	switch scale.Algorithm {
	case Bucket:
		return max(1, mulDiv(scale.Limit, scale.Period, scale.Tokens))
	case Monthly:
		return longestMonth
	default:
		return scale.Period
	}
}

package meter

// moveTo carries what was spent on another scale over to this one. A bucket keeps
// at most its new limit, and a change of algorithm starts afresh.
func (s *State) moveTo(scale Scale, now int64) {
	old := *s
	*s = Fresh(scale)
	if old.Shape == 0 || old.algorithm().family() != scale.Algorithm.family() {
		return
	}

	// A clock that has stepped back must not refill the same tokens twice.
	now = max(now, old.earliestWritten())
	used := old.Advance(now)
	s.Advance(now)
	s.LockedUntil = old.LockedUntil

	if scale.Algorithm == Bucket {
		if 0 < used && used <= scale.Limit {
			s.Time -= old.headStart(scale, now)
		}
		used = min(used, scale.Limit)
	}
	s.Add(min(used, s.Headroom(0)))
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

// headStart returns how long the scale takes to refill the part of a token that s
// has refilled. Without it, a key that alternates between two plans would never refill.
func (s *State) headStart(scale Scale, now int64) int64 {
	tokens, period := s.fraction()
	periodMicros := period / micro
	elapsedMicros := max(0, now-s.Time) / micro
	part := elapsedMicros * tokens % periodMicros // out of periodMicros
	return mulDiv(part, scale.Period/micro, periodMicros) / scale.Tokens * micro
}

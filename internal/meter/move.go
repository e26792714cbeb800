package meter

// One name can meet several rules, as in a rolling deploy or between plans. This file
// moves usage from one rule's scale to another's, so that nothing is forgiven and nobody
// is stuck. docs/design.md gives the reasons.

// CountsLike reports whether s drains as it would on the scale.
func (s *State) CountsLike(scale Scale) bool { return s.Shape == scale.shape() }

// MoveForCharge moves usage to the scale of a rule that is about to add to it. Usage
// that is above that rule's limit stays where it is.
func (s *State) MoveForCharge(scale Scale, now int64) {
	if s.CountsLike(scale) {
		if scale.Algorithm == Bucket {
			s.Counts = packCounts(Bucket, s.spent(), scale.limitTag())
		}
		return
	}
	moved, tokens := s.movedTo(scale, now)
	if tokens <= scale.Limit {
		*s = moved
	}
}

// MoveIfNoWorse moves usage to the scale of a rule that has charged nothing, and reports
// whether it did. It does so only if neither the cost fits later there, nor the key is
// free later. So a faster rule applies at once, and no run of refusals holds a key back.
func (s *State) MoveIfNoWorse(scale Scale, cost, now int64) bool {
	if s.CountsLike(scale) {
		return false
	}
	moved, tokens := s.movedTo(scale, now)
	if tokens > scale.mostCarried() {
		return false
	}

	// Times are compared in the microseconds that the script counts in.
	room := max(0, scale.Limit-cost)
	fitsLater := roundUpToMicros(moved.holdsAtMost(room, now)) > roundUpToMicros(s.holdsAtMost(room, now))
	freeLater := roundUpToMicros(max(moved.Expires(), now)) > roundUpToMicros(max(s.Expires(), now))
	if fitsLater || freeLater {
		return false
	}
	*s = moved
	return true
}

// mostCarried returns the most tokens that can move to the scale. A bucket works a debt
// off at its own rate. A window would forget it in a period or two, however large.
func (scale Scale) mostCarried() int64 {
	if scale.Algorithm != Bucket {
		return scale.Limit
	}
	empty := Fresh(scale)
	return empty.Headroom(0)
}

// holdsAtMost returns when no more than used tokens are in use, which may be now.
func (s State) holdsAtMost(used, now int64) int64 {
	if s.Advance(now) <= used {
		return now
	}
	return s.FitsAt(0, used)
}

// movedTo returns s as the scale would count it, and how many tokens that is. The state
// is valid only if they are within [Scale.mostCarried].
func (s State) movedTo(scale Scale, now int64) (moved State, tokens int64) {
	// A clock that is a little behind must not drain the same tokens twice.
	now = max(now, s.earliestWritten())
	s.Advance(now)
	usage := s.exactUsage(now)

	moved = Fresh(scale)
	moved.LockedUntil = s.LockedUntil
	moved.Advance(now)
	if usage.tokens == 0 || usage.tokens > scale.mostCarried() {
		return moved, usage.tokens
	}

	switch scale.Algorithm {
	case Bucket:
		moved.Time -= usage.headStart(scale.Tokens, scale.Period)
		moved.Add(usage.tokens)
	case Sliding:
		// It becomes the previous count of a window that starts now, and so fades over one
		// period. As the current count it would start to fade only when the window ended,
		// which a key that keeps moving would never see.
		moved.Time = now + scale.Period - usage.headStart(usage.tokens, scale.Period)
		moved.Counts = packCounts(Sliding, 0, usage.tokens)
	default:
		moved.Add(usage.tokens)
	}
	return moved, usage.tokens
}

// An exactUsage is some whole tokens, less the part of one that has come back.
type exactUsage struct {
	tokens   int64
	regained int64 // out of outOf
	outOf    int64
}

// exactUsage returns what is in use. The state must have been advanced to now.
func (s *State) exactUsage(now int64) exactUsage {
	tokens, period := s.fraction()
	switch s.algorithm() {
	case Bucket:
		refilled, rest := divide(now-s.Time, tokens, period)
		return exactUsage{tokens: s.spent() - refilled, regained: rest, outOf: period}
	case Sliding:
		current, previous := s.slidingCounts()
		share, rest := divide(previous, s.Time-now, period)
		if rest == 0 {
			return exactUsage{tokens: current + share, outOf: period}
		}
		return exactUsage{tokens: current + share + 1, regained: period - rest, outOf: period}
	default:
		return exactUsage{tokens: s.spent(), outOf: 1}
	}
}

// headStart returns how long it takes to regain the part of a token, at a pace of some
// tokens each period. Without it, a key that alternates between plans would never refill.
func (u exactUsage) headStart(tokens, period int64) int64 {
	return mulDiv(u.regained, period/micro, u.outOf) / tokens * micro
}

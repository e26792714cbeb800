package meter

// One name can meet several rules, as in a rolling deploy or between plans. This file
// moves usage from one rule's scale to another's, so that nothing is forgiven and nobody
// is stuck. docs/design.md gives the reasons.

// CountsLike reports whether s drains as it would on the scale.
func (s *State) CountsLike(scale Scale) bool { return s.Shape&^blockedFlag == scale.shape() }

// CountsAs reports whether two states drain alike.
func (s *State) CountsAs(other *State) bool { return (s.Shape^other.Shape)&^blockedFlag == 0 }

// A Target is a scale that usage may move to, at some moment.
type Target struct {
	Scale
	// WindowEnd is the end of the window that holds that moment, for a scale OnCalendar.
	WindowEnd int64
}

// Meet brings s up to now for a request under the scale. It returns the tokens in use as
// that scale sees them, and reports whether it moved them there.
//
// Usage moves if the request fits. If not, it moves only where neither the cost fits later
// nor the key is free later. So a faster rule applies at once, and no run of refusals holds
// a key back.
func (s *State) Meet(target Target, cost, now int64) (used int64, moved bool) {
	scale := target.Scale
	if s.CountsLike(scale) {
		s.refresh(target, now)
		return s.Advance(now), false
	}

	candidate, tokens := s.movedTo(target, now)
	if tokens > scale.mostCarried() {
		return tokens, false
	}
	used = candidate.Advance(now)
	fits := used+cost <= scale.Limit && s.LockedUntil <= now
	if !fits && candidate.isWorseThan(s, scale, cost, now) {
		return tokens, false
	}
	*s = candidate
	return used, true
}

// MoveForDebt moves usage to the scale of a charge whose cost is about to be raised.
// Usage that is above that scale's limit stays where it is.
func (s *State) MoveForDebt(target Target, now int64) {
	if s.CountsLike(target.Scale) {
		s.refresh(target, now)
		return
	}
	candidate, tokens := s.movedTo(target, now)
	if tokens <= target.Limit {
		*s = candidate
	}
}

// refresh gives a state that counts like the target what only the rule knows.
func (s *State) refresh(target Target, now int64) {
	switch {
	case target.Algorithm == Bucket:
		s.Counts = packCounts(Bucket, s.spent(), target.limitTag())
	case target.Algorithm == OnCalendar && now >= s.Time:
		s.Time = target.WindowEnd
		s.Counts = 0
	}
}

// isWorseThan reports whether the cost fits later in s than in other, or the key is free
// later. Times are compared in the microseconds that the script counts in.
func (s *State) isWorseThan(other *State, scale Scale, cost, now int64) bool {
	isLater := func(a, b int64) bool {
		return roundUpToMicros(max(a, now)) > roundUpToMicros(max(b, now))
	}
	cost = min(cost, scale.Limit)
	return isLater(s.FitsAt(scale, cost), other.FitsAt(scale, cost)) || isLater(s.Expires(), other.Expires())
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

// movedTo advances s, and returns it as the scale would count it, and how many tokens
// that is. The result is valid only if they are within [Scale.mostCarried].
func (s *State) movedTo(target Target, now int64) (moved State, tokens int64) {
	scale := target.Scale
	// A clock that is a little behind must not drain the same tokens twice.
	now = max(now, s.earliestWritten())
	s.Advance(now)
	usage := s.exactUsage(now)

	moved = Fresh(scale)
	moved.Time = target.WindowEnd
	moved.Shape |= s.Shape & blockedFlag
	moved.LockedUntil = s.LockedUntil
	moved.Advance(now)
	if usage.tokens == 0 || usage.tokens > scale.mostCarried() {
		return moved, usage.tokens
	}

	switch scale.Algorithm {
	case Bucket:
		// A token can take longer to come back than the clock has been counting.
		moved.Time = max(0, moved.Time-usage.headStart(scale.Tokens, scale.Period))
		moved.Add(usage.tokens)
	case Sliding:
		// It becomes the previous count of a window that starts now, and so fades over one
		// period. As the current count it would start to fade only when the window ended,
		// which a key that keeps moving would never see.
		moved.Time = now + scale.Period - usage.headStart(usage.tokens, scale.Period)
		moved.Counts = packCounts(Sliding, 0, usage.tokens)
	case FirstRequest:
		if s.lendsItsStartTo(scale) {
			moved.Time -= (now - s.earliestWritten()) % scale.Period
		}
		moved.Add(usage.tokens)
	default:
		moved.Add(usage.tokens)
	}
	return moved, usage.tokens
}

// lendsItsStartTo reports whether a FirstRequest scale counts its windows from the start of the
// state's. Then a key that keeps moving between the two still sees them end.
//
// Any other window may have begun long before its first request, and counting from there would
// end the new one early, again and again. So the move is taken for the first request.
func (s *State) lendsItsStartTo(scale Scale) bool {
	algorithm := s.algorithm()
	return algorithm == FirstRequest || algorithm == Fixed && s.period() == scale.Period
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

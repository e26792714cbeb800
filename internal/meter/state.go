package meter

// A State is one key's usage. It records how it was counted, so it can be aged,
// ranked and moved to another scale without the rule that wrote it. In the zero
// State, nothing has been counted yet.
//
// driver.State has the same fields, so that a pointer to one converts to the other.
type State struct {
	// Time is when a bucket began to refill what it has spent, or when the current
	// window ends.
	Time int64
	// Shape and Counts are packed as packing.go shows.
	Shape  uint64
	Counts uint64
	// LockedUntil is the end of a lockout or a block, or 0.
	LockedUntil int64
}

// Fresh returns a state on the scale that has spent nothing.
func Fresh(scale Scale) State {
	return State{
		Shape:  scale.shape(),
		Counts: packCounts(scale.Algorithm, 0, scale.limitTag()),
	}
}

// Advance lets time pass until now, and returns the tokens that are still in use.
func (s *State) Advance(now int64) (used int64) {
	tokens, period := s.fraction()
	switch s.algorithm() {
	case Bucket:
		return s.advanceBucket(tokens, period, now)
	case Sliding:
		return s.advanceSliding(period, now)
	default:
		return s.advanceFixed(now)
	}
}

// AdvanceOn is Advance for the usual state: one that is fresh or is on the scale, and
// whose clock hasn't gone back. For any other it does nothing, and reports false. That includes
// one that is blocked, or needs its calendar's next window.
func (s *State) AdvanceOn(scale Scale, now int64) (used int64, usual bool) {
	if s.Shape == 0 {
		*s = Fresh(scale)
	}
	if s.Shape != scale.shape() {
		return 0, false
	}

	// The scale has the numbers that Advance would have to unpack.
	ahead := s.Time - now
	algorithm := scale.Algorithm
	switch {
	case algorithm == Bucket && ahead <= 0 && s.hasTagOf(scale):
		return s.advanceBucket(scale.Tokens, scale.Period, now), true
	case algorithm == Sliding && ahead <= scale.Period:
		return s.advanceSliding(scale.Period, now), true
	case algorithm == Fixed && ahead <= scale.Period, algorithm == Monthly && ahead <= longestMonth:
		return s.advanceFixed(now), true
	case algorithm == FirstRequest && ahead <= scale.Period, algorithm == OnCalendar && 0 < ahead && ahead <= scale.Period:
		return s.advanceFixed(now), true
	default:
		return 0, false
	}
}

// Add changes what is spent by a number of tokens. The caller keeps the result from 0
// up to the limit, or to [State.Headroom].
func (s *State) Add(tokens int64) {
	s.Counts += uint64(tokens)
}

// Headroom returns how many more tokens can be counted before a number would overflow.
func (s *State) Headroom(used int64) int64 {
	switch s.algorithm() {
	case Bucket:
		tokens, period := s.fraction()
		refilledInMaxSpan := mulDiv(int64(MaxSpan), tokens, period)
		return min(MaxSpent, refilledInMaxSpan) - used
	case Sliding:
		return 1<<slidingCountBits - 1 - s.spent()
	default:
		return MaxSpent - used
	}
}

// CountsUntil returns the time from which a charge that was just added can no longer
// be refunded: when the bucket has refilled, or the window ends.
func (s *State) CountsUntil() int64 {
	if s.algorithm() != Bucket {
		return s.Time
	}
	return roundUpToMicros(s.bucketDrainsTo(0))
}

// Refund gives back as many of some tokens as still count, and returns how many that is.
// They were charged on a scale, where they count until the given time. That holds wherever
// they have moved since. The state must have been advanced to now.
func (s *State) Refund(tokens int64, chargedOn Scale, until, now int64) (credit int64) {
	tokens = chargedOn.StillCounting(tokens, until-max(now, s.earliestWritten()))
	if s.algorithm() != Sliding {
		credit = min(tokens, s.Advance(now))
		s.Add(-credit)
		return credit
	}
	// A move puts a charge in the previous count.
	current, previous := s.slidingCounts()
	fromCurrent := min(tokens, current)
	fromPrevious := min(tokens-fromCurrent, previous)
	s.Counts = packCounts(Sliding, current-fromCurrent, previous-fromPrevious)
	return fromCurrent + fromPrevious
}

// StillCounting returns how many of some tokens count, if their charge has that long left.
func (scale Scale) StillCounting(tokens, timeLeft int64) int64 {
	if timeLeft <= 0 {
		return 0
	}
	if scale.Algorithm == Bucket {
		notYetRefilled := mulDivUp(timeLeft, scale.Tokens, scale.Period)
		return min(tokens, notYetRefilled)
	}
	return tokens
}

// FitsAt returns when a cost fits under the scale's limit. That is in the past, or 0, if
// it fits already. The state must be up to date, and may be on another scale.
func (s *State) FitsAt(scale Scale, cost int64) int64 {
	room := scale.Limit - cost
	switch s.algorithm() {
	case Bucket:
		if s.spent() <= room {
			return 0
		}
		return s.bucketDrainsTo(room)
	case Sliding:
		return s.slidingDrainsTo(max(0, room), s.CountsLike(scale))
	default:
		if s.spent() <= room {
			return 0
		}
		return s.Time
	}
}

// LastFitsAt is FitsAt for a total that is spent in parts, and so may be above the
// limit. It returns a time before which the last part can't fit.
func (s *State) LastFitsAt(scale Scale, total int64) int64 {
	if s.algorithm() == Bucket || s.spent()+total <= scale.Limit {
		return s.FitsAt(scale, total)
	}
	return s.lastFitsInLaterWindow(total, scale.Limit)
}

// WindowLeft returns the time until the current window ends, or until a bucket is full.
func (s *State) WindowLeft(now int64) int64 {
	if s.algorithm() == Bucket {
		return max(0, s.drainedAt()-now)
	}
	return s.Time - now
}

// Expires returns the time from which s decides as a fresh State does.
func (s *State) Expires() int64 {
	return max(s.drainedAt(), s.LockedUntil)
}

// drainedAt returns when no tokens will be in use, or 0 if none are counted.
func (s *State) drainedAt() int64 {
	algorithm := s.algorithm()
	switch {
	case algorithm == Bucket && s.bucketSpent() > 0:
		return s.bucketDrainsTo(0)
	case algorithm == Bucket || s.Counts == 0:
		return 0
	case algorithm == Sliding && s.spent() > 0:
		// This window's count fades during the next one.
		return after(s.Time, s.period())
	default:
		return s.Time
	}
}

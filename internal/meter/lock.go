package meter

// A lock refuses a key until State.LockedUntil, whatever it has spent. It is a lockout, which
// a refund can lift, or a block, which only a reset ends. There is room for one time only, so
// a block that meets a lockout lasts for the longer of the two.

// Block locks s until at least the given time, with a block.
func (s *State) Block(until int64) {
	s.LockedUntil = max(s.LockedUntil, until)
	s.Shape |= blockedFlag
}

// IsBlocked reports whether s has a block that is still running.
func (s *State) IsBlocked(now int64) bool { return s.hasBlock() && s.LockedUntil > now }

func (s *State) hasBlock() bool { return s.Shape&blockedFlag != 0 }

// ExpireLock removes a lock that has run out.
func (s *State) ExpireLock(now int64) {
	if s.LockedUntil <= now {
		s.LockedUntil = 0
		s.Shape &^= blockedFlag
	}
}

// LiftLockout ends a lock, unless it is a block.
func (s *State) LiftLockout() {
	if !s.hasBlock() {
		s.LockedUntil = 0
	}
}

package pgstore

import "time"

func WithClock(now func() time.Time) Option { return func(s *Store) { s.clock = now } }

func (s *Store) MakeSweepDue() { s.nextSweep.Store(1) }

package sqlitestore

import "time"

func WithClock(now func() time.Time) Option { return func(s *Store) { s.clock = now } }

func (s *Store) MakeSweepDue() { s.sweeps.due.Store(new(time.Now())) }

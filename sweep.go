package ratelimit

import (
	"math"
	"time"
	"weak"
)

const (
	minSweepInterval = 5 * time.Second
	maxSweepInterval = time.Minute
)

// Sweep forgets the keys that have nothing spent, which changes no decision, and
// returns their number. The store does this by itself within a minute.
func (s *MemoryStore) Sweep() (removed int) {
	removed, _ = s.sweep()
	return removed
}

func (s *MemoryStore) sweep() (removed int, nextExpiry int64) {
	nextExpiry = math.MaxInt64
	for i := range s.shards {
		shard := &s.shards[i]
		shard.Lock()
		var n int
		n, nextExpiry = shard.Table.Sweep(s.now(), nextExpiry)
		s.keys.Add(int64(-n))
		shard.Unlock()
		removed += n
	}
	return removed, nextExpiry
}

func (s *MemoryStore) armSweeper() {
	if !s.sweeping.Load() && s.sweeping.CompareAndSwap(false, true) {
		afterWeak(minSweepInterval, s, (*MemoryStore).sweepOnTimer)
	}
}

func (s *MemoryStore) sweepOnTimer() {
	s.followWallClock()
	if _, nextExpiry := s.sweep(); s.keys.Load() > 0 {
		wait := max(minSweepInterval, min(time.Duration(nextExpiry-s.now()), maxSweepInterval))
		afterWeak(wait, s, (*MemoryStore).sweepOnTimer)
		return
	}
	s.sweeping.Store(false)
	if s.keys.Load() > 0 { // a key came in while the flag was still set
		s.armSweeper()
	}
}

// followWallClock keeps windows on the calendar after a suspend or a clock that
// was set late. Steps back are not followed: they would stall every bucket.
func (s *MemoryStore) followWallClock() {
	if lag := time.Now().UnixNano() - s.now(); lag > int64(time.Second) {
		s.epoch.Add(lag)
	}
}

// afterWeak calls f(owner) after d, unless owner has been collected by then.
func afterWeak[T any](d time.Duration, owner *T, f func(*T)) {
	ref := weak.Make(owner)
	time.AfterFunc(d, func() {
		if owner := ref.Value(); owner != nil {
			f(owner)
		}
	})
}

package ratelimit

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
	"weak"
)

// sweepInterval is the least time between two sweeps, which read every key.
const sweepInterval = 5 * time.Second

// A sweeper is a timer that is set for the next expiry, and not at all while there
// are no keys. It holds its store weakly, so an unused store is collected.
type sweeper struct {
	due   atomic.Int64 // on the store's clock; 0 while the timer isn't set
	mu    sync.Mutex
	timer *time.Timer
}

// Sweep forgets the keys that have nothing spent, which changes no decision, and
// returns their number. The store does this by itself, every few seconds
// while there are such keys.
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
		n, nextExpiry = shard.Sweep(s.now(), nextExpiry)
		s.keys.Add(int64(-n))
		shard.Unlock()
		removed += n
	}
	return removed, nextExpiry
}

// sweepBy makes sure of a sweep soon after the given time.
func (s *MemoryStore) sweepBy(expiry, now int64) {
	due := max(expiry, now+int64(sweepInterval))
	if s.sweeper.isSetBy(due) {
		return
	}
	s.sweeper.mu.Lock()
	defer s.sweeper.mu.Unlock()
	if s.sweeper.isSetBy(due) {
		return
	}
	if s.sweeper.timer != nil {
		s.sweeper.timer.Stop()
	}
	s.sweeper.due.Store(due)
	s.sweeper.timer = afterWeak(time.Duration(due-now), s, (*MemoryStore).sweepOnTimer)
}

func (s *sweeper) isSetBy(t int64) bool {
	due := s.due.Load()
	return due != 0 && due <= t
}

func (s *MemoryStore) sweepOnTimer() {
	s.followWallClock(s.now())
	s.sweeper.due.Store(0) // first, so that a key added behind the sweep sets the timer
	if _, nextExpiry := s.sweep(); nextExpiry != math.MaxInt64 {
		s.sweepBy(nextExpiry, s.now())
	}
}

// followWallClock keeps windows on the calendar after a suspend or a clock that
// was set late. Steps back are not followed: they would stall every bucket.
func (s *MemoryStore) followWallClock(now int64) {
	if last := s.clockChecked.Load(); now-last < int64(time.Second) || !s.clockChecked.CompareAndSwap(last, now) {
		return
	}
	epoch := s.epoch.Load()
	if lag := time.Now().UnixNano() - s.now(); lag > int64(time.Second) {
		s.epoch.CompareAndSwap(epoch, epoch+lag)
	}
}

// afterWeak calls f(owner) after d, unless owner has been collected by then.
func afterWeak[T any](d time.Duration, owner *T, f func(*T)) *time.Timer {
	ref := weak.Make(owner)
	return time.AfterFunc(d, func() {
		if owner := ref.Value(); owner != nil {
			f(owner)
		}
	})
}

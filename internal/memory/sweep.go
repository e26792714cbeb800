package memory

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/weaktimer"
)

const (
	// sweepInterval is the least time between two sweeps, since each reads every key.
	sweepInterval = 5 * time.Second

	// The timer can't be stopped when its store is collected, because clean-ups run outside
	// a synctest bubble. So it sleeps in steps, and ends at the first one after that. A step
	// is as long as the store has lived, within these bounds.
	shortestStep = time.Minute
	longestStep  = 24 * time.Hour

	never = math.MaxInt64
)

// A sweeper is a timer that is set for the next expiry, and not at all while there
// are no keys. It holds its store weakly, so an unused store is collected.
type sweeper struct {
	due   atomic.Int64 // on the store's clock; 0 while the timer isn't set
	mu    sync.Mutex
	timer *time.Timer
}

func (s *sweeper) isDueBy(t int64) bool {
	due := s.due.Load()
	return due != 0 && due <= t
}

// Sweep forgets the states that have expired, and returns their number.
func (s *Store) Sweep() (removed int) {
	removed, _ = s.sweep()
	return removed
}

func (s *Store) sweep() (total int, nextExpiry int64) {
	nextExpiry = never
	for i := range s.shards {
		shard := &s.shards[i]
		shard.mu.Lock()
		var removed int
		removed, nextExpiry = shard.table.DeleteExpired(s.clock.now(), nextExpiry)
		s.keys.Add(int64(-removed))
		shard.mu.Unlock()
		total += removed
	}
	return total, nextExpiry
}

// sweepBy makes sure of a sweep soon after the given expiry.
func (s *Store) sweepBy(expiry, now int64) {
	due := max(expiry, now+int64(sweepInterval))
	if s.sweeper.isDueBy(due) {
		return
	}

	s.sweeper.mu.Lock()
	defer s.sweeper.mu.Unlock()
	if s.sweeper.isDueBy(due) {
		return
	}
	s.sweeper.due.Store(due)
	s.setTimer(now)
}

// setTimer needs the sweeper's lock to be held.
func (s *Store) setTimer(now int64) {
	if s.sweeper.timer != nil {
		s.sweeper.timer.Stop()
	}
	step := min(max(time.Since(s.clock.started), shortestStep), longestStep)
	untilDue := time.Duration(s.sweeper.due.Load() - now)
	s.sweeper.timer = weaktimer.AfterFunc(min(step, untilDue), s, (*Store).sweepOnTimer)
}

// sleepOnIfEarly sets the timer for the next step, unless the sweep is due.
func (s *Store) sleepOnIfEarly() (early bool) {
	s.sweeper.mu.Lock()
	defer s.sweeper.mu.Unlock()
	now := s.clock.now()
	if s.sweeper.due.Load() <= now {
		return false
	}
	s.setTimer(now)
	return true
}

func (s *Store) sweepOnTimer() {
	s.clock.followWallClock(s.clock.now())
	if s.sleepOnIfEarly() {
		return
	}
	// This comes first, so that a key that is added behind the sweep sets the timer.
	s.sweeper.due.Store(0)
	_, nextExpiry := s.sweep()
	if nextExpiry != never {
		s.sweepBy(nextExpiry, s.clock.now())
	}
}

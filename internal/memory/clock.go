package memory

import (
	"sync/atomic"
	"time"
)

// maxLag is how far the clock may be behind the wall clock, and how often it looks.
const maxLag = int64(time.Second)

// A clock gives Unix nanoseconds that never go back. It counts monotonic time from
// the wall time at which it was started.
type clock struct {
	started   time.Time
	epoch     atomic.Int64 // the Unix time of started
	lastCheck atomic.Int64 // when it was last compared with the wall clock
}

func (c *clock) start() {
	c.started = time.Now()
	c.epoch.Store(c.started.UnixNano())
}

// now reads only the monotonic clock, which takes half the time of time.Now.
//
// Call it while holding the lock of the states that it will age. A reading from before
// the lock may be overtaken by a later one, and would mint tokens.
func (c *clock) now() int64 {
	return c.epoch.Load() + int64(time.Since(c.started))
}

// followWallClock keeps windows on the calendar after a suspend, or after the wall
// clock was set forward. Steps back are not followed: they would stall every bucket.
func (c *clock) followWallClock(now int64) {
	lastCheck := c.lastCheck.Load()
	if now-lastCheck < maxLag {
		return
	}
	if !c.lastCheck.CompareAndSwap(lastCheck, now) {
		return // Another goroutine is checking.
	}
	epoch := c.epoch.Load()
	lag := time.Now().UnixNano() - c.now()
	if lag > maxLag {
		c.epoch.CompareAndSwap(epoch, epoch+lag)
	}
}

package memory

import (
	"sync/atomic"
	"time"
)

const (
	// maxLag is how far the clock may be behind the wall clock, and how often it looks.
	maxLag = int64(time.Second)

	// A clock that follows a shared store's compares the two at this interval.
	followInterval = int64(10 * time.Millisecond)
	// An answer is old when it arrives, so that clock is set back only if it leads by more.
	maxLead = int64(250 * time.Millisecond)
)

// A clock gives Unix nanoseconds that never go back. It counts monotonic time from
// the wall time at which it was started. A mirror's clock is the exception: it goes
// wherever the shared store's does.
type clock struct {
	started   time.Time
	epoch     atomic.Int64 // the Unix time of started
	lastCheck atomic.Int64 // when it was last compared with the clock that it follows
	mirrors   atomic.Bool  // it follows a shared store, and not the wall clock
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
	if now-lastCheck < maxLag || c.mirrors.Load() {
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

func (c *clock) leaveWallClock() { c.mirrors.Store(true) }

// follow sets the clock by the time in a shared store's answer.
func (c *clock) follow(storeTime int64) {
	lastCheck := c.lastCheck.Load()
	if max(storeTime-lastCheck, lastCheck-storeTime) < followInterval {
		return
	}
	c.lastCheck.Store(storeTime)
	epoch := c.epoch.Load()
	lag := storeTime - c.now()
	if lag > 0 || lag < -maxLead {
		c.epoch.CompareAndSwap(epoch, epoch+lag)
	}
}

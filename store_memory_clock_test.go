package ratelimit

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

func TestTheClockIsReadUnderTheLock(t *testing.T) {
	for _, action := range []driver.Action{driver.Take, driver.Peek} {
		store := NewMemoryStore(WithMaxKeys(1))
		ops, done := []driver.Op{{Rule: PerHour(1).rule("p", "p"), Cost: 1}}, make(chan struct{})
		store.shards[0].Lock()
		go func() {
			store.do(action, ops)
			close(done)
		}()
		for range 10_000 {
			runtime.Gosched()
		}
		later := store.epoch.Add(int64(time.Hour)) // while the call waits for the lock
		store.shards[0].Unlock()
		if <-done; ops[0].Now < later {
			t.Errorf("action %d was decided on a stale clock", action)
		}
	}
}

func TestWindowsTurnAfterASuspend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := InMemory(FixedWindow(1, oneDay))
		l.memory.epoch.Add(-int64(8 * time.Hour)) // the monotonic clock stood still, and is still in yesterday
		var allowed [3]bool
		for i := range allowed {
			d, _ := l.Allow(t.Context(), Check{})
			allowed[i] = d.Allowed
		}
		if allowed != [3]bool{true, false, true} {
			t.Errorf("got %v; a refusal should bring the clock up to date", allowed)
		}
	})
}

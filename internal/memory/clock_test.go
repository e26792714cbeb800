package memory

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

var oneADay = &driver.Rule{Algorithm: driver.Fixed, Limit: 1, Cost: 1, Period: 24 * time.Hour}

func TestTheClockIsReadUnderTheLock(t *testing.T) {
	for _, ids := range [][]ID{{1 << 8}, {1 << 8, 2 << 8}} {
		store := New(2)
		ops := make([]driver.Op, len(ids))
		for i := range ops {
			ops[i] = driver.Op{Rule: oneADay, Cost: 1}
		}

		store.shards[0].mu.Lock()
		done := make(chan struct{})
		go func() {
			store.Do(driver.Take, ops, ids)
			close(done)
		}()
		for range 10_000 {
			runtime.Gosched()
		}
		later := store.clock.epoch.Add(int64(time.Hour)) // The call is waiting for the lock.
		store.shards[0].mu.Unlock()

		<-done
		if ops[0].Now < later {
			t.Errorf("a call of %d ops was decided on a stale clock", len(ops))
		}
	}
}

func TestWindowsTurnAfterASuspend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := New(1)
		// The monotonic clock stood still, and is still in yesterday.
		store.clock.epoch.Add(-int64(8 * time.Hour))

		var allowed [3]bool
		for i := range allowed {
			ops := []driver.Op{{Rule: oneADay, Cost: 1}}
			store.Do(driver.Take, ops, []ID{1})
			allowed[i] = ops[0].Fits
		}
		if allowed != [3]bool{true, false, true} {
			t.Errorf("got %v; a refusal should bring the clock up to date", allowed)
		}
	})
}

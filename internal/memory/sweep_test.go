package memory

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

func TestTheTimerOfACollectedStoreEndsSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := New(1)
		monthly := &driver.Rule{Algorithm: driver.Monthly, Limit: 1, Cost: 1}
		store.Do(driver.Take, []driver.Op{{Rule: monthly, Cost: 1}}, []ID{1})
		timer := store.sweeper.timer

		runtime.GC()
		time.Sleep(time.Minute)
		synctest.Wait()
		if timer.Stop() {
			t.Error("the timer is still set")
		}
	})
}

package ratelimit_test

import (
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/storetest"
)

func TestMemoryStoreConforms(t *testing.T) {
	storetest.RunSynctest(t, func(*testing.T) ratelimit.Store { return ratelimit.NewMemoryStore() })
}

func TestIdleKeysAreSweptWithoutBeingAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, store := withMemory(t, Policies{"default": {Rate: 5, Burst: 10}, "free": {Rate: rate.Inf}, "yearly": ratelimit.Per(1, 365*day)})
		for range 2 { // the sweeper stops when the store is empty, and must start again
			flood(t, l, 1000, Check{})
			flood(t, l, 10, Check{Policy: "free"})
			equal(t, "keys", store.Size(), 1000)
			time.Sleep(6 * time.Second)
			equal(t, "keys once idle", store.Size(), 0)
			time.Sleep(time.Hour)
		}
		allow(t, l, Check{Policy: "yearly"})
		time.Sleep(day)
		flood(t, l, 1000, Check{})
		time.Sleep(6 * time.Second)
		equal(t, "keys when the sweeper had backed off", store.Size(), 1)
		noError(t, l.SetPolicies(Policies{"yearly": ratelimit.PerSecond(1)}))
		allow(t, l, Check{Policy: "yearly"})
		time.Sleep(6 * time.Second)
		equal(t, "keys after a faster policy", store.Size(), 0)
	})
}

func TestSweepRemovesAKeyWhenItIsFreshAndNoSooner(t *testing.T) {
	locking := ratelimit.PerSecond(1)
	locking.Lockout = 3 * time.Second
	for idle, policy := range map[time.Duration]Policy{
		333333334:       ratelimit.PerSecond(3),
		time.Second:     ratelimit.FixedWindow(3, time.Second),
		2 * time.Second: ratelimit.SlidingWindow(3, time.Second),
		3 * time.Second: locking,
	} {
		inBubble(t, idle.String(), func(t *testing.T) {
			l, store := withMemory(t, Policies{"default": policy})
			equal(t, "ResetAfter", allow(t, l, Check{}).ResetAfter, idle)
			time.Sleep(idle - 1)
			equal(t, "removed early", store.Sweep(), 0)
			time.Sleep(time.Nanosecond)
			equal(t, "removed", store.Sweep(), 1)
		})
	}
}

func TestAHundredADayThroughAnyAmountOfSweeping(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, store := withMemory(t, Policies{"default": ratelimit.Per(100, day)})
		equal(t, "the burst", admitted(t, l, 200, Check{}), 100)
		total := 0
		for range 3 * 24 * 6 {
			time.Sleep(10 * time.Minute)
			store.Sweep()
			total += admitted(t, l, 5, Check{})
		}
		equal(t, "in three days", total, 300)
	})
}

func TestResettingManyKeysAtOnceLeavesTheirNeighbours(t *testing.T) {
	l, store := withMemory(t, Policies{"default": ratelimit.PerHour(1)}, ratelimit.WithMaxKeys(400)) // one shard
	flood(t, l, 200, Check{Key: "kept"})
	flood(t, l, 200, Check{})
	checks := make([]Check, 200)
	for i := range checks {
		checks[i].Key = strconv.Itoa(i)
	}
	noError(t, l.Reset(t.Context(), checks...))
	equal(t, "keys", store.Size(), 200)
	for _, check := range checks {
		equal(t, "reset, and kept", fmt.Sprint(peek(t, l, check).Remaining, peek(t, l, Check{Key: "kept" + check.Key}).Remaining), "1 0")
	}
}

func TestMemoryStartsSmallIgnoresKeyLengthAndShrinks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys = 100_000
		start := liveHeap()
		l, store := withMemory(t, Policies{"default": ratelimit.PerSecond(1), "slow": ratelimit.PerHour(1)})
		empty := liveHeap() - start
		flood(t, l, keys, Check{Key: strings.Repeat("k", 500)})
		flood(t, l, 1000, Check{Policy: "slow"})
		full := liveHeap() - start
		time.Sleep(time.Second)
		equal(t, "swept", store.Sweep(), keys)
		if swept := liveHeap() - start; empty > 64<<10 || full > 60*keys || swept > full/10 {
			t.Errorf("%d B empty, %d B a key when full, %d B after the sweep", empty, full/keys, swept)
		}
		runtime.KeepAlive(l)
	})
}

func TestAStoreThatNobodyUsesIsCollected(t *testing.T) {
	l, store := withMemory(t, Policies{"default": ratelimit.PerHour(1)})
	allow(t, l, Check{})
	ref := weak.Make(store)
	runtime.GC()
	equal(t, "collected while its sweeper is armed", ref.Value() == nil, true)
}

func TestMemoryStoreRefusesAnUnknownAction(t *testing.T) {
	isError(t, ratelimit.NewMemoryStore().Do(t.Context(), driver.Action(99), nil), errors.ErrUnsupported)
}

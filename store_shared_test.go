package ratelimit_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
)

func TestOnlyFailuresInARowOrCloseTogetherOpenTheBreaker(t *testing.T) {
	for gap, lines := range map[time.Duration]int{2 * time.Second: 0, time.Millisecond: 1} {
		inBubble(t, gap.String(), func(t *testing.T) {
			log, store := captureLog(t), newSpyStore()
			l := newLimiter(t, parse(t, "default = 99/hour"), ratelimit.WithStore(store))
			for range 5 {
				for _, err := range []*error{new(errors.New("one node is down")), nil} {
					store.err.Store(err)
					allow(t, l, Check{})
					time.Sleep(gap)
				}
			}
			equal(t, "lines logged", log.Lines(), lines)
		})
	}
}

func TestOneLostBatchIsNoOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, parse(t, "default = 99/hour"), ratelimit.WithStore(storeFunc(func() error {
			time.Sleep(time.Millisecond)
			return errors.New("connection reset")
		})))
		for range 50 {
			go allow(t, l, Check{})
		}
		time.Sleep(2 * time.Millisecond)
		noError(t, l.Status().Err)
	})
}

func TestStatusStaysEqualThroughAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		captureLog(t)
		l := newLimiter(t, parse(t, "default = 99/hour"), ratelimit.WithStore(storeFunc(func() error {
			return errors.ErrUnsupported // Only the errors of package driver mean that a store is up.
		})))
		admitted(t, l, 3, Check{})
		before := l.Status()
		isError(t, before.Err, ratelimit.ErrUnavailable)
		equal(t, "status", l.Status(), before)
	})
}

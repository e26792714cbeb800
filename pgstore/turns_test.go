package pgstore

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

func TestATransactionWaitsForItsStoresOtherLane(t *testing.T) {
	const timeout = driver.DefaultTimeout
	row := []driver.Row{{Digest: rowID{1}}}
	otherRow := []driver.Row{{Digest: rowID{2}}}
	for name, c := range map[string]struct {
		secondRows                  []driver.Row
		firstMayWait, secondMayWait bool
		firstLasts, wantWait        time.Duration
	}{
		"if it passes over held rows":     {row, true, false, 2 * timeout, 2 * timeout},
		"if the other does":               {row, false, true, 2 * timeout, 2 * timeout},
		"not if both may wait":            {row, true, true, 2 * timeout, 0},
		"not for other rows":              {otherRow, false, false, 2 * timeout, 0},
		"not for ever if the other hangs": {row, true, false, time.Hour, 8 * timeout},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			s := &Store{timing: newTiming(timeout)}
			s.answeredAt.Store(&start)
			first, _ := s.turns.begin(row, c.firstMayWait)
			time.AfterFunc(c.firstLasts, func() { s.turns.end(first) })

			second, earlier := s.turns.begin(c.secondRows, c.secondMayWait)
			s.awaitTurn(t.Context(), second, earlier)
			if time.Since(start) != c.wantWait {
				t.Errorf("%s: waited %v, want %v", name, time.Since(start), c.wantWait)
			}
		})
	}
}

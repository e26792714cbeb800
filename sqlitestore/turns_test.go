package sqlitestore

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTurnsLeaveGapsOnlyUnderLoad(t *testing.T) {
	cases := []struct {
		name     string
		work     time.Duration // of each of 100 transactions
		pause    time.Duration // after each
		wantGaps int
	}{
		{name: "short and back to back", work: time.Millisecond, wantGaps: 4},
		{name: "pauses too short for another writer", work: time.Millisecond, pause: 100 * time.Microsecond, wantGaps: 5},
		{name: "pauses of its own", work: time.Millisecond, pause: restTime, wantGaps: 0},
		{name: "a slow disk", work: 30 * time.Millisecond, wantGaps: 99},
	}
	for _, c := range cases {
		synctest.Test(t, func(t *testing.T) {
			turns := newTurns()
			gaps := 0
			for range 100 {
				asked := time.Now()
				if err := turns.take(t.Context()); err != nil {
					t.Fatal(err)
				}
				if time.Since(asked) > 0 {
					gaps++
				}
				turns.noteLocked()
				time.Sleep(c.work)
				turns.end()
				time.Sleep(c.pause)
			}
			if gaps != c.wantGaps {
				t.Errorf("%s: got %d gaps, want %d", c.name, gaps, c.wantGaps)
			}
		})
	}
}

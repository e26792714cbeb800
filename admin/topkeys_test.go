package admin

import (
	"strconv"
	"testing"

	"github.com/ratelimit/ratelimit"
)

func TestTheMostRefusedAreFoundInBoundedMemory(t *testing.T) {
	const refusals = 100_000
	showAsItIs := func(key string) (label string, exact bool) { return key, true }

	// One key has 1,000 of the refusals, and all the others have one each.
	var top topKeys
	for i := range refusals {
		key := strconv.Itoa(i)
		if i%100 == 0 {
			key = "heavy"
		}
		top.add(&ratelimit.Event{Key: key}, 0, showAsItIs)
		if held := len(top.current.rows); held > trackedKeys {
			t.Fatalf("%d keys are held", held)
		}
	}

	rows, total := top.list(0)
	if total != refusals {
		t.Errorf("got %d refusals, want %d", total, refusals)
	}
	if first := rows[0]; first.Label != "heavy" || first.AtLeast < 800 || first.AtLeast > 1000 {
		t.Errorf("got %+v, want heavy with 800 to 1,000", first)
	}
}

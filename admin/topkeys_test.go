package admin

import (
	"strconv"
	"testing"

	"github.com/ratelimit/ratelimit"
)

func TestTheMostRefusedAreFoundInBoundedMemory(t *testing.T) {
	const refusals = 100_000
	showAsItIs := func(key string) (label string, exact bool) { return key, true }

	// One key has 5,000 of the refusals, and all the others have one each.
	top := topKeys{spanLength: spanOfRefusals}
	for i := range refusals {
		key := strconv.Itoa(i)
		if i%20 == 0 {
			key = "heavy"
		}
		top.add(&ratelimit.Event{Key: key}, ratelimit.Check{Key: key}, 0, showAsItIs)
		if held := len(top.current.rows); held > trackedKeys {
			t.Fatalf("%d keys are held", held)
		}
	}

	rows, total := top.list(0)
	if total != refusals {
		t.Errorf("got %d refusals, want %d", total, refusals)
	}
	if first := rows[0]; first.Label != "heavy" || first.AtLeast < 4200 || first.AtLeast > 5000 {
		t.Errorf("got %+v, want heavy with 4,200 to 5,000", first)
	}
}

package driver_test

import (
	"errors"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/meter"
	"github.com/ratelimit/ratelimit/internal/outcome"
)

// takeAlone performs a call of this one op.
func takeAlone(op *driver.Op, now int64) {
	ops := []driver.Op{*op}
	driver.Apply(driver.Take, ops, now)
	*op = ops[0]
}

func TestAClockThatStepsBackRefillsNothingTwice(t *testing.T) {
	const second = int64(time.Second)
	const start = 1_800_000_000 * second
	for _, rule := range []driver.Rule{
		{Algorithm: driver.Bucket, Limit: 10, Cost: 1, Tokens: 1, Period: time.Second},
		{Algorithm: driver.Fixed, Limit: 10, Cost: 1, Period: time.Minute},
		{Algorithm: driver.Sliding, Limit: 10, Cost: 1, Period: time.Minute},
	} {
		op := driver.Op{Rule: &rule, Cost: 10}
		takeAlone(&op, start)
		op.Cost = 1
		for _, period := range []time.Duration{rule.Period, 2 * rule.Period} {
			rule.Period = period
			takeAlone(&op, start-10*second)

			wait := outcome.RetryAfter(&op)
			state := meter.State(op.State)
			used := state.Advance(start)
			if op.Fits || used != 10 || wait <= 10*time.Second {
				t.Errorf("%+v: fits %v, %d used back at the start, wait %v", rule, op.Fits, used, wait)
			}
		}
	}
}

func TestABatcherRefusesAnUnknownAction(t *testing.T) {
	var b driver.Batcher // It has no Send to reach.
	if err := b.Do(t.Context(), driver.Action(99), make([]driver.Op, 1)); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
}

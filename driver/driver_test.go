package driver

import (
	"testing"
	"time"
)

func TestAClockThatStepsBackRefillsNothingTwice(t *testing.T) {
	const second, start = int64(time.Second), 1_800_000_000 * int64(time.Second)
	for _, rule := range []Rule{
		{Algorithm: Bucket, Limit: 10, Cost: 1, Tokens: 1, Period: time.Second},
		{Algorithm: Fixed, Limit: 10, Cost: 1, Period: time.Minute},
		{Algorithm: Sliding, Limit: 10, Cost: 1, Period: time.Minute},
	} {
		op := Op{Rule: rule.Compile(), Cost: 10}
		op.Take(start)
		op.Cost = 1
		for _, period := range []time.Duration{rule.Period, 2 * rule.Period} {
			rule.Period = period
			op.Rule = rule.Compile()
			op.Take(start - 10*second)
			if used, _ := op.State.Usage(start); op.Fits || used != 10 || op.Wait() <= 10*time.Second {
				t.Errorf("%+v: fits %v, %d used back at the start, wait %v", rule, op.Fits, used, op.Wait())
			}
		}
	}
}

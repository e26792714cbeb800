package driver

import (
	"bytes"
	"errors"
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

func FuzzUnmarshalBinary(f *testing.F) {
	rules := []*Rule{
		Rule{Algorithm: Bucket, Limit: 7, Cost: 1, Tokens: 7, Period: time.Minute, Lockout: time.Hour}.Compile(),
		Rule{Algorithm: Sliding, Limit: 7, Cost: 1, Period: time.Minute}.Compile(),
		Rule{Algorithm: Monthly, Limit: 7, Cost: 1}.Compile(),
	}
	const now = 1_800_000_000_123_456_789
	for _, rule := range rules {
		op := Op{Rule: rule, Cost: 7}
		op.Take(now)
		stored, _ := op.State.AppendBinary(nil)
		f.Add(stored)
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		var state State
		if err := state.UnmarshalBinary(stored); err != nil {
			if !errors.Is(err, ErrUnreadable) {
				t.Error(err)
			}
			return
		}
		if again, _ := state.AppendBinary(nil); !bytes.Equal(again, stored) {
			t.Errorf("%x came back as %x", stored, again)
		}
		for _, rule := range rules {
			op, admitted := Op{Rule: rule, Cost: 1, State: state}, int64(0)
			for range 2 * rule.Limit {
				if op.Take(now); op.Fits {
					admitted++
				}
				op.Times()
			}
			if admitted > rule.Limit {
				t.Errorf("%+v admitted %d", state, admitted)
			}
		}
	})
}

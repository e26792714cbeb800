package driver_test

import (
	"bytes"
	"encoding/gob"
	"errors"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/outcome"
)

const sampleTime = 1_800_000_000_123_456_789

var sampleRules = []*driver.Rule{
	{Algorithm: driver.Bucket, Limit: 7, Cost: 1, Tokens: 7, Period: time.Minute, Lockout: time.Hour},
	{Algorithm: driver.Fixed, Limit: 7, Cost: 1, Period: time.Minute},
	{Algorithm: driver.Sliding, Limit: 7, Cost: 1, Period: time.Minute},
	{Algorithm: driver.Monthly, Limit: 7, Cost: 1},
}

// sampleStates are what the first release left after all of each sample rule's tokens
// were taken at sampleTime. A store may hold these integers, so never change them.
var sampleStates = []driver.State{
	{Time: 1800000000123456789, Shape: 0x30000001c9c3807, Counts: 0x700000000007, LockedUntil: 1800003600123456789},
	{Time: 1800000060000000000, Shape: 0x4000000003938700, Counts: 0x7, LockedUntil: 0},
	{Time: 1800000060000000000, Shape: 0x8000000003938700, Counts: 0x7, LockedUntil: 0},
	{Time: 1801440000000000000, Shape: 0xc000000000000000, Counts: 0x7, LockedUntil: 0},
}

func TestTheFourIntegersKeepTheirMeaning(t *testing.T) {
	for i, rule := range sampleRules {
		op := driver.Op{Rule: rule, Cost: rule.Limit}
		takeAlone(&op, sampleTime)
		if op.State != sampleStates[i] {
			t.Errorf("%v: got %+v, want %+v", rule.Algorithm, op.State, sampleStates[i])
		}
	}
}

func TestEveryStateComesBackAsItWasSaved(t *testing.T) {
	for _, want := range append([]driver.State{{}}, sampleStates...) {
		stored, _ := want.MarshalBinary()
		got := driver.State{Time: 1}
		if err := got.UnmarshalBinary(stored); err != nil || got != want {
			t.Errorf("%+v came back as %+v, %v", want, got, err)
		}

		var file bytes.Buffer
		var loaded map[string]driver.State
		saveErr := gob.NewEncoder(&file).Encode(map[string]driver.State{"key": want})
		loadErr := gob.NewDecoder(&file).Decode(&loaded)
		if err := errors.Join(saveErr, loadErr); err != nil || loaded["key"] != want {
			t.Errorf("%+v came back from gob as %+v, %v", want, loaded, err)
		}
	}
}

func FuzzUnmarshalBinary(f *testing.F) {
	for _, state := range append([]driver.State{{}}, sampleStates...) {
		stored, _ := state.MarshalBinary()
		f.Add(stored)
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		var state driver.State
		if err := state.UnmarshalBinary(stored); err != nil {
			if !errors.Is(err, driver.ErrUnreadable) {
				t.Error(err)
			}
			return
		}
		if again, _ := state.MarshalBinary(); !bytes.Equal(again, stored) {
			t.Errorf("%x came back as %x", stored, again)
		}
		for _, rule := range sampleRules {
			op := driver.Op{Rule: rule, Cost: 1, State: state}
			var admitted int64
			for range 2 * rule.Limit {
				takeAlone(&op, sampleTime)
				if op.Fits {
					admitted++
				}
				outcome.Times(&op, outcome.Remaining(&op))
			}
			if admitted > rule.Limit {
				t.Errorf("%+v admitted %d", state, admitted)
			}
		}
	})
}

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
	{Algorithm: driver.FirstRequest, Limit: 7, Cost: 1, Period: time.Minute},
	{Algorithm: driver.OnCalendar, Limit: 7, Cost: 1, Tokens: 5, Period: 26 * time.Hour, Calendar: &driver.Calendar{Zone: time.UTC, Period: 24 * time.Hour}},
}

// sampleStates are what a release left after all of each sample rule's tokens
// were taken at sampleTime. A store may hold these integers, so never change them.
var sampleStates = []driver.State{
	{Time: 1800000000123456789, Shape: 0x30000001c9c3807, Counts: 0x700000000007, LockedUntil: 1800003600123456789},
	{Time: 1800000060000000000, Shape: 0x4000000003938700, Counts: 0x7, LockedUntil: 0},
	{Time: 1800000060000000000, Shape: 0x8000000003938700, Counts: 0x7, LockedUntil: 0},
	{Time: 1801440000000000000, Shape: 0xc000000000000000, Counts: 0x7, LockedUntil: 0},
	{Time: 1800000060123456789, Shape: 0x4040000003938700, Counts: 0x7, LockedUntil: 0},
	{Time: 1800057600000000000, Shape: 0x3400000000b6d05, Counts: 0x7, LockedUntil: 0},
}

// blockedState is the second of those, after a block of an hour.
var blockedState = driver.State{Time: 1800000060000000000, Shape: 0x4080000003938700, Counts: 0x7, LockedUntil: 1800003600123456789}

func TestAStateIsInVersion2OnlyWhileItIsBlocked(t *testing.T) {
	ops := []driver.Op{{Rule: sampleRules[1], Cost: 1, State: sampleStates[1], BlockFor: time.Hour}}
	wantVersion := func(want byte) {
		t.Helper()
		if stored, _ := ops[0].State.MarshalBinary(); stored[0] != want {
			t.Errorf("%+v is stored as %x, want version %d", ops[0].State, stored, want)
		}
	}

	driver.Apply(driver.Block, ops, sampleTime)
	if ops[0].State != blockedState {
		t.Errorf("got %+v, want %+v", ops[0].State, blockedState)
	}
	wantVersion(2)
	driver.Apply(driver.Take, ops, blockedState.LockedUntil)
	wantVersion(1)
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
	for _, want := range append([]driver.State{{}, blockedState}, sampleStates...) {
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
	for _, state := range append([]driver.State{{}, blockedState}, sampleStates...) {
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

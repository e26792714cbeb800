package driver_test

import (
	"slices"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/storetest"
)

func TestCallsOnOnePolicyAndKeyShareARow(t *testing.T) {
	a := &driver.Rule{Name: "a"}
	b := &driver.Rule{Name: "b"}
	calls := []*driver.Call{
		{Ops: []driver.Op{{Rule: a, Key: "b"}, {Rule: b, Key: "a"}}},
		{Ops: []driver.Op{{Rule: b, Key: "a"}}},
		{Ops: []driver.Op{{Rule: a, Key: "a"}, {Rule: b, Key: "b"}, {Rule: a, Key: "b"}}},
	}
	batch := driver.NewBatch(calls)
	for i, want := range [][]int{{0, 1}, {1}, {2, 3, 0}} {
		if got := batch.RowsOf(calls[i]); !slices.Equal(got, want) {
			t.Errorf("call %d has rows %v, want %v", i, got, want)
		}
	}
}

func TestTheExampleStoreConforms(t *testing.T) {
	storetest.Run(t, func(_ *testing.T, now func() time.Time) ratelimit.Store {
		db := &database{now: now, values: map[[16]byte][]byte{}}
		return &driver.Batcher{Send: db.send, Timeout: 10 * time.Second}
	})
}

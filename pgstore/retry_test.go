package pgstore

import (
	"errors"
	"testing"

	"github.com/ratelimit/ratelimit/driver"
)

func TestALostCommitLeavesInDoubtOnlyTheCallsThatWrote(t *testing.T) {
	charged := &driver.Call{Ops: []driver.Op{{}, {Changed: true}}}
	refused := &driver.Call{Ops: []driver.Op{{}}}
	held := &driver.Call{Ops: []driver.Op{{}}, Err: errRowBusy}
	failDecided([]*driver.Call{charged, refused, held}, errCommitUnknown)

	if charged.Err == nil || errors.Is(charged.Err, driver.ErrNotApplied) {
		t.Errorf("the charged call got %v, want a plain error", charged.Err)
	}
	if !errors.Is(refused.Err, driver.ErrNotApplied) {
		t.Errorf("the refused call got %v, want ErrNotApplied", refused.Err)
	}
	if !errors.Is(held.Err, driver.ErrOverloaded) {
		t.Errorf("the held call got %v, want ErrOverloaded", held.Err)
	}
}

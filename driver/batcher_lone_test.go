package driver

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAPatientCallerInAQuietSpellSendsForItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, queued := slowBatcher(time.Millisecond)
		var failure error
		b.SendNow = func(_ context.Context, calls []*Call) error {
			calls[0].Err = failure
			return nil
		}
		patient := t.Context()
		impatient, cancel := context.WithTimeout(t.Context(), DefaultTimeout/2)
		defer cancel()

		steps := []struct {
			name    string
			ctx     context.Context
			failure error
			queued  int64 // so far
		}{
			{name: "the first call", ctx: patient, queued: 1},
			{name: "a call in a quiet spell", ctx: patient, queued: 1},
			{name: "an impatient call", ctx: impatient, queued: 2},
			{name: "a call that fails", ctx: patient, failure: errors.New("EOF"), queued: 2},
			{name: "the call after a failure", ctx: patient, queued: 3},
		}
		for _, step := range steps {
			failure = step.failure
			_ = takeOneOp(step.ctx, b)
			synctest.Wait()
			if queued.Load() != step.queued {
				t.Errorf("%s: %d calls were queued, want %d", step.name, queued.Load(), step.queued)
			}
		}
	})
}

package driver

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// lateError fails the test unless err is a LateError.
func lateError(t *testing.T, err error) *LateError {
	t.Helper()
	late, ok := errors.AsType[*LateError](err)
	if !ok {
		t.Fatalf("got %v, want a LateError", err)
	}
	return late
}

// answeringBatcher has a server that answers each step in half a timeout, and ends with err.
func answeringBatcher(steps int, err error) *Batcher {
	return &Batcher{Send: func(ctx context.Context, _ []*Call) error {
		for range steps {
			time.Sleep(DefaultTimeout / 2)
			Replied(ctx)
		}
		return err
	}}
}

func TestALateReplyIsPassedOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &Batcher{Send: func(ctx context.Context, calls []*Call) error {
			time.Sleep(time.Second)
			calls[0].Ops[0].Used = 7
			return ctx.Err()
		}}
		ops, err := lateError(t, takeOneOp(t.Context(), b)).Wait()
		if err != nil || ops[0].Used != 7 {
			t.Errorf("got %+v, %v", ops, err)
		}
	})
}

func TestASilentServerIsGivenFewBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		b, sent := slowBatcher(time.Hour)
		first := lateError(t, takeOneOp(t.Context(), b))
		for range b.Lanes {
			_ = lateError(t, takeOneOp(t.Context(), b))
		}
		if err := takeOneOp(t.Context(), b); !errors.Is(err, ErrNotApplied) || sent.Load() != 3 {
			t.Errorf("got %v, after %d were sent", err, sent.Load())
		}

		_, err := first.Wait()
		if !errors.Is(err, errReplyLost) || time.Since(start) != 2*time.Second {
			t.Errorf("the wait ended with %v after %v", err, time.Since(start))
		}
		_ = lateError(t, takeOneOp(t.Context(), b))
		time.Sleep(2 * time.Hour)
	})
}

func TestNobodyWaitsLongForAServerThatAnswersButGetsNowhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := answeringBatcher(7, ErrOverloaded)
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() {
				start := time.Now()
				err := takeAFullBatch(t.Context(), b)
				if !errors.Is(err, ErrOverloaded) || time.Since(start) > 5*DefaultTimeout {
					t.Errorf("%v after %v", err, time.Since(start))
				}
			})
			time.Sleep(13 * time.Millisecond)
		}
		wg.Wait()
		time.Sleep(time.Second)
	})
}

func TestTooManyBatchesOnAServerThatAnswersAreNoOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := answeringBatcher(30, nil)
		_ = lateError(t, takeOneOp(t.Context(), b))
		_ = lateError(t, takeOneOp(t.Context(), b))
		if err := takeOneOp(t.Context(), b); !errors.Is(err, ErrOverloaded) {
			t.Errorf("got %v, want overload", err)
		}
		time.Sleep(2 * time.Second)
	})
}

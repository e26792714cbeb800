package driver

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// slowBatcher has a server that takes latency over each batch, and counts its calls.
func slowBatcher(latency time.Duration) (b *Batcher, sent *atomic.Int64) {
	sent = new(atomic.Int64)
	send := func(_ context.Context, calls []*Call) error {
		sent.Add(int64(len(calls)))
		time.Sleep(latency)
		return nil
	}
	return &Batcher{Send: send, Timeout: DefaultTimeout, Lanes: 2}, sent
}

func someOps(n int) []Op { return slices.Repeat([]Op{{Rule: &Rule{}}}, n) }

func takeOneOp(ctx context.Context, b *Batcher) error {
	return b.Do(ctx, Take, someOps(1))
}

func takeAFullBatch(ctx context.Context, b *Batcher) error {
	return b.Do(ctx, Take, someOps(maxBatchOps))
}

func TestTimeInTheQueueDoesNotCountButTheQueueIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, sent := slowBatcher(90 * time.Millisecond)
		var overloaded atomic.Int64
		var wg sync.WaitGroup
		for range maxWaitingBatches + b.Lanes + 5 {
			wg.Go(func() {
				err := takeAFullBatch(t.Context(), b)
				if errors.Is(err, ErrOverloaded) {
					overloaded.Add(1)
				} else if err != nil {
					t.Error(err)
				}
			})
			synctest.Wait()
		}
		wg.Wait()
		if overloaded.Load() != 5 || sent.Load() != maxWaitingBatches+2 {
			t.Errorf("%d overloaded, %d sent", overloaded.Load(), sent.Load())
		}
	})
}

func TestNobodyWaitsPastTheDeadlineForASilentServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, _ := slowBatcher(time.Hour)
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() {
				start := time.Now()
				err := takeAFullBatch(t.Context(), b)
				if !errors.Is(err, errServerSilent) || time.Since(start) > DefaultTimeout {
					t.Errorf("%v after %v", err, time.Since(start))
				}
			})
			time.Sleep(7 * time.Millisecond)
		}
		wg.Wait()

		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if err := takeAFullBatch(impatient, b); !errors.Is(err, errServerSilent) {
			t.Errorf("a caller with a shorter deadline got %v, which wouldn't open the breaker", err)
		}

		time.Sleep(timeoutsForLateReply * DefaultTimeout) // Calls are sent again.
		gone, hangUp := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, hangUp)
		if err := takeAFullBatch(gone, b); !errors.Is(err, context.Canceled) {
			t.Errorf("a caller that hung up got %v, which would open the breaker", err)
		}

		time.Sleep(2 * time.Hour) // the abandoned sends end
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.busyLanes != 0 {
			t.Errorf("%d lanes are still busy", b.busyLanes)
		}
	})
}

func TestACallThatIsCancelledInTheQueueIsNotSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, sent := slowBatcher(50 * time.Millisecond)
		for range b.Lanes {
			go func() { _ = takeOneOp(t.Context(), b) }()
			synctest.Wait()
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		err := takeOneOp(ctx, b)
		time.Sleep(time.Second)
		if !errors.Is(err, context.DeadlineExceeded) || sent.Load() != 2 {
			t.Errorf("got %v, and %d calls were sent", err, sent.Load())
		}
	})
}

func TestAnUnsetOrTinyTimeoutStillEnds(t *testing.T) {
	neverAnswer := func(ctx context.Context, _ []*Call) error {
		<-ctx.Done()
		return ctx.Err()
	}
	for timeout, want := range map[time.Duration]time.Duration{
		0:               DefaultTimeout,
		-time.Second:    DefaultTimeout,
		time.Nanosecond: time.Millisecond,
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			err := takeOneOp(t.Context(), &Batcher{Send: neverAnswer, Timeout: timeout})
			if !errors.Is(err, errServerSilent) || time.Since(start) != want {
				t.Errorf("Timeout %v: %v after %v, want a timeout after %v", timeout, err, time.Since(start), want)
			}
			time.Sleep(timeoutsForLateReply * want) // Send is cancelled.
		})
	}
}

func TestRepliedStartsTheTimeoutAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sendInSteps := func(ctx context.Context, _ []*Call) error {
			derived, cancel := context.WithCancel(ctx)
			defer cancel()
			for range 5 {
				time.Sleep(DefaultTimeout / 2)
				Replied(derived)
			}
			return nil
		}
		if err := takeOneOp(t.Context(), &Batcher{Send: sendInSteps}); err != nil {
			t.Error(err)
		}
	})
}

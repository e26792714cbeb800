package batch

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

// slowQueue has a server that takes latency over each batch, and counts its calls.
func slowQueue(latency time.Duration) (*Queue, *atomic.Int64) {
	sent := new(atomic.Int64)
	return &Queue{Timeout: DefaultTimeout, Lanes: 2, Send: func(_ context.Context, calls []*Call) error {
		sent.Add(int64(len(calls)))
		time.Sleep(latency)
		return nil
	}}, sent
}

var fullBatch = make([]driver.Op, maxBatchOps)

func TestTimeInTheQueueDoesNotCountButTheQueueIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, sent := slowQueue(90 * time.Millisecond)
		var overloaded atomic.Int64
		var wg sync.WaitGroup
		for range maxWaiting + q.Lanes + 5 {
			wg.Go(func() {
				if err := q.Do(t.Context(), driver.Take, make([]driver.Op, maxBatchOps)); errors.Is(err, driver.ErrOverloaded) {
					overloaded.Add(1)
				} else if err != nil {
					t.Error(err)
				}
			})
			synctest.Wait()
		}
		if wg.Wait(); overloaded.Load() != 5 || sent.Load() != maxWaiting+2 {
			t.Errorf("%d overloaded, %d sent", overloaded.Load(), sent.Load())
		}
	})
}

func TestNobodyWaitsPastTheDeadlineForASilentServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, _ := slowQueue(time.Hour)
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() {
				start := time.Now()
				if err := q.Do(t.Context(), driver.Take, fullBatch); !errors.Is(err, errTimeout) || time.Since(start) > DefaultTimeout {
					t.Errorf("%v after %v", err, time.Since(start))
				}
			})
			time.Sleep(7 * time.Millisecond)
		}
		wg.Wait()
		hasty, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if err := q.Do(hasty, driver.Take, fullBatch); !errors.Is(err, errTimeout) {
			t.Errorf("a caller with a shorter deadline got %v, which wouldn't open the breaker", err)
		}
		gone, hangUp := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, hangUp)
		if err := q.Do(gone, driver.Take, fullBatch); !errors.Is(err, context.Canceled) {
			t.Errorf("a caller that hung up got %v, which would open the breaker", err)
		}
		time.Sleep(2 * time.Hour) // the abandoned sends end
		if q.mu.Lock(); q.busyLanes != 0 {
			t.Errorf("%d lanes are still busy", q.busyLanes)
		}
	})
}

func TestOnlyAPatientCallerInAQuietSpellSendsForItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, queued := slowQueue(time.Millisecond)
		var failure error
		q.SendNow = func(_ context.Context, calls []*Call) error {
			calls[0].Err = failure
			return nil
		}
		hasty, cancel := context.WithTimeout(t.Context(), DefaultTimeout/2)
		defer cancel()
		for i, step := range []struct {
			ctx     context.Context
			failure error
			queued  int64
		}{{t.Context(), nil, 1}, {t.Context(), nil, 1}, {hasty, nil, 2}, {t.Context(), errors.New("EOF"), 2}, {t.Context(), nil, 3}} {
			failure = step.failure
			_ = q.Do(step.ctx, driver.Take, make([]driver.Op, 1))
			if synctest.Wait(); queued.Load() != step.queued {
				t.Errorf("step %d: %d calls were queued, want %d", i, queued.Load(), step.queued)
			}
		}
	})
}

func TestACallThatIsCancelledInTheQueueIsNotSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, sent := slowQueue(50 * time.Millisecond)
		for range q.Lanes {
			go func() { _ = q.Do(t.Context(), driver.Take, make([]driver.Op, 1)) }()
			synctest.Wait()
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		err := q.Do(ctx, driver.Take, make([]driver.Op, 1))
		if time.Sleep(time.Second); !errors.Is(err, context.DeadlineExceeded) || sent.Load() != 2 {
			t.Errorf("got %v, and %d calls were sent", err, sent.Load())
		}
	})
}

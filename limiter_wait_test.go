package ratelimit_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
)

// waitInBackground starts a Wait, and returns a function that gives its outcome.
func waitInBackground(ctx context.Context, l *ratelimit.PolicyLimiter, checks ...Check) func() string {
	start, outcome := time.Now(), make(chan string, 1)
	go func() {
		err := l.Wait(ctx, checks...)
		outcome <- fmt.Sprint(time.Since(start), " ", err)
	}()
	synctest.Wait()
	return func() string { return <-outcome }
}

func TestAThousandWaitersAreServedInOrderWithoutPolling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newSpyStore()
		record, events := recordEvents()
		l := newLimiter(t, parse(t, "default = 10/s burst 3"), ratelimit.WithStore(store), record)
		var outcomes []func() string
		for i := range 1000 {
			outcomes = append(outcomes, waitInBackground(t.Context(), l, Check{Cost: []int{3, 1}[i%2]}))
		}
		spent := 0
		for i, outcome := range outcomes {
			spent += []int{3, 1}[i%2]
			equal(t, fmt.Sprint("waiter ", i), outcome(), fmt.Sprint(time.Duration(spent-3)*100*time.Millisecond, " <nil>"))
		}
		equal(t, "about two calls each", store.calls.Load() <= 2002, true)
		equal(t, "events", events(), strings.TrimSpace(strings.Repeat("default:allowed ", 1000)))
	})
}

func TestWaitFailsAtOnceWhenTheDeadlineCannotBeMet(t *testing.T) {
	for _, policy := range []string{"1/s", "1/s fixed"} {
		inBubble(t, policy, func(t *testing.T) {
			l := newLimiter(t, parse(t, "default = "+policy))
			ctx, cancel := context.WithTimeout(t.Context(), 2500*time.Millisecond)
			defer cancel()
			var outcomes []func() string
			for range 4 {
				outcomes = append(outcomes, waitInBackground(ctx, l, Check{}))
			}
			const late = `0s ratelimit: policy "default" needs a wait of %v: context deadline exceeded`
			for i, want := range []string{"0s <nil>", "1s <nil>", "2s <nil>", fmt.Sprintf(late, "3s")} {
				equal(t, "in line", outcomes[i](), want)
			}
			equal(t, "alone", waitInBackground(ctx, l, Check{})(), fmt.Sprintf(late, "1s"))
			isError(t, l.Wait(ctx, Check{}), context.DeadlineExceeded)
		})
	}
}

func TestWaitNeverGivesUpOnADeadlineThatItWouldMeet(t *testing.T) {
	for seed := range uint64(200) {
		inBubble(t, fmt.Sprint(seed), func(t *testing.T) {
			// lastWaits replays one history, and returns how long the last in line took.
			lastWaits := func(timeout time.Duration) time.Duration {
				time.Sleep(time.Until(time.Now().Truncate(day).Add(day)))
				random := rand.New(rand.NewPCG(seed, 8))
				policy := []Policy{ratelimit.PerMinute(10), ratelimit.FixedWindow(10, time.Minute), ratelimit.SlidingWindow(10, time.Minute)}[seed%3]
				l := ratelimit.InMemory(policy)
				admitted(t, l, 10, Check{})
				time.Sleep(time.Duration(random.IntN(120)) * time.Second)
				for range random.IntN(25) {
					waitInBackground(t.Context(), l, Check{Cost: 1 + random.IntN(2)})
				}
				ctx, cancel := context.WithTimeout(t.Context(), timeout)
				defer cancel()
				start := time.Now()
				noError(t, l.Wait(ctx, Check{}))
				return time.Since(start)
			}
			lastWaits(lastWaits(day) + 1)
		})
	}
}

func TestACancelledWaitSpendsNothingAndHoldsNobodyUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := ratelimit.InMemory(ratelimit.PerMinute(1))
		allow(t, l, Check{})
		ctx, cancel := context.WithCancel(t.Context())
		first, second, third := waitInBackground(ctx, l, Check{}), waitInBackground(ctx, l, Check{}), waitInBackground(t.Context(), l, Check{})
		isError(t, l.Wait(ctx, Check{Cost: 2}), ratelimit.ErrCostExceedsLimit)
		equal(t, "another key", waitInBackground(ctx, l, Check{Key: "other"})(), "0s <nil>")
		time.Sleep(time.Second)
		cancel()
		equal(t, "outcomes", first()+", "+second()+", "+third(), "1s context canceled, 1s context canceled, 1m0s <nil>")
		isError(t, l.Wait(ctx, Check{Key: "fresh"}), context.Canceled)
		equal(t, "remaining", peek(t, l, Check{Key: "fresh"}).Remaining, 1)
	})
}

// A slowReply store charges at once, and gives up on its reply if ctx ends first.
type slowReply struct{ *ratelimit.MemoryStore }

func (s slowReply) Do(ctx context.Context, action driver.Action, ops []driver.Op) error {
	err := s.MemoryStore.Do(ctx, action, ops)
	time.Sleep(10 * time.Millisecond)
	return errors.Join(err, ctx.Err())
}

func TestAWaitThatWasChargedSucceedsThoughItsContextEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, parse(t, "default = 1/day"), ratelimit.WithStore(slowReply{ratelimit.NewMemoryStore()}))
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		noError(t, l.Wait(ctx, Check{}))
	})
}

func TestWaitNoticesWhatFreesTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, parse(t, "default = 1/day; other = 9/s"))
		r := reserve(t, l, Check{})
		for _, free := range []func() error{
			func() error { return r.Refund(t.Context()) },
			func() error { return l.Reset(t.Context(), Check{}) },
			func() error { return l.SetPolicies(parse(t, "default = 2/day; other = 9/s")) },
		} {
			outcome := waitInBackground(t.Context(), l, Check{Policy: "other"}, Check{})
			time.Sleep(time.Second)
			noError(t, free())
			equal(t, "outcome", outcome(), "1s <nil>")
		}
		outcome := waitInBackground(t.Context(), l, Check{})
		noError(t, l.SetPolicies(parse(t, "other = 9/s")))
		mentions(t, outcome(), "0s ratelimit: unknown policy")
	})
}

func TestRacingWaitersKeepToTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := newLimiter(t, parse(t, "default = 100/s burst 1; user = 1000/s")), time.Now()
		var wg sync.WaitGroup
		for i := range 201 {
			wg.Go(func() { noError(t, l.Wait(t.Context(), Check{}, Check{Policy: "user", Key: fmt.Sprint(i % 3)})) })
		}
		wg.Wait()
		equal(t, "elapsed", time.Since(start), 2*time.Second)
	})
}

func TestWaitAsksAgainWithinASecondDuringAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		captureLog(t)
		store := newSpyStore()
		l := newLimiter(t, parse(t, "default = 1/day"), ratelimit.WithStore(store))
		store.err.Store(new(errors.New("down")))
		allow(t, l, Check{}) // This spends the day's token in memory alone.

		outcome := waitInBackground(t.Context(), l, Check{})
		time.Sleep(time.Minute + time.Second/2)
		store.err.Store(nil)
		equal(t, "outcome", outcome(), "1m1s <nil>")
	})
}

// A slowPeek store takes a second to reach a Peek.
type slowPeek struct{ *ratelimit.MemoryStore }

func (s slowPeek) Do(ctx context.Context, action driver.Action, ops []driver.Op) error {
	if action == driver.Peek {
		time.Sleep(time.Second)
	}
	return s.MemoryStore.Do(ctx, action, ops)
}

// The first waiter is served while the second is asking how long it has to wait. Its
// token must not count both as spent and as still ahead.
func TestAStaleEstimateDoesNotFailAWaiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, parse(t, "default = 1/minute"), ratelimit.WithStore(slowPeek{ratelimit.NewMemoryStore()}))
		allow(t, l, Check{})
		first := waitInBackground(t.Context(), l, Check{})
		time.Sleep(time.Minute - time.Second/2)

		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		second := waitInBackground(ctx, l, Check{})
		equal(t, "outcomes", first()+", "+second(), "1m0s <nil>, 1m0.5s <nil>")
	})
}

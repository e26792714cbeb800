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
		allow(t, l, Check{})
		store.err.Store(new(errors.New("down")))
		other := newLimiter(t, l.Policies(), ratelimit.WithStore(store.memory))
		noError(t, other.Reset(t.Context(), Check{})) // Only the mirror has the day's token as spent.

		outcome := waitInBackground(t.Context(), l, Check{})
		time.Sleep(time.Minute + time.Second/10)
		store.err.Store(nil)
		equal(t, "outcome", outcome(), "1m0.5s <nil>")
	})
}

// A slowPeek store takes a second to reach a Peek.
type slowPeek struct{ *ratelimit.MemoryStore }

func (s slowPeek) Do(ctx context.Context, action driver.Action, ops []driver.Op) error {
	if action == driver.Peek {
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return ctx.Err()
		}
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

func TestWaitersTakeTurnsOnTheLimitThatHoldsThemUp(t *testing.T) {
	for _, c := range []struct {
		policies string
		users    int
		elapsed  time.Duration
	}{
		{policies: "user = 100/s; tenant = 100/s burst 1", users: 2000, elapsed: 19990 * time.Millisecond},
		{policies: "user = 1/minute; tenant = 100/s burst 1", users: 500, elapsed: 184990 * time.Millisecond},
		{policies: "user = 1/s; tenant = 100/s fixed", users: 150, elapsed: 19 * time.Second},
	} {
		inBubble(t, c.policies, func(t *testing.T) {
			store := newSpyStore()
			l := newLimiter(t, parse(t, c.policies), ratelimit.WithStore(store))
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()

			start := time.Now()
			var wg sync.WaitGroup
			for i := range 2000 {
				user := Check{Policy: "user", Key: fmt.Sprint(i % c.users)}
				wg.Go(func() { noError(t, l.Wait(ctx, user, Check{Policy: "tenant"})) })
				synctest.Wait()
			}
			wg.Wait()
			equal(t, "elapsed", time.Since(start), c.elapsed)
			if calls := store.calls.Load(); calls > 10*2000 {
				t.Errorf("%d store calls", calls)
			}
			t.Log(store.calls.Load(), "store calls")
		})
	}
}

func TestACostlyWaiterIsNotPassedByLaterCheapOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, parse(t, "user = 100/s; tenant = 10/s burst 2; tenant.alike = 10/s burst 2"))
		allow(t, l, Check{Policy: "tenant", Cost: 2})
		costly := waitInBackground(t.Context(), l, Check{Policy: "user", Key: "costly"}, Check{Policy: "tenant", Plan: "alike", Cost: 2})
		var cheap []func() string
		for i := range 50 {
			cheap = append(cheap, waitInBackground(t.Context(), l, Check{Policy: "user", Key: fmt.Sprint(i)}, Check{Policy: "tenant"}))
		}
		equal(t, "the costly one", costly(), "200ms <nil>")
		for i, outcome := range cheap {
			equal(t, "a cheap one", outcome(), fmt.Sprint(time.Duration(i+3)*100*time.Millisecond, " <nil>"))
		}
	})
}

func TestAWaiterHeldUpByItsOwnLimitHoldsNobodyElseUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, parse(t, "user = 1/hour; tenant = 1/s"))
		wait := func(user string) func() string {
			return waitInBackground(t.Context(), l, Check{Policy: "user", Key: user}, Check{Policy: "tenant"})
		}
		outcomes := []func() string{wait("a"), wait("b"), wait("a"), wait("c")}
		for i, want := range []string{"0s", "1s", "1h0m0s", "2s"} {
			equal(t, fmt.Sprint("waiter ", i), outcomes[i](), want+" <nil>")
		}
	})
}

func TestAWaiterWhoNeedsTwoBusyLimitsIsServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, parse(t, "a = 1/s; b = 1/s"))
		allow(t, l, Check{Policy: "a"})
		time.Sleep(time.Second / 2)
		allow(t, l, Check{Policy: "b"})

		both := waitInBackground(t.Context(), l, Check{Policy: "a"}, Check{Policy: "b"})
		var others []func() string
		for range 20 {
			others = append(others, waitInBackground(t.Context(), l, Check{Policy: "a"}), waitInBackground(t.Context(), l, Check{Policy: "b"}))
		}
		equal(t, "outcome", both(), "2.5s <nil>")
		for _, outcome := range others {
			mentions(t, outcome(), "<nil>")
		}
	})
}

func TestAWaiterNoticesAnotherReplicasReset(t *testing.T) {
	for name, newStore := range map[string]func() ratelimit.Store{
		"shared": func() ratelimit.Store { return newSpyStore() },
		"memory": func() ratelimit.Store { return ratelimit.NewMemoryStore() },
	} {
		inBubble(t, name, func(t *testing.T) {
			store := ratelimit.WithStore(newStore())
			policies := parse(t, "default = 1/day; default.other = 1/2d")
			here, there := newLimiter(t, policies, store), newLimiter(t, policies, store)

			// These are more than one Peek can take, and two of them share a state.
			var keys []Check
			var outcomes []func() string
			for i := range 300 {
				keys = append(keys, Check{Key: fmt.Sprint(i)})
				allow(t, there, keys[i])
				outcomes = append(outcomes, waitInBackground(t.Context(), here, keys[i]))
			}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			allow(t, there, Check{Key: "spent"})
			waitInBackground(ctx, here, Check{Key: "spent"})
			waitInBackground(ctx, here, Check{Key: "spent", Plan: "other"})

			time.Sleep(time.Minute + time.Millisecond)
			for _, key := range keys {
				noError(t, there.Reset(t.Context(), key))
			}
			for _, outcome := range outcomes {
				equal(t, "outcome", outcome(), "1m0.5s <nil>")
			}
		})
	}
}

func TestALargerPlanDoesNotQueueBehindASmallerOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, parse(t, "default = 1/day fixed; default.pro = 2/day fixed"))
		allow(t, l, Check{})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		waitInBackground(ctx, l, Check{})
		equal(t, "a larger plan", waitInBackground(ctx, l, Check{Plan: "pro"})(), "0s <nil>")

		unloaded := waitInBackground(ctx, l, Check{Plan: "gold"})
		time.Sleep(time.Second)
		noError(t, l.SetPolicies(parse(t, "default = 1/day fixed; default.gold = 9/day fixed")))
		equal(t, "a plan that is loaded meanwhile", unloaded(), "1s <nil>")
	})
}

func TestAWaiterDoesNotHoldALimitThatItHadToWaitFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, parse(t, "user = 1/50m; tenant = 1000/hour fixed"))
		allow(t, l, Check{Policy: "tenant", Cost: 1000})
		first := waitInBackground(t.Context(), l, Check{Policy: "user", Key: "first"}, Check{Policy: "tenant"})
		second := waitInBackground(t.Context(), l, Check{Policy: "user", Key: "second"}, Check{Policy: "tenant"})
		time.Sleep(59 * time.Minute)
		allow(t, l, Check{Policy: "user", Key: "first"})
		equal(t, "outcomes", first()+", "+second(), "1h49m0s <nil>, 1h0m0s <nil>")
	})
}

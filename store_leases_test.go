package ratelimit_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
)

// newFleet returns three replicas on one store, and a limiter that reads it directly.
func newFleet(t *testing.T, policies string) (replicas []*ratelimit.PolicyLimiter, store *spyStore, direct *ratelimit.PolicyLimiter) {
	store = newSpyStore()
	for range 3 {
		replicas = append(replicas, newLimiter(t, parse(t, policies), ratelimit.WithStore(store)))
	}
	return replicas, store, newLimiter(t, parse(t, policies), ratelimit.WithStore(store.memory))
}

// warmUp makes a key busy enough to hold a lease, and returns what it has spent.
func warmUp(t *testing.T, l *ratelimit.PolicyLimiter, checks ...Check) int {
	return admitted(t, l, 100, checks...)
}

func TestLeasesSaveCallsToTheStore(t *testing.T) {
	for tenants, least := range map[uint64]float64{1: 100, 100: 8, 10_000: 2} {
		inBubble(t, fmt.Sprint(tenants), func(t *testing.T) {
			const requests = 60_000 // in three seconds
			replicas, store, _ := newFleet(t, "default = 1000000000/month leased")
			zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.1, 1, tenants-1)
			for i := range requests {
				allow(t, replicas[i%len(replicas)], Check{Key: fmt.Sprint(zipf.Uint64())})
				if i%20 == 0 {
					time.Sleep(time.Millisecond)
				}
			}
			time.Sleep(time.Second)

			// Leftovers go back many keys to a call, and a server's work grows with the keys.
			perCall := requests / float64(store.calls.Load())
			perOp := requests / float64(store.ops.Load())
			t.Logf("%.1f requests for each call to the store, and %.1f for each key in those calls", perCall, perOp)
			equal(t, fmt.Sprint("at least ", least), perOp >= least, true)
		})
	}
}

func TestAFloodOnLeasesGetsTheQuotaAndNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const quota = 200_000
		server := ratelimit.NewMemoryStore()
		var total atomic.Int64
		var wg sync.WaitGroup
		var replica *ratelimit.PolicyLimiter
		for range 3 {
			l := newLimiter(t, parse(t, "default = 200000/month leased"), ratelimit.WithStore(newWire(server)))
			replica = l
			for range 4 {
				wg.Go(func() {
					for allow(t, l, Check{}).Allowed {
						total.Add(1)
					}
				})
			}
		}
		wg.Wait()
		t.Logf("the flood got %d", total.Load())
		equal(t, "the flood got 99% or more", total.Load() >= quota*99/100, true)

		time.Sleep(time.Second)
		equal(t, "with what came back", int(total.Load())+admitted(t, replica, 3000, Check{}), quota)
	})
}

func TestLeasesKeepEachAlgorithmsBound(t *testing.T) {
	const window = 100 * time.Millisecond
	for _, limit := range []string{"2000/100ms fixed", "2000/100ms fixed from 1999-01-01", "2000/100ms"} {
		inBubble(t, limit, func(t *testing.T) {
			replicas, _, _ := newFleet(t, "default = "+limit+" leased")
			random, start := rand.New(rand.NewPCG(2, 2)), time.Now()
			byWindow := make([]int, 30)
			for time.Since(start) < time.Duration(len(byWindow))*window {
				byWindow[time.Since(start)/window] += admitted(t, pick(random, replicas), random.IntN(1000), Check{})
				time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
			}

			for first := range byWindow {
				total := 0
				for n, count := range byWindow[first:] {
					total += count
					most := 2000 * (n + 1)
					if limit == "2000/100ms" {
						most += 2000 + 5000 // its burst, and what it gains in 250 ms
					}
					if total > most {
						t.Fatalf("%d windows from number %d admitted %d", n+1, first, total)
					}
				}
			}
		})
	}
}

func TestAnIdleProcessHoldsNoTokens(t *testing.T) {
	for _, limit := range []string{"100000/month", "100000/day sliding", "100000/3000d", "100000/day fixed in Europe/Paris"} {
		inBubble(t, limit, func(t *testing.T) {
			replicas, store, direct := newFleet(t, "default = "+limit+" leased")
			spent := warmUp(t, replicas[0], Check{})
			equal(t, "the store was charged first", usageOf(t, direct, Check{}).Used > spent, true)
			equal(t, "what the holder shows", allow(t, replicas[0], Check{}).Remaining, 100_000-spent-1)

			time.Sleep(time.Second)
			equal(t, "used a second later", usageOf(t, direct, Check{}).Used, spent+1)
			before := store.calls.Load()
			time.Sleep(time.Minute)
			equal(t, "calls while idle", store.calls.Load(), before)
		})
	}
}

func TestAQuietKeyOrOneNearItsLimitTakesNoLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replicas, _, direct := newFleet(t, "quiet = 1000/month leased; small = 15/month leased")
		for i := range 10 {
			allow(t, replicas[0], Check{Policy: "quiet"})
			equal(t, "used of the quiet one", usageOf(t, direct, Check{Policy: "quiet"}).Used, i+1)
			time.Sleep(600 * time.Millisecond)
		}
		admitted(t, replicas[0], 10, Check{Policy: "small"})
		equal(t, "left for another replica", admitted(t, replicas[1], 10, Check{Policy: "small"}), 5)
	})
}

func TestACallWithLeasesIsAllOrNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replicas, _, direct := newFleet(t, "tenant = 100000/month leased; user = 150/month")
		tenant, user := Check{Policy: "tenant"}, Check{Policy: "user"}
		equal(t, "admitted", admitted(t, replicas[0], 1000, user, tenant), 150)
		d := allow(t, replicas[0], tenant, user)
		equal(t, "the refusal", fmt.Sprint(d.Policy, d.Index), "user1")
		time.Sleep(time.Second)
		equal(t, "used of the tenant's", usageOf(t, direct, tenant).Used, 150)
	})
}

func TestLeasesWithPlansOverridesAndReservations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replicas, store, direct := newFleet(t, "default = 100000/month leased; default.small = 50/month leased")
		l := replicas[0]
		spent := warmUp(t, l, Check{})
		equal(t, "admitted on a smaller plan", admitted(t, l, 9, Check{Plan: "small"}), 0)
		noError(t, reserve(t, l, Check{}).Settle(t.Context(), "", 7))
		noError(t, reserve(t, l, Check{}).Refund(t.Context()))
		noError(t, l.Wait(t.Context(), Check{}))
		time.Sleep(time.Second)
		equal(t, "used", usageOf(t, direct, Check{}).Used, spent+8)

		before := store.calls.Load()
		for range 1000 {
			allow(t, l, Check{Key: "own", Override: new(ratelimit.Monthly(900_000))})
		}
		equal(t, "an override is leased like its policy", store.calls.Load()-before < 20, true)
	})
}

func TestThisProcesssResetAndBlockEndItsLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replicas, _, direct := newFleet(t, "default = 100000/month leased")
		l := replicas[0]
		warmUp(t, l, Check{})
		noError(t, l.Reset(t.Context(), Check{}))
		spent := warmUp(t, l, Check{})
		noError(t, l.Block(t.Context(), time.Hour, Check{}))
		equal(t, "admitted", admitted(t, l, 9, Check{}), 0)
		time.Sleep(time.Second)
		equal(t, "used", usageOf(t, direct, Check{}).Used, spent)
	})
}

func TestLeasesThroughAnOutage(t *testing.T) {
	for _, fault := range harmless {
		inBubble(t, string(fault), func(t *testing.T) {
			p := newPair(t, "tenant = 5000/month leased; user = 100000/month")
			tenant, user := Check{Policy: "tenant"}, Check{Policy: "user"}
			total := admitted(t, p.replica, 1000, tenant)
			p.wire.set(fault)
			noError(t, reserve(t, p.replica, tenant, user).Refund(t.Context()))
			total += admitted(t, p.replica, 9000, tenant, user)
			p.recover(t)
			equal(t, "used", usageOf(t, p.other, tenant).Used, total)
			equal(t, "used of the other check", usageOf(t, p.other, user).Used, total-1000)
			equal(t, "admitted in all", total+admitted(t, p.replica, 9000, tenant), 5000)
		})
	}
}

func TestACallerWhoHangsUpTakesNothingFromALease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replicas, _, direct := newFleet(t, "default = 100000/month leased")
		spent := warmUp(t, replicas[0], Check{})
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := replicas[0].Allow(ctx, Check{})
		isError(t, err, context.Canceled)
		time.Sleep(time.Second)
		equal(t, "used", usageOf(t, direct, Check{}).Used, spent)
	})
}

func TestTheTableOfLeasesIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fallback := ratelimit.WithFallback(ratelimit.NewMemoryStore(ratelimit.WithMaxKeys(1)))
		l := newLimiter(t, parse(t, "default = 9/day leased"), ratelimit.WithStore(&instantStore{now: time.Now().UnixNano()}), fallback)
		before := liveHeap()
		flood(t, l, 100_000, Check{})
		if grown := liveHeap() - before; grown > 4<<20 {
			t.Errorf("the heap grew by %d bytes", grown)
		}
	})
}

func TestLeasedAsASetting(t *testing.T) {
	equal(t, "printed", parse(t, "a = 5/s LEASED fail-open")["a"].String(), "5/s leased fail-open")
	_, err := ratelimit.ParsePolicies("a = 5/s leased lockout 1m")
	mentions(t, err, "lockout")

	l := newLimiter(t, parse(t, "default = 1000/day leased; login = 5/day lockout 1h"))
	equal(t, "in memory it changes nothing", admitted(t, l, 2000, Check{}), 1000)
	leased := ratelimit.PerHour(5)
	leased.Leased = true
	_, err = l.Allow(t.Context(), Check{Policy: "login", Override: &leased})
	isError(t, err, ratelimit.ErrInvalidPolicy)
}

func TestALeasedDecisionAllocatesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replicas, _, _ := newFleet(t, "default = 1000000000/month leased")
		admitted(t, replicas[0], 10_000, Check{})
		ctx := t.Context()
		equal(t, "allocations", testing.AllocsPerRun(1000, func() { _, _ = replicas[0].Allow(ctx, Check{}) }), 0)
	})
}

func TestAProcessIsNotRefusedByItsOwnLease(t *testing.T) {
	const policies = "default = 1000/month leased; default.small = 101/month leased; default.plain = 101/month"
	for name, next := range map[string]Check{
		"a large cost":     {Cost: 900},
		"a smaller plan":   {Plan: "small"},
		"an unleased plan": {Plan: "plain"},
	} {
		inBubble(t, name, func(t *testing.T) {
			replicas, _, _ := newFleet(t, policies)
			warmUp(t, replicas[0], Check{})
			d := allow(t, replicas[0], next)
			equal(t, "allowed, with nothing left", d.Allowed && d.Remaining == 0, true)

			warmUp(t, replicas[0], Check{Key: "peeked"})
			next.Key = "peeked"
			equal(t, "what Peek says", peek(t, replicas[0], next).Allowed, true)
		})
	}
}

func TestUnusedTokensDoNotFollowAKeyToAnotherPlan(t *testing.T) {
	for _, pro := range []string{"10000/s fixed leased", "10000/s leased"} {
		for _, monthly := range []string{"10000/month", "10000/month leased"} {
			inBubble(t, pro+" to "+monthly, func(t *testing.T) {
				replicas, _, direct := newFleet(t, "default = "+monthly+"; default.pro = "+pro)
				l := replicas[0]
				time.Sleep(850 * time.Millisecond)
				allowed, charged := Check{Key: "allowed"}, Check{Key: "charged"}
				spent := warmUp(t, l, Check{Key: allowed.Key, Plan: "pro"})
				warmUp(t, l, Check{Key: charged.Key, Plan: "pro"})
				allow(t, l, allowed)
				noError(t, l.Charge(t.Context(), charged))

				time.Sleep(time.Second)
				equal(t, "used after Allow", usageOf(t, direct, allowed).Used, spent+1)
				equal(t, "used after Charge", usageOf(t, direct, charged).Used, spent+1)
			})
		}
	}
}

func TestUnusedTokensDoNotWeighOnTheNextSlidingWindow(t *testing.T) {
	for start := 500 * time.Millisecond; start < time.Second; start += 35 * time.Millisecond {
		inBubble(t, start.String(), func(t *testing.T) {
			replicas, _, direct := newFleet(t, "leased = 10000/s sliding leased; plain = 10000/s sliding")
			leased, plain := Check{Policy: "leased"}, Check{Policy: "plain"}
			time.Sleep(start)
			warmUp(t, replicas[0], leased, plain)
			time.Sleep(1200*time.Millisecond - start)
			equal(t, "used", usageOf(t, direct, leased).Used, usageOf(t, direct, plain).Used)
		})
	}
}

func TestAReturningLeaseEndsNoLockout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replicas, _, direct := newFleet(t, "default = 400/day fixed lockout 1h; default.pro = 10000/day fixed leased")
		warmUp(t, replicas[0], Check{Plan: "pro"})
		noError(t, replicas[1].Charge(t.Context(), Check{Cost: 300}))
		time.Sleep(time.Second)
		equal(t, "locked for", usageOf(t, direct, Check{}).LockedFor, time.Hour-time.Second)
	})
}

func TestFlushLeavesNothingToLose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "default = 10000/month leased")
		spent := warmUp(t, p.replica, Check{})
		noError(t, p.replica.Flush(t.Context()))
		equal(t, "used, with the lease back", usageOf(t, p.other, Check{}).Used, spent)

		p.wire.set(cutOff)
		spent += warmUp(t, p.replica, Check{})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		isError(t, p.replica.Flush(ctx), context.DeadlineExceeded)

		p.wire.set(healthy)
		noError(t, p.replica.Flush(t.Context()))
		equal(t, "used, with the backlog written", usageOf(t, p.other, Check{}).Used, spent)
		noError(t, ratelimit.InMemory(ratelimit.PerHour(1)).Flush(t.Context()))
	})
}

func TestALeaseShowsAllThatItsProcessHasHeard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replicas, _, _ := newFleet(t, "default = 1000/month leased")
		l := replicas[0]
		warmUp(t, l, Check{})
		noError(t, l.Charge(t.Context(), Check{Cost: 500}))
		equal(t, "left after a charge", allow(t, l, Check{}).Remaining, 399)
		noError(t, l.Charge(t.Context(), Check{Cost: 5000}))
		equal(t, "admitted in debt", admitted(t, l, 9, Check{}), 0)
	})
}

func TestNoLeaseSurvivesThisProcesssReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "default = 10000/month leased")
		for range 20 {
			warmUp(t, p.replica, Check{})
			var during int
			var wg sync.WaitGroup
			wg.Go(func() { during = admitted(t, p.replica, 300, Check{}) })
			noError(t, p.replica.Reset(t.Context(), Check{}))
			after := warmUp(t, p.replica, Check{})
			wg.Wait()
			time.Sleep(time.Second)
			used := usageOf(t, p.other, Check{}).Used
			equal(t, "all since the reset is paid for", used >= after && used <= after+during, true)
		}
	})
}

func TestTheLeasesOfOneCallAreAskedForTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "default = 10000/month leased")
		var checks []Check
		for i := range 16 {
			checks = append(checks, Check{Key: fmt.Sprint(i)})
		}
		allow(t, p.replica, checks...)
		start := time.Now()
		allow(t, p.replica, checks...)
		equal(t, "it took a few round trips of 2 ms", time.Since(start) <= 6*time.Millisecond, true)
		time.Sleep(time.Second)
	})
}

func TestARequestWaitsForALeaseThatIsOnItsWayBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "default = 1000/month leased; default.plain = 101/month")
		warmUp(t, p.replica, Check{})
		p.wire.set(stalled)
		time.Sleep(310 * time.Millisecond) // The lease has ended, and a sweep has sent it off.
		p.wire.mendForNewBatches()
		time.AfterFunc(10*time.Millisecond, func() { p.wire.set(healthy) })
		equal(t, "allowed", allow(t, p.replica, Check{Plan: "plain"}).Allowed, true)
		p.recover(t)
	})
}

func TestACallerNeedNotWaitForALeaseToGoBack(t *testing.T) {
	for name, call := range map[string]func(context.Context, *ratelimit.PolicyLimiter) error{
		"Flush": func(ctx context.Context, l *ratelimit.PolicyLimiter) error { return l.Flush(ctx) },
		"Reset": func(ctx context.Context, l *ratelimit.PolicyLimiter) error { return l.Reset(ctx, Check{}) },
		"Allow": func(ctx context.Context, l *ratelimit.PolicyLimiter) error {
			_, err := l.Allow(ctx, Check{Plan: "plain"})
			return err
		},
	} {
		inBubble(t, name, func(t *testing.T) {
			p := newPair(t, "default = 1000/month leased; default.plain = 500/month")
			warmUp(t, p.replica, Check{})
			p.wire.set(stalled)
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
			defer cancel()
			start := time.Now()
			isError(t, call(ctx, p.replica), context.DeadlineExceeded)
			equal(t, "it took", time.Since(start), 10*time.Millisecond)

			p.recover(t)
			spent := warmUp(t, p.replica, Check{})
			equal(t, "leases are taken again", usageOf(t, p.other, Check{}).Used > 100+spent, true)
			time.Sleep(time.Second)
		})
	}
}

func TestFlushSaysIfTokensWereLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "default = 1000/month leased")
		warmUp(t, p.replica, Check{})
		p.wire.set(requestsLost)
		isError(t, p.replica.Flush(t.Context()), ratelimit.ErrUnavailable)
		p.recover(t)
	})
}

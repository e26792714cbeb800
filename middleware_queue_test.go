package ratelimit_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
)

// send serves a request in the background. The function that it returns gives how long the answer
// took, its status and any Retry-After.
func send(h http.Handler, r *http.Request) (answer func() string) {
	start, done := time.Now(), make(chan string, 1)
	go func() {
		w := serve(h, r)
		done <- strings.TrimSpace(fmt.Sprint(time.Since(start), " ", w.Code, " ", w.Header().Get("Retry-After")))
	}()
	synctest.Wait()
	return func() string { return <-done }
}

// sendMany sends the same request n times, in order, and lists the answers.
func sendMany(h http.Handler, r *http.Request, n int) string {
	answers := make([]func() string, n)
	for i := range answers {
		answers[i] = send(h, r.Clone(r.Context()))
	}
	return listAnswers(answers...)
}

func listAnswers(answers ...func() string) string {
	texts := make([]string, len(answers))
	for i, answer := range answers {
		texts[i] = answer()
	}
	return strings.Join(texts, ", ")
}

// onEachLimiter runs a test in memory, on a shared store, and through a Limiter of the user's own.
func onEachLimiter(t *testing.T, policies string, test func(*testing.T, ratelimit.Limiter, *ratelimit.PolicyLimiter)) {
	inBubble(t, "memory", func(t *testing.T) {
		l := newLimiter(t, parse(t, policies))
		test(t, l, l)
	})
	inBubble(t, "shared", func(t *testing.T) {
		l := newLimiter(t, parse(t, policies), ratelimit.WithStore(newSpyStore()))
		test(t, l, l)
	})
	inBubble(t, "wrapped", func(t *testing.T) {
		l := newLimiter(t, parse(t, policies))
		test(t, limiterFunc(l.Allow), l)
	})
}

func TestAQueueServesInOrderAndRefusesAtOnce(t *testing.T) {
	for _, c := range []struct {
		name, policy string
		length       int
		maxWait      time.Duration
		want         string
	}{
		{name: "full", policy: "1/s", length: 2, maxWait: time.Hour, want: "0s 200, 1s 200, 2s 200, 0s 429 3, 0s 429 3"},
		{name: "late", policy: "1/s", length: 9, maxWait: 3 * time.Second, want: "0s 200, 1s 200, 2s 200, 3s 200, 0s 429 4"},
		{name: "late alone", policy: "1/hour", length: 9, maxWait: time.Minute, want: "0s 200" + strings.Repeat(", 0s 429 3600", 4)},
		{name: "a window", policy: "2/s fixed", length: 9, maxWait: time.Second, want: "0s 200, 0s 200, 1s 200, 1s 200, 0s 429 2"},
		{name: "sliding", policy: "2/2s sliding", length: 9, maxWait: 3 * time.Second, want: "0s 200, 0s 200, 2.5s 200, 0s 429 4, 0s 429 4"},
		{name: "a lockout", policy: "1/s lockout 1h", length: 9, maxWait: time.Minute, want: "0s 200" + strings.Repeat(", 0s 429 3600", 4)},
		{name: "a denial", policy: "deny", length: 9, maxWait: time.Minute, want: "0s 429" + strings.Repeat(", 0s 429", 4)},
		{name: "a dry run", policy: "1/s dry-run", length: 1, maxWait: time.Minute, want: "0s 200" + strings.Repeat(", 0s 200", 4)},
	} {
		t.Run(c.name, func(t *testing.T) {
			onEachLimiter(t, "default = "+c.policy, func(t *testing.T, l ratelimit.Limiter, _ *ratelimit.PolicyLimiter) {
				h := ratelimit.Middleware(l, ratelimit.WithQueue(c.length, c.maxWait))(okHandler)
				equal(t, "answers", sendMany(h, request(alice), 5), c.want)
			})
		})
	}
}

func TestEachKeyHasItsOwnQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerSecond(1)), ratelimit.WithQueue(1, time.Hour))(okHandler)
		var answers []func() string
		for _, peer := range []string{alice, alice, alice, bob, bob} {
			answers = append(answers, send(h, request(peer)))
		}
		equal(t, "answers", listAnswers(answers...), "0s 200, 1s 200, 0s 429 2, 0s 200, 1s 200")
	})
}

func TestARefusalFromTheQueueIsTheUsualOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, parse(t, "roomy = 99/s; default = 10/10s"))
		checks := ratelimit.WithChecks(func(*http.Request) []Check { return []Check{{Policy: "roomy"}, {Cost: 6}} })
		var refusal Decision
		onRefusal := ratelimit.WithRefusalHandler(func(w http.ResponseWriter, r *http.Request, d Decision) {
			refusal = d
			ratelimit.Refuse(w, r, d)
		})
		h := ratelimit.Middleware(l, checks, onRefusal, ratelimit.WithQueue(1, time.Hour))(okHandler)
		serve(h, request(alice))
		waiting := send(h, request(alice))

		w := serve(h, request(alice))
		equal(t, "the headers", limitHeaders(w.Header()), "10 0 946684808 8")
		mentions(t, w.Body, `"violated-policies":["default"]`)
		const wait = 8 * time.Second
		equal(t, "the decision", refusal,
			Decision{Index: 1, Policy: "default", Limit: 10, RetryAfter: wait, ResetAfter: wait, Pace: wait, Window: 10 * time.Second})
		equal(t, "the one that waits", waiting(), "2s 200")
	})
}

func TestARequestThatHangsUpLeavesTheQueueAndSpendsNothing(t *testing.T) {
	onEachLimiter(t, "default = 1/minute", func(t *testing.T, l ratelimit.Limiter, own *ratelimit.PolicyLimiter) {
		h := ratelimit.Middleware(l, ratelimit.WithQueue(2, time.Hour))(okHandler)
		serve(h, request(alice))
		ctx, hangUp := context.WithCancel(t.Context())
		first, second := send(h, request(alice).WithContext(ctx)), send(h, request(alice).WithContext(ctx))
		equal(t, "waiting", own.Status().Waiting, 2)
		time.Sleep(time.Second)
		hangUp()
		equal(t, "those that hung up", listAnswers(first, second), "1s 503, 1s 503")
		equal(t, "the next ones", sendMany(h, request(alice), 2), "59s 200, 1m59s 200")
		equal(t, "waiting afterwards", own.Status().Waiting, 0)
	})
}

func TestAHangUpDuringTheStoresAnswerSpendsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "default = 1/minute")
		h := ratelimit.Middleware(p.replica, ratelimit.WithQueue(1, time.Hour))(okHandler)
		check := Check{Key: "203.0.113.7"}
		allow(t, p.other, check)
		ctx, hangUp := context.WithCancel(t.Context())
		answer := send(h, request(alice).WithContext(ctx))
		time.Sleep(59*time.Second + 900*time.Millisecond)
		p.wire.set(slow)
		time.Sleep(150 * time.Millisecond)
		equal(t, "used while the answer is on its way", usageOf(t, p.other, check).Used, 1)
		hangUp()
		mentions(t, answer(), " 503")
		p.recover(t)
		equal(t, "used", usageOf(t, p.other, check).Used, 0)
	})
}

func TestAQueueHeedsTheRequestsOwnDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerSecond(1)), ratelimit.WithQueue(9, time.Hour))(okHandler)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		equal(t, "answers", sendMany(h, request(alice).WithContext(ctx), 3), "0s 200, 1s 200, 0s 429 2")
	})
}

// The first in line is a caller of Wait, who never gives up, and whose tokens others keep taking.
func TestARequestWhoseTurnNeverComesIsRefusedAfterMaxWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		record, events := recordEvents()
		l := newLimiter(t, parse(t, "default = 1/s"), record)
		h := ratelimit.Middleware(l, ratelimit.WithQueue(9, 3*time.Second))(okHandler)
		check := Check{Key: "203.0.113.7"}
		allow(t, l, check)
		first := waitInBackground(t.Context(), l, check)
		answer := send(h, request(alice))
		noError(t, l.Charge(t.Context(), Check{Key: check.Key, Cost: 10}))

		equal(t, "the request", answer(), "3.001s 429 9")
		equal(t, "the first in line", first(), "11s <nil>")
		equal(t, "events", events(), "default:allowed default:refused default:allowed")
	})
}

func byUserAndTenant(*http.Request) []Check {
	return []Check{{Policy: "user"}, {Policy: "tenant", Key: "acme"}}
}

func TestTheQueueOfATenantCountsAllItsUsers(t *testing.T) {
	onEachLimiter(t, "user = 1/day; tenant = 1/s", func(t *testing.T, l ratelimit.Limiter, _ *ratelimit.PolicyLimiter) {
		h := ratelimit.Middleware(l, ratelimit.WithChecks(byUserAndTenant), ratelimit.WithQueue(9, 2*time.Second))(okHandler)
		var answers []func() string
		for _, user := range []int{1, 2, 1, 3, 4} {
			answers = append(answers, send(h, request(fmt.Sprintf("203.0.113.%d:1", user))))
		}
		// The first user's second request is past their own quota, and takes no place.
		equal(t, "answers", listAnswers(answers...), "0s 200, 1s 200, 0s 429 86400, 2s 200, 0s 429 3")
	})
}

func TestAQueuedRequestCanBeRefundedOrSettled(t *testing.T) {
	onEachLimiter(t, "default = 1/minute", func(t *testing.T, l ratelimit.Limiter, _ *ratelimit.PolicyLimiter) {
		slowly := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Second)
			if reservation := ratelimit.ReservationFrom(r.Context()); r.Header.Get("Password") == "" {
				equal(t, "the reservation's decision", reservation.Decision.Allowed, true)
				noError(t, reservation.Settle(r.Context(), "default", 2))
			}
			checkPassword(w, r)
		})
		h := ratelimit.Middleware(l, ratelimit.WithQueue(9, time.Hour), unlessUnauthorized, ratelimit.WithReservation())(slowly)
		equal(t, "each refund serves the next", sendMany(h, request(alice, "Password", "right"), 3), "1s 200, 2s 200, 3s 200")
		equal(t, "each settlement delays the next", sendMany(h, request(bob), 3), "1s 401, 2m1s 401, 4m1s 401")
	})
}

func TestAFullQueueSparesTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newSpyStore()
		l := newLimiter(t, parse(t, "default = 1/minute"), ratelimit.WithStore(store))
		h := ratelimit.Middleware(l, ratelimit.WithQueue(2, time.Hour))(okHandler)
		admitted := []func() string{send(h, request(alice)), send(h, request(alice)), send(h, request(alice))}
		before := store.calls.Load()
		for range 1000 {
			equal(t, "status", serve(h, request(alice)).Code, http.StatusTooManyRequests)
			time.Sleep(time.Millisecond)
		}
		equal(t, "calls in that second, to look for freed tokens", store.calls.Load()-before <= 2, true)
		equal(t, "answers", listAnswers(admitted...), "0s 200, 1m0s 200, 2m0s 200")
	})
}

// One waiter a round trip would be 500 a second.
func TestAQueueOnADistantStoreKeepsUpWithItsLimit(t *testing.T) {
	for _, c := range []struct {
		name                string
		length, perMS, want int
	}{
		{name: "under the limit, after a burst", length: 10, perMS: 4, want: 3900},
		{name: "over the limit", length: 100, perMS: 8, want: 4900},
	} {
		inBubble(t, c.name, func(t *testing.T) {
			p := newPair(t, "default = 5000/s burst 200")
			var served atomic.Int64
			count := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served.Add(1) })
			h := ratelimit.Middleware(p.replica, ratelimit.WithQueue(c.length, time.Second))(count)
			noError(t, p.other.Charge(t.Context(), Check{Key: "203.0.113.7", Cost: 250}))

			var wg sync.WaitGroup
			for range 1000 {
				for range c.perMS {
					wg.Go(func() { serve(h, request(alice)) })
				}
				time.Sleep(time.Millisecond)
			}
			inASecond := int(served.Load())
			wg.Wait()
			if inASecond < c.want || inASecond > 5000 {
				t.Errorf("%d were served in a second, want %d to 5000", inASecond, c.want)
			}
		})
	}
}

func TestNobodyIsServedInALaterWindowThanOneWhoCameAfter(t *testing.T) {
	for seed := range uint64(20) {
		inBubble(t, fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 15))
			p := newPair(t, fmt.Sprintf("a = %d/s fixed; b = %d/s fixed", 20+random.IntN(30), 20+random.IntN(30)))
			servedIn := make([]time.Duration, 150)
			start := time.Now()
			var wg sync.WaitGroup
			limit := ratelimit.Middleware(p.replica, ratelimit.WithPolicy("a", "b"), ratelimit.WithQueue(200, time.Minute))
			for i := range servedIn {
				note := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { servedIn[i] = time.Since(start).Truncate(time.Second) })
				wg.Go(func() { equal(t, "status", serve(limit(note), request(alice)).Code, http.StatusOK) })
				time.Sleep(3 * time.Millisecond)
			}
			wg.Wait()
			for i := 1; i < len(servedIn); i++ {
				if servedIn[i] < servedIn[i-1] {
					t.Fatalf("request %d was served at %v, and the one before it at %v", i, servedIn[i], servedIn[i-1])
				}
			}
		})
	}
}

func TestAQueueGoesOnThroughAnOutage(t *testing.T) {
	for mode, want := range map[string]string{"fail-local": "200 200 200", "fail-closed": "503 503 503"} {
		inBubble(t, mode, func(t *testing.T) {
			p := newPair(t, "default = 1/s "+mode)
			h := ratelimit.Middleware(p.replica, ratelimit.WithQueue(9, time.Minute))(okHandler)
			serve(h, request(alice))
			var answers []func() string
			for range 3 {
				answers = append(answers, send(h, request(alice)))
				time.Sleep(10 * time.Millisecond)
			}
			p.wire.set(cutOff)
			var codes []string
			for _, answer := range answers {
				codes = append(codes, strings.Fields(answer())[1])
			}
			equal(t, "statuses", strings.Join(codes, " "), want)
			p.recover(t)
		})
	}
}

func TestObserversHearOnceOfAQueuedRequestAndWhatHeldItUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		record, events := recordEventsAs(", ", func(e ratelimit.Event) string {
			return fmt.Sprint(e.Policy, " ", e.Result, " ", e.Waited)
		})
		l := newLimiter(t, parse(t, "user = 9/s; tenant = 1/s"), record)
		h := ratelimit.Middleware(l, ratelimit.WithChecks(byUserAndTenant), ratelimit.WithQueue(1, time.Hour))(okHandler)
		sendMany(h, request(alice), 3)
		equal(t, "events", events(),
			"user allowed 0s, tenant allowed 0s, user allowed 0s, tenant refused 0s, user allowed 0s, tenant allowed 1s")
	})
}

func TestAWrappersLaterCallsDoNotQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := ratelimit.InMemory(ratelimit.PerSecond(1))
		var kept context.Context
		keeping := limiterFunc(func(ctx context.Context, checks ...Check) (Decision, error) {
			kept = ctx
			return l.Allow(ctx, checks...)
		})
		serve(ratelimit.Middleware(keeping, ratelimit.WithQueue(9, time.Hour))(okHandler), request(alice))
		d, err := l.Allow(kept, Check{Key: "203.0.113.7"})
		noError(t, err)
		equal(t, "allowed", d.Allowed, false)
	})
}

func TestAQueueThatCannotWorkSaysSo(t *testing.T) {
	mentions(t, panicOf(func() { ratelimit.MaxInFlight(1, ratelimit.WithQueue(0, time.Second)) }), "at least 1")
	mentions(t, panicOf(func() { ratelimit.MaxInFlight(1, ratelimit.WithQueue(5, 2)) }), "as in 2*time.Second")
	mentions(t, panicOf(func() { ratelimit.ResolveClientIP(ratelimit.WithQueue(5, time.Second)) }), "WithQueue doesn't apply")

	log := captureLog(t)
	foreign := limiterFunc(func(context.Context, ...Check) (Decision, error) { return Decision{Allowed: true, Limit: 9}, nil })
	serve(ratelimit.Middleware(foreign, ratelimit.WithQueue(5, time.Second))(okHandler), request(alice))
	mentions(t, log, "can't be queued")
}

func TestADryRunOrADenialBesideAQueueDecidesAsUsual(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, parse(t, "default = 1/s; trial = 1/day dry-run; closed = deny"))
		queue := ratelimit.WithQueue(9, time.Minute)
		tried := ratelimit.Middleware(l, queue, ratelimit.WithPolicy("default", "trial"))(okHandler)
		denied := ratelimit.Middleware(l, queue, ratelimit.WithPolicy("default", "closed"))(okHandler)
		var answers []func() string
		for _, h := range []http.Handler{tried, tried, tried, denied, tried} {
			answers = append(answers, send(h, request(alice)))
		}
		equal(t, "answers", listAnswers(answers...), "0s 200, 1s 200, 2s 200, 0s 429, 3s 200")
	})
}

func TestAQueuesHeadersGoByTheStoresClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &instantStore{now: time.Now().Add(time.Hour).UnixNano()}
		l := newLimiter(t, parse(t, "default = 9/day"), ratelimit.WithStore(store))
		plain := serve(ratelimit.Middleware(l)(okHandler), request(alice))
		queued := serve(ratelimit.Middleware(l, ratelimit.WithQueue(1, time.Second))(okHandler), request(bob))
		equal(t, "headers", limitHeaders(queued.Header()), limitHeaders(plain.Header()))
	})
}

func TestAWrappersTimeoutShortensTheWaitAndLetsNobodyThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "default = 1/s")
		var timeout time.Duration
		impatient := limiterFunc(func(ctx context.Context, checks ...Check) (Decision, error) {
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			return p.replica.Allow(ctx, checks...)
		})
		h := ratelimit.Middleware(impatient, ratelimit.WithQueue(9, time.Minute))(okHandler)
		timeout = 100 * time.Millisecond
		equal(t, "a turn that comes too late", statuses(h, request(alice), 3), "200 429 429")

		// The turn comes in time, but the store's answer doesn't.
		timeout = time.Second
		answer := send(h, request(alice))
		time.Sleep(900 * time.Millisecond)
		p.wire.set(slow)
		equal(t, "an answer that comes too late", answer(), "1s 429 1")
		p.recover(t)
	})
}

func TestARequestWhoseOwnDeadlinePassesInLineIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := ratelimit.InMemory(ratelimit.PerSecond(1))
		check := Check{Key: "203.0.113.7"}
		allow(t, l, check)
		first := waitInBackground(t.Context(), l, check)
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		answer := send(ratelimit.Middleware(l, ratelimit.WithQueue(9, time.Hour))(okHandler), request(alice).WithContext(ctx))
		noError(t, l.Charge(t.Context(), Check{Key: check.Key, Cost: 10}))
		equal(t, "answers", listAnswers(answer, first), "3s 429 9, 11s <nil>")
	})
}

func TestAQueueCountsThisProcesssLeaseAsUnspent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replicas, _, direct := newFleet(t, "quota = 1000/day fixed leased; rate = 1/100ms")
		l, quota := replicas[0], Check{Policy: "quota", Key: "203.0.113.7"}
		warmUp(t, l, quota)
		rest := Check{Policy: "quota", Key: quota.Key, Cost: usageOf(t, direct, quota).Remaining}
		noError(t, l.Charge(t.Context(), rest))

		h := ratelimit.Middleware(l, ratelimit.WithPolicy("quota", "rate"), ratelimit.WithQueue(2, time.Second))(okHandler)
		equal(t, "answers", sendMany(h, request(alice), 4), "0s 200, 100ms 200, 200ms 200, 0s 429 1")
	})
}

func TestAUserTakesNoPlacesInTheTenantsQueueThatTheirOwnLimitCannotServe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, parse(t, "user = 1/s; tenant = 10/s burst 1"))
		allow(t, l, Check{Policy: "tenant", Key: "acme"})
		h := ratelimit.Middleware(l, ratelimit.WithChecks(byUserAndTenant), ratelimit.WithQueue(5, 1500*time.Millisecond))(okHandler)
		var flood []func() string
		for range 20 {
			flood = append(flood, send(h, request(alice)))
		}
		equal(t, "another user", send(h, request(bob))(), "200ms 200")
		equal(t, "the flood", listAnswers(flood...), "100ms 200, 1.1s 200"+strings.Repeat(", 0s 429 2", 18))
	})
}

package ratelimit_test

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
)

func TestMaxInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := ratelimit.MaxInFlight(2)(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Slow") != "" {
				time.Sleep(time.Minute)
			}
			if r.Header.Get("Slow") == "panic" {
				panic("boom")
			}
		}))
		start := func(slow string) (hangUp func()) {
			ctx, cancel := context.WithCancel(t.Context())
			go panicOf(func() { serve(h, request(alice, "Slow", slow).WithContext(ctx)) })
			synctest.Wait()
			return func() {
				cancel()
				synctest.Wait()
			}
		}
		quick := func(what, want string) {
			t.Helper()
			equal(t, what, statuses(h, request(alice), 1), want)
		}

		for _, end := range []string{"return", "panic", "return"} {
			start(end)
			quick("one of two slots taken", "200")
			start(end)
			quick("both taken", "429")
			equal(t, "another key", statuses(h, request(bob), 1), "200")
			time.Sleep(time.Hour)
		}

		start("return")
		hangUp := start("return")
		equal(t, "headers", limitHeaders(serve(h, request(alice)).Header()), "1")
		hangUp()
		quick("after a disconnect", "200")
		start("return")()
		start("return")()
		quick("with four handlers running", "429")
		time.Sleep(time.Hour)
		quick("once they have ended", "200")
	})
}

func TestMaxInFlightKeepsNothingForIdleKeys(t *testing.T) {
	h, r := ratelimit.MaxInFlight(1)(okHandler), request(alice)
	before := liveHeap()
	for i := range 50_000 {
		r.RemoteAddr = fmt.Sprintf("198.18.%d.%d:1", i/256, i%256)
		h.ServeHTTP(sink{}, r)
	}
	if grown := liveHeap() - before; grown > 100_000 {
		t.Errorf("the heap grew by %d B", grown)
	}
	runtime.KeepAlive(h)
}

func TestMaxInFlightRejectsNonsense(t *testing.T) {
	mentions(t, panicOf(func() { ratelimit.MaxInFlight(0) }), "at least 1")
	mentions(t, panicOf(func() { ratelimit.MaxInFlight(1, ratelimit.WithPolicy("a")) }), "WithPolicy doesn't apply")
	clashing := ratelimit.WithLimiter(newLimiter(t, parse(t, "in-flight = 1/s")))
	mentions(t, panicOf(func() { ratelimit.MaxInFlight(1, clashing) }), "rename it")
}

// This is the order that MaxInFlight's comment gives.
func TestMaxInFlightInsideATimeoutHandlerBoundsHangUps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int64
		slow := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			started.Add(1)
			time.Sleep(time.Minute)
		})
		h := http.TimeoutHandler(ratelimit.MaxInFlight(2)(slow), 10*time.Second, "")
		for range 50 {
			ctx, hangUp := context.WithCancel(t.Context())
			go serve(h, request(alice).WithContext(ctx))
			synctest.Wait()
			hangUp()
			synctest.Wait()
		}
		equal(t, "handlers started", started.Load(), 4)
		time.Sleep(time.Minute)
	})
}

func takes(d time.Duration) http.Handler {
	return http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(d) })
}

func TestAHundredRequestsWaitForSixteenSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := ratelimit.MaxInFlight(16, ratelimit.WithQueue(84, time.Second))(takes(20 * time.Millisecond))
		var want []string
		for i := range 100 {
			want = append(want, fmt.Sprint(time.Duration(1+i/16)*20*time.Millisecond, " 200"))
		}
		want = append(want, "0s 429 1")
		equal(t, "answers", sendMany(h, request(alice), 101), strings.Join(want, ", "))
	})
}

func TestAWaitForASlotEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		record, events := recordEventsAs(", ", func(e ratelimit.Event) string {
			return fmt.Sprint(e.Policy, " ", e.Key, " ", e.Result, " ", e.Waited)
		})
		l := newLimiter(t, parse(t, "default = 1/day"), record)
		h := ratelimit.MaxInFlight(1, ratelimit.WithQueue(3, 90*time.Second), ratelimit.WithLimiter(l))(takes(time.Minute))
		ctx, hangUp := context.WithCancel(t.Context())
		answers := []func() string{
			send(h, request(alice)),
			send(h, request(alice).WithContext(ctx)),
			send(h, request(alice)),
			send(h, request(alice)),
			send(h, request(bob)),
		}
		equal(t, "waiting", l.Status().Waiting, 3)
		time.Sleep(time.Second)
		hangUp()

		equal(t, "answers", listAnswers(answers...), "1m0s 200, 1s 503, 2m0s 200, 1m30s 429 1, 1m0s 200")
		equal(t, "events", events(), "in-flight 203.0.113.7 allowed 0s, in-flight 203.0.113.8 allowed 0s, "+
			"in-flight 203.0.113.7 allowed 1m0s, in-flight 203.0.113.7 refused 1m30s")
	})
}

func TestADisconnectGivesItsSlotToTheNextInLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := ratelimit.MaxInFlight(1, ratelimit.WithQueue(1, time.Hour))(takes(time.Minute))
		ctx, hangUp := context.WithCancel(t.Context())
		first, second := send(h, request(alice).WithContext(ctx)), send(h, request(alice))
		time.Sleep(time.Second)
		hangUp()
		equal(t, "answers", listAnswers(first, second), "1m0s 200, 1m1s 200")
	})
}

func TestRacingRequestsNeverExceedTheSlotsOrMissOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running atomic.Int64
		h := ratelimit.MaxInFlight(3, ratelimit.WithQueue(50, time.Hour))(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			defer running.Add(-1)
			equal(t, "at most three are running", running.Add(1) <= 3, true)
			runtime.Gosched()
		}))
		start := time.Now()
		var wg sync.WaitGroup
		for range 50 {
			wg.Go(func() { equal(t, "statuses", strings.Count(statuses(h, request(alice), 100), "200"), 100) })
		}
		wg.Wait()
		equal(t, "time for which all were asleep", time.Since(start), 0)
	})
}

// The first handler's slot is free for a moment before the request that waits has taken it.
func TestANewcomerDoesNotPassARequestThatWaitsForASlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := ratelimit.MaxInFlight(1, ratelimit.WithQueue(2, time.Hour))(takes(time.Minute))
		go func() { statuses(h, request(alice), 2) }()
		synctest.Wait()
		equal(t, "the one that waits", send(h, request(alice))(), "2m0s 200")
		time.Sleep(time.Hour)
	})
}

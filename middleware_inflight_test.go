package ratelimit_test

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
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

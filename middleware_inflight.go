package ratelimit

import (
	"context"
	"net/http"
	"time"

	"github.com/ratelimit/ratelimit/internal/clientip"
	"github.com/ratelimit/ratelimit/internal/inflight"
	"github.com/ratelimit/ratelimit/internal/recorder"
)

// MaxInFlight returns middleware that serves at most n requests at a time for each
// key, in this process, and refuses the rest with a 429. It takes [WithKeyFunc],
// [WithSkip], [WithRefusalHandler] and the client IP options.
//
// A slot is freed when the handler returns or panics, or the client disconnects.
// So that hanging up buys no unbounded work, a key is also refused while 2n of its
// handlers are running; stop work when the request's context is done.
//
// Put it inside [http.TimeoutHandler], as in TimeoutHandler(MaxInFlight(2)(h), ...).
// TimeoutHandler returns at a timeout or a hang-up and leaves h running, which nothing
// outside it can see. The same goes for any handler that hands its work to a goroutine.
func MaxInFlight(n int, opts ...Option) func(http.Handler) http.Handler {
	c := newConfig("MaxInFlight", forAnyLimit, opts)
	c.require(n >= 1, "%d admits nothing; pass at least 1", n)
	c.headers = HeadersNone
	slots := inflight.NewCounter(n)

	return func(next http.Handler) http.Handler {
		mustNotBeNil("MaxInFlight", "handler", next)
		return c.resolving(func(w http.ResponseWriter, r *http.Request) {
			if c.skips(r) {
				next.ServeHTTP(w, r)
				return
			}
			client := clientip.Of(r, new(clientip.Client))
			slot := slots.Take(c.keyOf(r, client))
			if slot == nil {
				c.refuse(w, r, &Decision{Policy: "in-flight", Limit: n, RetryAfter: time.Second}, 0)
				return
			}
			serveInSlot(w, r, next, slot)
		})
	}
}

func serveInSlot(w http.ResponseWriter, r *http.Request, next http.Handler, slot *inflight.Slot) {
	defer slot.Release()
	ctx := r.Context()
	stopWatching := context.AfterFunc(ctx, func() {
		if recorder.ClientHasGone(ctx) {
			slot.Disconnect()
		}
	})
	defer stopWatching()
	next.ServeHTTP(w, r)
}

package ratelimit

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/internal/clientip"
	"github.com/ratelimit/ratelimit/internal/inflight"
	"github.com/ratelimit/ratelimit/internal/recorder"
	"github.com/ratelimit/ratelimit/internal/waitline"
)

// inFlightPolicy stands for MaxInFlight in a Decision or an Event.
const inFlightPolicy = "in-flight"

// MaxInFlight returns middleware that serves at most n requests at a time for each
// key, in this process, and refuses the rest with a 429. With [WithQueue] they wait
// for a slot instead. With [WithLimiter] it reports to that limiter's metrics and status
// page. It also takes [WithKeyFunc], [WithSkip], [WithRefusalHandler] and the client IP options.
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

	lines := new(waitline.Lines)
	if l := c.follows.Load(); l != nil {
		c.require(l.policies.Load().find(inFlightPolicy, "") == nil,
			"the limiter has a policy named %q, whose metrics would mix with these; rename it", inFlightPolicy)
		l.inFlight.add(n)
		lines = &l.waiting
	}
	g := &gate{config: c, limit: n, slots: inflight.NewCounter(n, lines)}

	return func(next http.Handler) http.Handler {
		mustNotBeNil("MaxInFlight", "handler", next)
		return c.lendingLogger(c.resolving(func(w http.ResponseWriter, r *http.Request) { g.serve(w, r, next) }))
	}
}

// A gate is the result of one call to MaxInFlight. It can wrap many handlers.
type gate struct {
	*config
	limit int
	slots *inflight.Counter
}

func (g *gate) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if g.skips(r) {
		next.ServeHTTP(w, r)
		return
	}
	client := clientip.Of(r, new(clientip.Client))
	key := g.keyOf(r, client)
	g.warnings.inspect(r, client, []Check{{Key: key}})

	slot := g.slots.Take(key)
	var waited time.Duration
	var queued *queuedRequest
	if slot == nil && g.queue != nil {
		queued = g.queue.receive(r)
		slot, waited = g.awaitSlot(r.Context(), key, queued)
	}
	if slot != nil {
		defer slot.Release()
	}
	if queued != nil {
		queued.leave()
	}

	switch {
	case slot != nil:
		g.report(r.Context(), key, Allowed, waited)
		serveInSlot(w, r, next, slot)
	case queued != nil && recorder.ClientHasGone(r.Context()):
		writeProblem(w, http.StatusServiceUnavailable)
	default:
		g.report(r.Context(), key, Refused, waited)
		g.refuse(w, r, &Decision{Policy: inFlightPolicy, Limit: g.limit, RetryAfter: time.Second}, 0)
	}
}

// awaitSlot returns a slot, or nil if the request can't have one in time, and how long it waited.
func (g *gate) awaitSlot(ctx context.Context, key string, queued *queuedRequest) (*inflight.Slot, time.Duration) {
	start := time.Now()
	patience := inflight.Patience{MaxWaiters: queued.maxWaiters, Until: queued.latest, BeginWaiting: queued.beginWaiting}
	slot, joined := g.slots.Await(ctx, key, patience)
	if !joined {
		return nil, 0
	}

	// The handler can't start before the body has come, and a client could hold that back for ever.
	if slot != nil && queued.bodyIsStillComing() {
		slot.Release()
		queued.leave()
		slot, _ = g.slots.Await(ctx, key, patience)
	}
	return slot, time.Since(start)
}

func (g *gate) report(ctx context.Context, key string, result Result, waited time.Duration) {
	if l := g.follows.Load(); l != nil && l.observers.any() {
		l.observers.send(ctx, &Event{Policy: inFlightPolicy, Key: key, Result: result, Waited: waited})
	}
}

// serveInSlot frees the slot early if the client disconnects.
func serveInSlot(w http.ResponseWriter, r *http.Request, next http.Handler, slot *inflight.Slot) {
	ctx := r.Context()
	stopWatching := context.AfterFunc(ctx, func() {
		if recorder.ClientHasGone(ctx) {
			slot.Disconnect()
		}
	})
	defer stopWatching()
	next.ServeHTTP(w, r)
}

// inFlightLimits are those of the calls to MaxInFlight that were given one limiter.
type inFlightLimits struct {
	mu     sync.Mutex
	limits []string // each once
}

func (f *inFlightLimits) add(n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if limit := strconv.Itoa(n); !slices.Contains(f.limits, limit) {
		f.limits = append(f.limits, limit)
	}
}

// String returns "" if there are none.
func (f *inFlightLimits) String() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.limits) == 0 {
		return ""
	}
	return strings.Join(f.limits, " or ") + " at a time"
}

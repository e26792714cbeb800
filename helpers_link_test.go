package ratelimit_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/testlog"
)

// A fault is what a wire does to the batches that are sent over it.
type fault string

const (
	healthy        fault = "healthy"
	slow           fault = "slow"            // replies take 150 ms
	stalled        fault = "stalled"         // requests arrive when the fault ends
	cutOff         fault = "cut off"         // no connection can be made
	overloaded     fault = "overloaded"      // the server refuses to work
	full           fault = "full"            // it reads, and refuses to write
	refusingLate   fault = "refusing late"   // the same, but it takes 150 ms to say so
	requestsLost   fault = "requests lost"   // in silence
	repliesLost    fault = "replies lost"    // in silence
	connectionLost fault = "connection lost" // after the request has arrived
)

// A wire leads from one replica to a server, and is a Store. It needs a synctest bubble.
type wire struct {
	driver.Batcher
	server *ratelimit.MemoryStore
	// applied, unless nil, is told of each call that the server has performed.
	applied func(*driver.Call)

	mu      sync.Mutex
	fault   fault
	changed chan struct{} // closed when the fault changes
}

func newWire(server *ratelimit.MemoryStore) *wire {
	w := &wire{server: server, fault: healthy, changed: make(chan struct{})}
	w.Send = w.send
	w.Lanes = 2
	return w
}

func (w *wire) set(f fault) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fault = f
	close(w.changed)
	w.changed = make(chan struct{})
}

// mendForNewBatches makes the wire healthy, and leaves batches that are stalled as they are.
func (w *wire) mendForNewBatches() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fault = healthy
}

func (w *wire) send(ctx context.Context, calls []*driver.Call) error {
	w.mu.Lock()
	fault, changed := w.fault, w.changed
	w.mu.Unlock()

	time.Sleep(time.Millisecond)
	switch fault {
	case cutOff:
		return driver.ErrNotApplied
	case overloaded:
		return driver.ErrOverloaded
	case full:
		if calls[0].Action != driver.Peek {
			return driver.ErrOverloaded
		}
	case refusingLate:
		time.Sleep(150 * time.Millisecond)
		return driver.ErrOverloaded
	case requestsLost:
		<-ctx.Done()
		return ctx.Err()
	case stalled:
		<-changed
	}

	for _, call := range calls {
		call.Err = w.server.Do(ctx, call.Action, call.Ops)
		if w.applied != nil {
			w.applied(call)
		}
	}

	switch fault {
	case slow:
		time.Sleep(150 * time.Millisecond)
	case repliesLost:
		<-ctx.Done()
		return ctx.Err()
	case connectionLost:
		return errors.New("connection reset")
	}
	time.Sleep(time.Millisecond)
	return nil
}

// A pair is a replica on a wire that can fail, and another that always reaches the server.
type pair struct {
	wire           *wire
	replica, other *ratelimit.PolicyLimiter
	log            *testlog.Buffer
}

func newPair(t *testing.T, policies string, opts ...ratelimit.LimiterOption) pair {
	server := ratelimit.NewMemoryStore()
	p := pair{wire: newWire(server), log: captureLog(t)}
	p.replica = newLimiter(t, parse(t, policies), append(opts, ratelimit.WithStore(p.wire))...)
	p.other = newLimiter(t, parse(t, policies), ratelimit.WithStore(server))
	return p
}

// recover mends the wire, and waits for as long as writing back may take.
func (p pair) recover(t *testing.T) {
	t.Helper()
	p.wire.set(healthy)
	time.Sleep(3 * time.Second)
	status := p.replica.Status()
	noError(t, status.Err)
	equal(t, "keys that wait", status.Backlog.Keys, 0)
	equal(t, "tokens that wait", status.Backlog.Tokens, 0)
}

package redisstore

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

// timeoutsToConnect is how long a trip may wait for a new connection. It is less than the
// batcher waits for a late reply, so that the limiter still learns that nothing was sent.
const timeoutsToConnect = 15

// A trip takes some runs to a server and brings their replies back. Until one of them is
// written to a connection it can be called off, and then none ever is.
type trip struct {
	server    *server
	runs      []*run
	pipelined bool
	warm      bool // a connection is probably ready for it

	ctx    context.Context // of its commands
	cancel context.CancelCauseFunc
	state  atomic.Int32
	done   chan struct{} // closed when go-redis has returned
}

// The states of a trip. It leaves the first at most once.
const (
	tripWaiting int32 = iota
	tripWritten
	tripCalledOff
)

// roundTrip sends the runs together, and leaves each one's outcome in its cmd. It returns an
// error instead if it got no connection, and then the runs are never sent.
func (s *server) roundTrip(ctx context.Context, runs []*run) error {
	t := &trip{server: s, runs: runs, done: make(chan struct{})}
	t.ctx, t.cancel = context.WithCancelCause(ctx)
	defer t.cancel(nil)
	for _, r := range runs {
		r.ready(t)
	}

	// A pipeline costs a little more, but has connections of its own.
	single, pipeline := s.pool.supplies()
	t.pipelined = len(runs) > 1 || single == mustWait
	t.warm = t.pick(single, pipeline) == hasIdle && s.overdueTrips.Load() == 0

	timer := time.AfterFunc(s.patience(), t.watch)
	defer timer.Stop()
	if t.warm {
		t.execute()
	} else {
		// go-redis can't be interrupted while it greets a silent server, so it may have to be
		// left behind. The goroutine would make every warm trip of a lone caller much dearer.
		go t.execute()
		t.awaitEnd()
	}

	if t.state.Load() == tripCalledOff {
		<-t.ctx.Done()
		return context.Cause(t.ctx)
	}
	return nil
}

// pick returns the supply of the connections that the trip uses.
func (t *trip) pick(single, pipeline supply) supply {
	if t.pipelined {
		return pipeline
	}
	return single
}

func (t *trip) execute() {
	defer close(t.done)
	err := t.send()

	// go-redis leaves commands with no outcome of their own if it fails before it sends any.
	for _, r := range t.runs {
		if r.cmd.Val() == nil && r.cmd.Err() == nil {
			r.cmd.SetErr(err)
		}
	}
}

func (t *trip) send() error {
	if !t.pipelined {
		return t.server.client.Process(t.ctx, t.runs[0].cmd)
	}
	pipe := t.server.client.Pipeline()
	for _, r := range t.runs {
		_ = pipe.Process(t.ctx, r.cmd) // this only queues it
	}
	_, err := pipe.Exec(t.ctx)
	return err
}

// awaitEnd waits until go-redis has returned, or the trip is called off.
func (t *trip) awaitEnd() {
	select {
	case <-t.done:
	case <-t.ctx.Done():
		if t.state.Load() != tripCalledOff {
			<-t.done
		}
	}
}

// watch takes over a trip that has used up the server's patience.
func (t *trip) watch() {
	s := t.server

	// A silent server fills the pool too, but that is an outage.
	if t.pick(s.pool.supplies()) == mustWait && s.overdueTrips.Load() == 0 {
		t.callOff(errPoolBusy)
	}
	if closesWithin(t.done, s.store.timeout-s.patience()) {
		return
	}

	s.overdueTrips.Add(1)
	defer s.overdueTrips.Add(-1)
	if closesWithin(t.done, (timeoutsToConnect-1)*s.store.timeout) {
		return
	}
	// In a process that is very busy, a server that is well can take this long to reach.
	for !driver.TimedOut(t.ctx) && t.ctx.Err() == nil {
		if closesWithin(t.done, s.store.timeout) {
			return
		}
	}
	t.callOff(errNoConnection)
	<-t.done
}

// callOff ends the trip for that reason, unless it has been written.
func (t *trip) callOff(reason error) {
	if t.state.CompareAndSwap(tripWaiting, tripCalledOff) {
		t.cancel(reason)
	}
}

// markWritten reports whether the trip may be written, and after that it can't be called off.
func (t *trip) markWritten() bool {
	first := t.state.CompareAndSwap(tripWaiting, tripWritten)
	if first && !t.warm {
		driver.Replied(t.ctx) // it has answered the greeting, so the command gets a whole timeout
	}
	return t.state.Load() == tripWritten
}

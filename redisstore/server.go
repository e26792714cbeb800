package redisstore

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/driver"
)

const (
	// lanes is how many batches may be under way to one server at once.
	lanes = 2

	// slotMovePause is how long to wait before sending again to a slot that is moving.
	slotMovePause = time.Millisecond
)

// A server is the queue of the calls for one Redis server, and the way to it.
type server struct {
	store   *Store
	name    string
	client  redis.UniversalClient // what commands are given to
	pool    *pool
	batcher driver.Batcher

	// checkRoute, if set, returns an error if the client would take a tag to the wrong server.
	checkRoute func(tag string) error

	// overdueTrips counts the round trips that are still under way after a whole timeout.
	overdueTrips atomic.Int32
}

func newServer(store *Store, name string, client redis.UniversalClient, pool *pool) *server {
	s := &server{store: store, name: name, client: client, pool: pool}
	s.batcher = driver.Batcher{Send: s.send, Digest: digestOfTag, Timeout: store.timeout, Lanes: lanes}
	return s
}

// patience is how long a batch waits for a server or a pool that is busy. It ends well before
// the timeout, which would make them pass for silent.
func (s *server) patience() time.Duration { return s.store.timeout / 2 }

// send is the batcher's Send. Runs can fail apart from each other, so it reports errors
// call by call.
func (s *server) send(ctx context.Context, calls []*driver.Call) error {
	start := time.Now()
	runs := s.newRuns(calls)
	for len(runs) > 0 {
		if err := s.roundTrip(ctx, runs); err != nil {
			for _, r := range runs {
				r.fail(err)
			}
			break
		}

		mayWait := time.Since(start) < s.patience()
		runs = finishRuns(runs, mayWait)
		if len(runs) > 0 {
			driver.Replied(ctx)
		}
	}
	return nil
}

// newRuns returns a run for each group of calls whose keys one script can reach. It fails
// the calls that can't be sent.
func (s *server) newRuns(calls []*driver.Call) []*run {
	var runs []*run
	for _, group := range s.groupForScripts(calls) {
		r := newRun(s.store, group)
		if err := s.check(r); err != nil {
			r.fail(err)
			continue
		}
		runs = append(runs, r)
	}
	return runs
}

func (s *server) groupForScripts(calls []*driver.Call) [][]*driver.Call {
	if len(calls) == 1 {
		return [][]*driver.Call{calls}
	}
	reach := s.store.topology.reach()
	if reach == reachesAll {
		return [][]*driver.Call{calls}
	}
	// Do has split any call whose own ops are in several groups.
	return partition(calls, func(call *driver.Call) group { return reach.groupOf(&call.Ops[0]) })
}

// check returns an error if the run must not be sent.
func (s *server) check(r *run) error {
	if s.checkRoute == nil {
		return nil
	}
	return s.checkRoute(r.batch.Calls[0].Ops[0].Key)
}

// finishRuns answers the calls of the runs that were sent, and returns the runs to send again.
// Those for a slot that is moving are among them if mayWait is true.
func finishRuns(runs []*run, mayWait bool) []*run {
	var again []*run
	var pause time.Duration
	for _, r := range runs {
		if r.lackedScript() {
			r.includeScript()
			again = append(again, r)
		} else if r.retime() {
			again = append(again, r)
		} else if mayWait && r.metMovingSlot() {
			pause = slotMovePause
			again = append(again, r)
		} else {
			r.finish()
		}
	}
	time.Sleep(pause)
	return again
}

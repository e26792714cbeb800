package journal

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
	"github.com/ratelimit/ratelimit/internal/weaktimer"
)

const (
	// roundInterval is how often everything is written back that can be.
	roundInterval = 500 * time.Millisecond
	// A round writes back this many keys at once, so that they share round trips.
	keysAtOnce = 256

	// retryPause is how long a key is decided locally after an attempt has failed.
	retryPause = 250 * time.Millisecond
)

// An attempt is one try at writing back an entry.
type attempt struct {
	done    chan struct{} // closed when the fields below are set
	err     error
	endedAt time.Time
}

// end may be called again, which changes nothing. It needs the journal's lock to be held.
func (a *attempt) end(err error) {
	if a.endedAt.IsZero() {
		a.err = err
		a.endedAt = time.Now()
		close(a.done)
	}
}

// CatchUp writes back what is owed on some states. Until that is done, the store would admit
// what this process knows to be spent.
func (j *Journal) CatchUp(ctx context.Context, ops []driver.Op, ids []memory.ID) error {
	if j.isEmpty() {
		return nil
	}

	var attempts []*attempt
	j.mu.Lock()
	for i, id := range ids {
		e := j.find(id, ops[i].Key)
		if e != nil && (e.writing || e.hasParcel(Unsent)) {
			attempts = append(attempts, j.attemptFor(e))
		}
	}
	j.mu.Unlock()

	for _, a := range attempts {
		select {
		case <-a.done:
		case <-ctx.Done():
			return ctx.Err()
		}
		if a.err != nil {
			return a.err
		}
	}
	return nil
}

// attemptFor starts an attempt, unless one is under way or has just failed.
func (j *Journal) attemptFor(e *entry) *attempt {
	justFailed := e.attempt != nil && e.attempt.err != nil && time.Since(e.attempt.endedAt) < retryPause
	if !e.writing && !justFailed {
		e.attempt = &attempt{done: make(chan struct{})}
		e.writing = true
		go j.writeBack(e)
	}
	return e.attempt
}

// writeBack takes the lock, and sends an entry's shipments until none is left or one fails.
func (j *Journal) writeBack(e *entry) {
	j.mu.Lock()
	defer j.mu.Unlock()

	var err error
	for err == nil {
		j.recount(e)
		shipments := e.shipments(j.mirror.Now())
		if len(shipments) == 0 {
			break
		}
		err = j.ship(e, shipments[0])
	}

	e.writing = false
	if isHopeless(err) {
		j.drop(e, "the store can't take it")
	}
	j.recount(e)
	e.attempt.end(err)
}

// ship sends one shipment. It lets go of the lock while it waits for the store.
func (j *Journal) ship(e *entry, s shipment) error {
	for _, p := range s.parcels {
		p.fate = UnderWay
	}
	ticket := j.mirror.Ticket()
	j.mu.Unlock()
	err := j.store.WriteBack(&s.op)
	j.mu.Lock()

	fate := FateOf(err)
	timely := fate != UnderWay
	if !timely {
		e.attempt.end(err) // Callers have waited long enough.
		j.mu.Unlock()
		_, fate, err = AwaitLateReply(LateReplyOf(err))
		j.mu.Lock()
	}

	for _, p := range s.parcels {
		e.settle(p, fate, j.mirror.Now())
	}
	if timely && fate == Stored {
		j.record(memory.Answer{Ticket: ticket, Action: driver.Adjust, Op: &s.op, ID: e.id})
	}
	return err
}

func (j *Journal) startTicking() {
	if !j.ticking {
		j.ticking = true
		weaktimer.AfterFunc(roundInterval, j, (*Journal).round)
	}
}

// round takes the lock, and writes back every entry whose part of the store is up.
func (j *Journal) round() {
	j.mu.Lock()
	entries := slices.Collect(maps.Values(j.shortKeys.entries))
	entries = slices.AppendSeq(entries, maps.Values(j.longKeys.entries))
	j.mu.Unlock()

	turns := make(chan struct{}, keysAtOnce)
	var wg sync.WaitGroup
	for _, e := range entries {
		a := j.attemptIfUp(e)
		if a == nil {
			continue
		}
		turns <- struct{}{}
		wg.Go(func() {
			<-a.done
			<-turns
		})
	}
	wg.Wait()

	j.mu.Lock()
	defer j.mu.Unlock()
	j.ticking = false
	if !j.isEmpty() {
		j.startTicking()
	}
}

// attemptIfUp takes the lock. It returns nil if the entry can't be written back, or needn't be.
func (j *Journal) attemptIfUp(e *entry) *attempt {
	down := j.store.IsDown(e.key)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.recount(e)
	if down || !e.hasParcel(Unsent) {
		return nil
	}
	return j.attemptFor(e)
}

package waitline

import (
	"context"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
	"github.com/ratelimit/ratelimit/internal/meter"
	"github.com/ratelimit/ratelimit/internal/outcome"
)

// A Waiter is one caller. Its methods are for that caller's goroutine alone.
type Waiter struct {
	lines  *Lines
	ticket uint64
	places map[Limit]*place
	gaveUp map[Limit]bool // the limits whose lines it left to wait for another
	woken  chan struct{}
	member member
	// lastSeen is what its limits had left when it came.
	lastSeen Costs
}

// A Need is what a caller comes to wait for.
type Need struct {
	Costs     Costs
	HeldBy    Limit // one of the limits in Costs
	Remaining Costs // as far as the caller knows
}

// Join puts a caller in the line of the limit that holds it up, and returns who was there before.
// The waiter is nil if one of its limits has maxWaiters in line already. Otherwise it must Leave.
func (ls *Lines) Join(need Need, maxWaiters int) (*Waiter, Crowd) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	crowd := ls.approach(need.Costs)
	if crowd.Waiters >= maxWaiters {
		return nil, crowd
	}

	if ls.Empty() {
		// These are made anew, since a map keeps its largest size.
		ls.waiters = map[*Waiter]bool{}
		ls.lines = map[memory.ID]map[meter.Scale]*line{}
		ls.groups = map[groupID]*group{}
		ls.watch.sleepers = map[*Waiter]sleeper{}
	}
	ls.count.Add(1)
	ls.lastTicket++

	w := &Waiter{
		lines:    ls,
		ticket:   ls.lastTicket,
		places:   map[Limit]*place{},
		gaveUp:   map[Limit]bool{},
		woken:    make(chan struct{}, 1),
		member:   ls.joinGroup(need.Costs),
		lastSeen: need.Remaining,
	}
	ls.waiters[w] = true
	ls.enter(w, need.HeldBy, need.Costs[need.HeldBy])
	return w, crowd
}

// Leave takes the waiter out of its lines, and gives those behind it their turn.
func (w *Waiter) Leave() {
	ls := w.lines
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for limit := range w.places {
		ls.exit(w, limit)
	}
	ls.leaveGroup(&w.member)
	delete(ls.waiters, w)
	ls.count.Add(-1)
	if ls.Empty() && ls.watch.endRound != nil {
		ls.watch.endRound()
	}
}

// TakeTurn reports whether the waiter may ask the store for these costs. If not, it has been put
// in line, and should AwaitTurn.
func (w *Waiter) TakeTurn(costs Costs) bool {
	ls := w.lines
	ls.mu.Lock()
	defer ls.mu.Unlock()

	// Whatever has woken the waiter so far, it is about to see.
	select {
	case <-w.woken:
	default:
	}
	w.member.endAsking()

	busy, mustQueue := w.limitWithEarlierWaiter(costs)
	for limit := range w.places {
		_, stillNeeded := costs[limit] // The policies may have changed.
		if !stillNeeded || mustQueue && limit != busy {
			ls.exit(w, limit)
		}
	}
	if mustQueue {
		ls.enter(w, busy, costs[busy])
		return false
	}

	for limit := range w.places {
		ls.lineOf(limit).isSought = false
	}
	w.member.beginAsking()
	return true
}

// limitWithEarlierWaiter returns one of the limits for which another waiter goes first.
// It prefers a line that the waiter is in.
func (w *Waiter) limitWithEarlierWaiter(costs Costs) (busy Limit, found bool) {
	for limit := range costs {
		line := w.lines.lineOf(limit)
		if line == nil || line.first().ticket >= w.ticket {
			continue
		}
		p := w.places[limit]
		if p != nil && p.inWave {
			continue
		}
		if p != nil {
			return limit, true
		}
		busy = limit
		found = true
	}
	return busy, found
}

// AwaitTurn blocks until the waiter should call TakeTurn again.
func (w *Waiter) AwaitTurn(ctx context.Context) error {
	select {
	case <-w.woken:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// A Refusal is the op that holds a waiter up, and for how long.
type Refusal struct {
	Op    driver.Op
	State memory.ID
	Wait  time.Duration
}

// Sleep puts the waiter in the line of the limit that refused it. It blocks until the
// wait is over, or tokens may have been freed.
func (w *Waiter) Sleep(ctx context.Context, refusal Refusal) error {
	w.changeLines(refusal)
	defer w.lines.stopWatching(w)
	select {
	case <-time.After(refusal.Wait):
	case <-w.woken:
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (w *Waiter) changeLines(refusal Refusal) {
	ls := w.lines
	ls.mu.Lock()
	defer ls.mu.Unlock()
	w.member.endAsking()

	refusing := Limit{State: refusal.State, Scale: outcome.ScaleOf(refusal.Op.Rule)}
	entered := ls.enter(w, refusing, refusal.Op.Cost)
	if w.gaveUp[refusing] {
		entered.mayHold = max(entered.mayHold, refusal.Wait)
	}

	for limit, p := range w.places {
		p.inWave = false
		if limit == refusing {
			continue
		}
		p.mayHold -= refusal.Wait
		if p.mayHold < 0 {
			w.gaveUp[limit] = true
			ls.exit(w, limit)
		}
	}
	ls.startWatching(w, refusal)
}

func (w *Waiter) wake() {
	select {
	case w.woken <- struct{}{}:
	default: // It has been woken already.
	}
}

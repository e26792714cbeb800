// Package waitline queues the callers who wait for tokens. Callers who need the same
// limits share a line, and only the first in a line asks the store.
package waitline

import (
	"container/list"
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/memory"
)

// Costs are numbers of tokens, by the limit that they come from.
type Costs map[memory.ID]int64

// A lineID is the sum of the IDs of a line's limits, so their order doesn't matter.
type lineID uint64

func (costs Costs) lineID() (sum lineID) {
	for id := range costs {
		sum += lineID(id)
	}
	return sum
}

// Lines are the lines of one limiter. The zero value is ready, and safe for
// concurrent use.
type Lines struct {
	count   atomic.Int32 // of lines; spares the lock while nobody waits
	mu      sync.Mutex
	byID    map[lineID]*line
	byLimit map[memory.ID]map[*line]bool
}

type line struct {
	id         lineID
	waiters    list.List
	owed       Costs // by all of the waiters
	departures int
	// firstIsAsleep is set while the first waiter has certainly spent nothing.
	firstIsAsleep atomic.Bool
}

// A Waiter is one caller's place in a line.
type Waiter struct {
	lines *Lines
	line  *line
	place *list.Element
	costs Costs
	wake  chan struct{} // signalled only when the waiter is first

	// These are the line's owed and departures when the waiter joined.
	owedAhead        Costs
	departuresBefore int
}

// Empty reports whether nobody is waiting.
func (ls *Lines) Empty() bool { return ls.count.Load() == 0 }

// Has reports whether there is a line for these limits.
func (ls *Lines) Has(costs Costs) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.byID[costs.lineID()] != nil
}

// Join puts a caller at the end of the line for its limits. The caller must Leave.
func (ls *Lines) Join(costs Costs) (w *Waiter, first bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	line := ls.byID[costs.lineID()]
	first = line == nil
	if first {
		line = ls.open(costs)
	}

	w = &Waiter{
		lines:            ls,
		line:             line,
		costs:            costs,
		wake:             make(chan struct{}, 1),
		owedAhead:        maps.Clone(line.owed),
		departuresBefore: line.departures,
	}
	w.place = line.waiters.PushBack(w)
	for id, cost := range costs {
		line.owed[id] += cost
	}
	return w, first
}

func (ls *Lines) open(costs Costs) *line {
	if ls.Empty() {
		// These are made anew, since a map keeps its largest size.
		ls.byID = map[lineID]*line{}
		ls.byLimit = map[memory.ID]map[*line]bool{}
	}
	ls.count.Add(1)

	opened := &line{id: costs.lineID(), owed: Costs{}}
	ls.byID[opened.id] = opened
	for id := range costs {
		if ls.byLimit[id] == nil {
			ls.byLimit[id] = map[*line]bool{}
		}
		ls.byLimit[id][opened] = true
	}
	return opened
}

func (ls *Lines) close(closed *line) {
	ls.count.Add(-1)
	delete(ls.byID, closed.id)
	for id := range closed.owed {
		delete(ls.byLimit[id], closed)
		if len(ls.byLimit[id]) == 0 {
			delete(ls.byLimit, id)
		}
	}
}

// Leave takes the waiter out of its line, and gives the next one its turn.
func (w *Waiter) Leave() {
	w.lines.mu.Lock()
	defer w.lines.mu.Unlock()
	line := w.line
	wasFirst := line.first() == w
	line.waiters.Remove(w.place)
	line.departures++
	for id, cost := range w.costs {
		line.owed[id] -= cost
	}

	if line.waiters.Len() == 0 {
		w.lines.close(line)
	} else if wasFirst {
		line.wakeFirst()
	}
}

// AwaitTurn blocks until the waiter is first in its line.
func (w *Waiter) AwaitTurn(ctx context.Context) error {
	select {
	case <-w.wake:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Sleep blocks the first waiter for d, or until tokens may have been freed.
func (w *Waiter) Sleep(ctx context.Context, d time.Duration) error {
	w.line.firstIsAsleep.Store(true)
	defer w.line.firstIsAsleep.Store(false)
	select {
	case <-time.After(d):
	case <-w.wake:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// A Progress is how far a line has moved. It differs from an earlier one whenever a
// waiter may have spent its tokens in between.
type Progress struct {
	someoneLeft   bool
	firstIsAsleep bool
}

// Ahead returns what those ahead of the waiter have yet to spend, at the least.
func (w *Waiter) Ahead() (Costs, Progress) {
	w.lines.mu.Lock()
	defer w.lines.mu.Unlock()
	line := w.line
	if line.departures != w.departuresBefore {
		return nil, Progress{someoneLeft: true}
	}

	ahead := maps.Clone(w.owedAhead)
	if line.firstIsAsleep.Load() {
		return ahead, Progress{firstIsAsleep: true}
	}
	// The first waiter is asking the store, and may have been charged already.
	for id, cost := range line.first().costs {
		ahead[id] -= cost
	}
	return ahead, Progress{}
}

// WakeAll has the first of every line try again.
func (ls *Lines) WakeAll() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, line := range ls.byID {
		line.wakeFirst()
	}
}

// Wake is WakeAll for the lines that need any of these limits.
func (ls *Lines) Wake(ids []memory.ID) {
	if ls.Empty() {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, id := range ids {
		for line := range ls.byLimit[id] {
			line.wakeFirst()
		}
	}
}

func (l *line) first() *Waiter { return l.waiters.Front().Value.(*Waiter) }

func (l *line) wakeFirst() {
	select {
	case l.first().wake <- struct{}{}:
	default: // It has been woken already.
	}
}

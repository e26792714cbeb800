// Package waitline has the callers who wait for tokens take turns.
//
// Each limit that holds someone up has a line, in the order in which its waiters first
// came. A waiter asks the store only while no limit of its own has an earlier waiter in
// line, so a limit's tokens go to its waiters in order, whatever else each of them needs.
// A waiter who is held up by another limit changes lines, and lets this one move on.
package waitline

import (
	"container/heap"
	"sync"
	"sync/atomic"

	"github.com/ratelimit/ratelimit/internal/memory"
	"github.com/ratelimit/ratelimit/internal/meter"
)

// A Limit is one state on one scale. Plans that differ have lines of their own, because a
// larger plan may have room while a smaller one has none.
type Limit struct {
	State memory.ID
	Scale meter.Scale
}

// Costs are numbers of tokens, by the limit that they come from.
type Costs map[Limit]int64

// Lines are the lines of one limiter. The zero value is ready, and safe for
// concurrent use.
type Lines struct {
	// Peek is set, before any use, if tokens can be freed without a call to Wake.
	Peek PeekFunc

	count atomic.Int32 // of waiters; spares the lock while there are none

	mu         sync.Mutex
	lastTicket uint64
	waiters    map[*Waiter]bool
	lines      map[memory.ID]map[meter.Scale]*line // by state, then by scale
	groups     map[groupID]*group
	watch      watch
}

// Empty reports whether nobody is waiting.
func (ls *Lines) Empty() bool { return ls.count.Load() == 0 }

// Count returns the number of waiters.
func (ls *Lines) Count() int { return int(ls.count.Load()) }

// HasLineFor reports whether anyone is in line for a state, on any scale.
func (ls *Lines) HasLineFor(state memory.ID) bool {
	if ls.Empty() {
		return false
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.lines[state] != nil
}

// A Crowd is what a caller finds in the lines of its limits. It is zero if there are none.
type Crowd struct {
	Longest Limit // that has the longest line
	Waiters int   // in that line
	Owed    Costs // what those who go first have yet to spend
}

// Approach notes that a caller has come for these limits, and returns who is waiting for them.
func (ls *Lines) Approach(costs Costs) Crowd {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.approach(costs)
}

func (ls *Lines) approach(costs Costs) (crowd Crowd) {
	for limit := range costs {
		line := ls.lineOf(limit)
		if line == nil {
			continue
		}
		line.isSought = true
		if crowd.Owed == nil {
			crowd.Owed = Costs{}
		}
		crowd.Owed[limit] = line.owed()
		if line.Len() > crowd.Waiters {
			crowd.Longest = limit
			crowd.Waiters = line.Len()
		}
	}

	// Those with the same limits need all of them, whichever line they stand in.
	if g := ls.groups[groupIDOf(costs)]; g != nil && crowd.Waiters > 0 {
		for limit := range costs {
			crowd.Owed[limit] = max(crowd.Owed[limit], g.owed[limit]-g.asking[limit])
		}
	}
	return crowd
}

// WakeAll has every waiter look at its limits again.
func (ls *Lines) WakeAll() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for w := range ls.waiters {
		w.wake()
	}
}

// Wake has the first in each line for these states try again.
func (ls *Lines) Wake(states []memory.ID) {
	if ls.Empty() {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, state := range states {
		for _, line := range ls.lines[state] {
			line.first().wake()
		}
	}
}

func (ls *Lines) lineOf(limit Limit) *line { return ls.lines[limit.State][limit.Scale] }

// enter puts a waiter in a limit's line, unless it is there already.
func (ls *Lines) enter(w *Waiter, limit Limit, cost int64) *place {
	if p := w.places[limit]; p != nil {
		return p
	}
	if ls.lines[limit.State] == nil {
		ls.lines[limit.State] = map[meter.Scale]*line{}
	}
	if ls.lineOf(limit) == nil {
		ls.lines[limit.State][limit.Scale] = new(line)
	}
	p := &place{waiter: w, cost: cost}
	heap.Push(ls.lineOf(limit), p)
	w.places[limit] = p
	return p
}

// exit takes a waiter out of a limit's line, and gives the next one its turn.
func (ls *Lines) exit(w *Waiter, limit Limit) {
	line := ls.lineOf(limit)
	wasFirst := line.first() == w
	heap.Remove(line, w.places[limit].index)
	delete(w.places, limit)

	if line.Len() > 0 {
		if wasFirst {
			line.first().wake()
		}
		return
	}
	delete(ls.lines[limit.State], limit.Scale)
	if len(ls.lines[limit.State]) == 0 {
		delete(ls.lines, limit.State)
	}
}

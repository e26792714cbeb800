package waitline

import (
	"container/heap"
	"maps"
)

// A line whose waiters ask a shared store one by one moves at one waiter a round trip. If callers
// come faster than that, it would never end, and they would be turned away while tokens go unused.
// So a line that is falling behind lets through, in one wave, all the waiters whom its tokens cover.
// Those of one wave are charged in no particular order.

// A line that is longer than this is falling behind, even if nobody is joining it.
const longestSingleFile = 16

func (l *line) isFallingBehind() bool { return l.isSought || l.Len() > longestSingleFile }

// LetThrough is for a waiter who has been served, and knows how many tokens its limits have left.
func (w *Waiter) LetThrough(remaining Costs) {
	ls := w.lines
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for limit, p := range w.places {
		line := ls.lineOf(limit)
		// The answer to one of a wave may not show what the rest have spent.
		if !p.inWave && line.first() == w && line.isFallingBehind() {
			ls.exit(w, limit)
			ls.startWave(limit, maps.Clone(remaining))
		}
	}
}

// startWave lets the first waiters of a line ask all at once, as far as the tokens go.
func (ls *Lines) startWave(limit Limit, remaining Costs) {
	line := ls.lineOf(limit)
	if line == nil {
		return
	}
	var wave []*place
	for line.Len() > 0 {
		fits := line.first().spendFrom(remaining)
		if !fits {
			break
		}
		wave = append(wave, heap.Pop(line).(*place))
	}
	coversAll := line.Len() == 0

	// They keep their places, so that nobody behind them takes their tokens.
	for _, p := range wave {
		p.inWave = true
		heap.Push(line, p)
		p.waiter.wake()
	}
	// If nobody is behind them, the line ends here, and newcomers go straight to the store.
	if coversAll {
		for _, p := range wave {
			ls.exit(p.waiter, limit)
		}
	}
}

// spendFrom takes the waiter's costs from what remains, and reports whether they fit. Each of its
// limits counts, or two waiters of one wave could race for a token, and the later one win.
func (w *Waiter) spendFrom(remaining Costs) bool {
	for limit, cost := range w.member.costs {
		if _, isKnown := remaining[limit]; !isKnown {
			remaining[limit] = max(cost, w.lastSeen[limit])
		}
		remaining[limit] -= cost
		if remaining[limit] < 0 {
			return false
		}
	}
	return true
}

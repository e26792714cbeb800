package pgstore

import (
	"sync"
	"time"
)

// maxHolds bounds the rows that are remembered. To forget one costs a single wait for it.
const maxHolds = 10_000

// holds remembers the rows that another transaction was found to hold. A batch doesn't wait
// for those, but takes them only if they are free, so that its other calls can go on.
type holds struct {
	// stuckAfter is how long one transaction must hold a row for calls to stop trying again.
	stuckAfter time.Duration

	mu   sync.Mutex
	rows map[rowID]hold
}

type hold struct {
	holder holder
	since  time.Time
	seenAt time.Time
}

// A holder is the ID of a transaction that has locked a row.
type holder string

// inserter stands for a transaction that has inserted a row and not yet committed. Nobody
// else can see the row, or that transaction's ID.
const inserter holder = ""

// split separates the rows that are thought to be free from the rest.
func (h *holds) split(ids [][]byte) (free, held [][]byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.rows) == 0 {
		return ids, nil
	}

	for _, id := range ids {
		if _, ok := h.rows[rowID(id)]; ok {
			held = append(held, id)
		} else {
			free = append(free, id)
		}
	}
	return free, held
}

// found notes who holds a row, and returns the error for the calls that need it.
func (h *holds) found(id rowID, by holder) error {
	h.mu.Lock()
	defer h.mu.Unlock()

	now := time.Now()
	known, ok := h.rows[id]
	if ok && known.holder != by {
		// The row is changing hands, so the way to get it is to join those who wait.
		delete(h.rows, id)
		return errRowBusy
	}
	if !ok {
		known = hold{holder: by, since: now}
	}
	known.seenAt = now

	if h.rows == nil || len(h.rows) >= maxHolds {
		h.rows = make(map[rowID]hold)
	}
	h.rows[id] = known
	return h.errorFor(known)
}

// beingInserted returns the error for the calls on a missing row, if another transaction
// was lately found inserting it. The only way to look again is to try an insert, whose
// failure makes the whole batch start over, so that is done seldom.
func (h *holds) beingInserted(id rowID) error {
	h.mu.Lock()
	defer h.mu.Unlock()

	known, ok := h.rows[id]
	if !ok || known.holder != inserter || time.Since(known.seenAt) >= h.stuckAfter {
		return nil
	}
	return h.errorFor(known)
}

func (h *holds) errorFor(known hold) error {
	if time.Since(known.since) >= h.stuckAfter {
		return errRowStuck
	}
	return errRowBusy
}

// forget notes that a row was free.
func (h *holds) forget(id rowID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.rows, id)
}

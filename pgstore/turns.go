package pgstore

import (
	"context"
	"slices"
	"sync"

	"github.com/ratelimit/ratelimit/driver"
)

// turns lists a store's transactions that are under way. One that waits for no row never
// runs beside another on the same row. It would take the other for a stranger that holds
// the row, and in a process too busy to commit promptly it would fail its calls.
type turns struct {
	mu       sync.Mutex
	underWay []*turn
}

// A turn is one transaction's use of some rows.
type turn struct {
	rows    []driver.Row
	mayWait bool
	done    chan struct{}
}

// begin starts a turn, which the caller must end. It also returns those that began earlier.
func (t *turns) begin(rows []driver.Row, mayWait bool) (begun *turn, earlier []*turn) {
	t.mu.Lock()
	defer t.mu.Unlock()

	begun = &turn{rows: rows, mayWait: mayWait, done: make(chan struct{})}
	earlier = slices.Clone(t.underWay)
	t.underWay = append(t.underWay, begun)
	return begun, earlier
}

func (t *turns) end(ended *turn) {
	t.mu.Lock()
	defer t.mu.Unlock()

	t.underWay = slices.DeleteFunc(t.underWay, func(other *turn) bool { return other == ended })
	close(ended.done)
}

func (t *turn) sharesRowWith(other *turn) bool {
	for i := range t.rows {
		for j := range other.rows {
			if t.rows[i].Digest == other.rows[j].Digest {
				return true
			}
		}
	}
	return false
}

// awaitTurn waits until the earlier turns have finished with its rows, or seem to hang.
func (s *Store) awaitTurn(ctx context.Context, own *turn, earlier []*turn) {
	for _, other := range earlier {
		// Two that may wait meet at the server, which hands a row over a round trip sooner.
		bothMayWait := own.mayWait && other.mayWait
		if !bothMayWait && own.sharesRowWith(other) {
			s.excuseSilenceUntil(ctx, other.done)
		}
	}
}

package sqlitestore

import (
	"context"
	"time"
)

const (
	// retryInterval is how often a transaction asks again for a file that is locked.
	retryInterval = 500 * time.Microsecond

	// After a run of transactions that has lasted maxRun, the store leaves the file alone for
	// restTime. That is long enough for another store to ask for it at least once.
	maxRun   = 20 * time.Millisecond
	restTime = 2 * time.Millisecond
)

// turns lets a store's transactions run one at a time, and leaves gaps for other writers.
//
// SQLite has no queue for its lock: a writer that finds it taken sleeps and asks again.
// A store under load takes the lock back within microseconds, so without gaps it would
// starve the application and other processes.
type turns struct {
	taken chan struct{} // holds a value during a turn

	// These belong to whoever has the turn.
	runStart time.Time // when the file was locked after the last gap
	lastEnd  time.Time // when the last turn ended
}

func newTurns() *turns {
	return &turns{taken: make(chan struct{}, 1)}
}

// take waits for a turn. Unless it fails, the caller must call end.
func (t *turns) take(ctx context.Context) error {
	select {
	case t.taken <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}

	if t.lastEnd.Sub(t.runStart) > maxRun {
		time.Sleep(restTime - time.Since(t.lastEnd))
	}
	return nil
}

// noteLocked is called when the holder of the turn has locked the file.
func (t *turns) noteLocked() {
	now := time.Now()
	if now.Sub(t.lastEnd) >= restTime {
		t.runStart = now
	}
}

func (t *turns) end() {
	t.lastEnd = time.Now()
	<-t.taken
}

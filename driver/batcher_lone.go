package driver

import (
	"context"
	"time"
)

// This file is a shortcut for a caller that has the Batcher to itself: it runs SendNow
// on its own goroutine, under a plain deadline, with no queue and no watchdog.

// quietSpell is how long the shortcut stays open after a lone call was answered.
const quietSpell = time.Second

// maySendAlone reports whether the call can take the shortcut. The caller holds b.mu.
func (b *Batcher) maySendAlone(call *Call) bool {
	if b.SendNow == nil || b.busyLanes > 0 {
		return false
	}

	// A plain deadline can't tell a busy process from a dead server, so the process must
	// be quiet. A connection that has just been used also needs no dialling.
	if time.Since(b.quietAt) >= quietSpell {
		return false
	}

	// The caller can't leave during SendNow, so it must be willing to wait that long.
	deadline, hasDeadline := call.ctx.Deadline()
	return !hasDeadline || time.Until(deadline) >= b.timeout()
}

// startAlone takes a lane for a batch of one call. The caller holds b.mu.
func (b *Batcher) startAlone(call *Call) *pendingBatch {
	b.takeLane()
	return &pendingBatch{calls: []*Call{call}, answeredBefore: b.answeredBatches}
}

// sendAlone sends a batch from startAlone, and returns its error.
func (b *Batcher) sendAlone(batch *pendingBatch) error {
	start := time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), b.timeout())
	defer cancel()

	err := b.SendNow(ctx, batch.calls)
	failed := err != nil || batch.calls[0].Err != nil
	if failed && time.Since(start) >= b.timeout() {
		err = b.timeoutError()
	}
	b.endBatch(batch, err)

	// Calls that arrived meanwhile get the lane, on a goroutine of their own.
	next := b.nextBatch()
	if next != nil {
		go b.runLaneFrom(next)
	}
	return err
}

// noteQuiet starts a quiet spell if the batch that is ending was one call that the
// server answered, with none waiting. Any other batch ends the spell. The caller holds b.mu.
func (b *Batcher) noteQuiet(batch *pendingBatch, answered bool) {
	if answered && len(batch.calls) == 1 && len(b.waiting) == 0 {
		b.quietAt = time.Now()
	} else {
		b.quietAt = time.Time{}
	}
}

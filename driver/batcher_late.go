package driver

import (
	"errors"
	"fmt"
	"time"
)

// A lateReply is the outcome of a batch whose callers have been told that it timed out.
type lateReply struct {
	giveUp  *time.Timer
	settled bool
	err     error
	done    chan struct{}
}

var errReplyLost = errors.New("the server's reply never came")

// timeOut ends a batch that is taking too long, and leaves its Send running until cancel is
// called. It reports false if the batch had ended already.
func (b *Batcher) timeOut(batch *pendingBatch, cancel func(), serverReplied bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if batch.ended {
		return false
	}

	late := &lateReply{done: make(chan struct{})}
	late.giveUp = time.AfterFunc((timeoutsForLateReply-1)*b.timeout(), func() {
		b.mu.Lock()
		b.settle(late, errReplyLost)
		b.mu.Unlock()
		cancel()
	})
	batch.late = late
	b.lateBatches++

	if serverReplied {
		b.endBatch(batch, fmt.Errorf("%w: it answers, but too slowly", ErrOverloaded))
	} else {
		b.endBatch(batch, b.timeoutError())
	}
	return true
}

// settle gives a late reply its outcome, unless it has one. The caller holds b.mu.
func (b *Batcher) settle(late *lateReply, err error) {
	if late.settled {
		return
	}
	late.settled = true
	late.err = err
	late.giveUp.Stop()
	close(late.done)
	b.lateBatches--
}

// hasTooManyLate keeps a silent server from being given ever more connections. The caller
// holds b.mu.
func (b *Batcher) hasTooManyLate() bool { return b.lateBatches > max(1, b.Lanes) }

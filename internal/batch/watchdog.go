package batch

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"
)

// ticks is the number of steps in which a timeout is counted.
const ticks = 10

// A watchdog is the context of one Send. It notices when the server has been silent
// for too long.
type watchdog struct {
	context.Context
	cancel  context.CancelFunc
	timer   *time.Timer
	replied atomic.Bool
}

// Replied tells the queue that the server answered a step of the Send that ctx was
// made for, which starts the timeout again.
func Replied(ctx context.Context) {
	if w, watched := ctx.(*watchdog); watched {
		w.replied.Store(true)
	}
}

func newWatchdog(timeout time.Duration, onSilence func(cancel func())) *watchdog {
	w := new(watchdog)
	w.Context, w.cancel = context.WithCancel(context.Background())
	w.timer = time.AfterFunc(timeout/ticks, func() {
		if w.outwait(timeout) {
			onSilence(w.cancel)
		}
	})
	return w
}

func (w *watchdog) stop() {
	w.timer.Stop()
	w.cancel()
}

// outwait reports whether the rest of the timeout passed with no reply. Time in which
// this process was too busy to read one counts for little: with thousands of
// goroutines runnable, a plain timer fires though the server is well.
func (w *watchdog) outwait(timeout time.Duration) bool {
	tick := timeout / ticks
	for left := timeout - tick; left > 0; {
		start := time.Now()
		select {
		case <-w.Done():
			return false
		case <-time.After(min(tick, left)):
		}
		runtime.Gosched() // a timer jumps the run queue; the reply's reader doesn't
		switch took := time.Since(start); {
		case w.replied.Swap(false):
			left = timeout - tick
		case took < 2*tick:
			left -= took
		default:
			left -= tick / 3
		}
	}
	return true
}

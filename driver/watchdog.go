package driver

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"
)

// ticksPerTimeout is the number of steps in which a watchdog counts its timeout.
const ticksPerTimeout = 10

// A watchdog is the context of one Send. It notices when the server has been silent
// for too long.
//
// A plain timer can't do that. With thousands of goroutines runnable, it fires while
// the reply is waiting to be read, and a burst of requests would pass for an outage.
// So a watchdog counts in ticks, and a tick that the process was too busy to see on
// time counts for little.
type watchdog struct {
	context.Context
	cancel  context.CancelFunc
	timer   *time.Timer
	replied atomic.Bool
}

// watchdogKey is the context key under which a watchdog gives itself.
type watchdogKey struct{}

// Replied tells a [Batcher] that the server has answered one step of a Send, which
// starts the timeout again. Pass the context that Send was given, or one derived from
// it. A Send of a single round trip has no need to call it.
func Replied(ctx context.Context) {
	if w, ok := ctx.Value(watchdogKey{}).(*watchdog); ok {
		w.replied.Store(true)
	}
}

// startWatchdog returns a watchdog that calls onSilence, on a goroutine of its own,
// if the timeout passes before it is stopped. It passes onSilence the function that
// cancels the context.
func startWatchdog(timeout time.Duration, onSilence func(cancel func())) *watchdog {
	w := new(watchdog)
	w.Context, w.cancel = context.WithCancel(context.Background())

	// Most replies come within the first tick, so that one is a timer with no goroutine.
	tick := timeout / ticksPerTimeout
	w.timer = time.AfterFunc(tick, func() {
		if w.staysSilent(timeout-tick, tick) {
			onSilence(w.cancel)
		}
	})
	return w
}

// Value implements context.Context.
func (w *watchdog) Value(key any) any {
	if _, ok := key.(watchdogKey); ok {
		return w
	}
	return w.Context.Value(key)
}

func (w *watchdog) stop() {
	w.timer.Stop()
	w.cancel()
}

// staysSilent waits until the server has been silent for the given time, and reports
// true, or until the watchdog is stopped.
func (w *watchdog) staysSilent(silence, tick time.Duration) bool {
	left := silence
	for left > 0 {
		start := time.Now()
		select {
		case <-w.Done():
			return false
		case <-time.After(min(tick, left)):
		}

		// A goroutine that a timer wakes jumps the run queue, but the one that reads
		// the reply doesn't. Going to the back of the queue shows how long that one waits.
		runtime.Gosched()
		took := time.Since(start)
		processWasBusy := took >= 2*tick
		replied := w.replied.Swap(false)

		switch {
		case replied:
			left = silence
		case processWasBusy:
			left -= tick / 3
		default:
			left -= took
		}
	}
	return true
}

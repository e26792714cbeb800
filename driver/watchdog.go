package driver

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// ticksPerTimeout is the number of steps in which a watchdog counts its timeout.
	ticksPerTimeout = 10

	// maxTimeoutsInSend bounds a Send whose server keeps answering its steps.
	maxTimeoutsInSend = 3
)

// A watchdog is the context of one Send. It notices when the server has been silent
// for too long.
//
// A plain timer can't do that. With thousands of goroutines runnable, it fires while
// the reply is waiting to be read, and a burst of requests would pass for an outage.
// So a watchdog counts in ticks, and a tick that the process was too busy to see on
// time counts for little.
type watchdog struct {
	context.Context
	cancel   context.CancelFunc
	timer    *time.Timer
	replied  atomic.Bool
	timedOut atomic.Bool
}

// watchdogKey is the context key under which a watchdog gives itself.
type watchdogKey struct{}

// Replied tells a [Batcher] that the server has answered one step of a Send, which
// starts the timeout again, up to three timeouts in all. Pass the context that Send was
// given, or one derived from it. A Send of a single round trip has no need to call it.
func Replied(ctx context.Context) {
	if w, ok := ctx.Value(watchdogKey{}).(*watchdog); ok {
		w.replied.Store(true)
	}
}

// TimedOut reports whether the [Batcher] has stopped waiting for the Send that was given ctx. A Send
// should ask this before it gives up by a timer of its own, since the Batcher allows for a process
// that is too busy to read replies.
func TimedOut(ctx context.Context) bool {
	w, ok := ctx.Value(watchdogKey{}).(*watchdog)
	return !ok || w.timedOut.Load()
}

// startWatchdog returns a watchdog that calls onTimeout, on a goroutine of its own,
// if time runs out before it is stopped. It passes onTimeout the function that cancels
// the context, and whether the server was still answering.
func startWatchdog(timeout time.Duration, onTimeout func(cancel func(), replied bool)) *watchdog {
	w := new(watchdog)
	w.Context, w.cancel = context.WithCancel(context.Background())

	// Most replies come within the first tick, so that one is a timer with no goroutine.
	tick := timeout / ticksPerTimeout
	w.timer = time.AfterFunc(tick, func() {
		timedOut, replied := w.watch(timeout, tick)
		if timedOut {
			w.timedOut.Store(true)
			onTimeout(w.cancel, replied)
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

// watch takes over after the first tick. It waits until time has run out, or the watchdog
// is stopped.
func (w *watchdog) watch(timeout, tick time.Duration) (timedOut, stillReplying bool) {
	silenceLeft := timeout - tick
	totalLeft := maxTimeoutsInSend*timeout - tick
	for silenceLeft > 0 && totalLeft > 0 {
		start := time.Now()
		select {
		case <-w.Done():
			return false, false
		case <-time.After(min(tick, silenceLeft)):
		}

		// A goroutine that a timer wakes jumps the run queue, but the one that reads
		// the reply doesn't. Going to the back of the queue shows how long that one waits.
		runtime.Gosched()
		counted := time.Since(start)
		if processWasBusy := counted >= 2*tick; processWasBusy {
			counted = tick / 3
		}

		totalLeft -= counted
		silenceLeft -= counted
		if w.replied.Swap(false) {
			silenceLeft = timeout - tick
		}
	}
	return true, silenceLeft > 0
}

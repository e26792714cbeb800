package testserver

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// KeepProcessBusy fills the run queue, so that a goroutine which becomes ready waits about that
// long to run. The function that it returns ends that.
func KeepProcessBusy(delay time.Duration) (stop func()) {
	const slice = 200 * time.Microsecond
	var stopped atomic.Bool
	var wg sync.WaitGroup
	for range runtime.GOMAXPROCS(0) * int(delay/slice) {
		wg.Go(func() {
			for !stopped.Load() {
				for start := time.Now(); time.Since(start) < slice; {
					continue
				}
				runtime.Gosched()
			}
		})
	}
	return func() {
		stopped.Store(true)
		wg.Wait()
	}
}

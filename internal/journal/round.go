package journal

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/weaktimer"
)

const (
	// roundInterval is how often everything is written back that can be.
	roundInterval = 500 * time.Millisecond
	// A round writes back this many keys at once, so that they share round trips.
	keysAtOnce = 256
	// A round ends after this many failures in a row, to spare a store that is overloaded.
	failuresToEndRound = 64
)

func (j *Journal) startTicking() {
	if !j.ticking {
		j.ticking = true
		weaktimer.AfterFunc(roundInterval, j, (*Journal).round)
	}
}

// round writes back every entry whose part of the store is up. It takes the lock.
func (j *Journal) round() {
	j.mu.Lock()
	entries := slices.Collect(maps.Values(j.shortKeys.entries))
	entries = slices.AppendSeq(entries, maps.Values(j.longKeys.entries))
	j.mu.Unlock()

	turns := make(chan struct{}, keysAtOnce)
	var failuresInARow atomic.Int64
	var wg sync.WaitGroup
	for _, e := range entries {
		if failuresInARow.Load() >= failuresToEndRound {
			break
		}
		a := j.attemptIfUp(e)
		if a == nil {
			continue
		}
		turns <- struct{}{}
		wg.Go(func() {
			<-a.done
			if a.err == nil {
				failuresInARow.Store(0)
			} else {
				failuresInARow.Add(1)
			}
			<-turns
		})
	}
	wg.Wait()

	j.mu.Lock()
	defer j.mu.Unlock()
	j.ticking = false
	if !j.isEmpty() {
		j.startTicking()
	}
}

// attemptIfUp returns nil if the entry can't be written back, or needn't be. It takes the lock.
func (j *Journal) attemptIfUp(e *entry) *attempt {
	down := j.store.IsDown(e.key)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.recount(e)
	if down || e.void || !e.hasUnsent(j.mirror.Now()) {
		return nil
	}
	return j.attemptFor(e)
}

package main

import (
	"hash/maphash"
	"net/http"
	"sync"
	"time"
)

// A bareLimiter does what any limiter must, and decides nothing. Its time is the floor
// under the others'.
type bareLimiter struct {
	seed    maphash.Seed
	start   time.Time
	mu      sync.Mutex
	entries []bareEntry
}

// A bareEntry is as large as a key's state, so that it misses the cache as often.
type bareEntry struct {
	elapsed time.Duration
	_       [24]byte
}

func newBareLimiter(keys int) *bareLimiter {
	return &bareLimiter{seed: maphash.MakeSeed(), start: time.Now(), entries: make([]bareEntry, keys)}
}

func (l *bareLimiter) touch(key string) {
	// Scaling 32 bits of the hash to the number of entries is cheaper than a division.
	hash := maphash.String(l.seed, key) >> 32
	entry := &l.entries[(hash*uint64(len(l.entries)))>>32]

	l.mu.Lock()
	entry.elapsed += time.Since(l.start)
	l.mu.Unlock()
}

// keyedFloor is the floor of the Allow table.
func keyedFloor(getKeys func() []string) contender {
	setUp := func(*round) func() call {
		keys := getKeys()
		l := newBareLimiter(min(len(keys), million))
		return func() call {
			return func(i int) bool {
				l.touch(keys[i%len(keys)])
				return true
			}
		}
	}
	return contender{name: "floor", setUp: setUp}
}

// headerFloor is the floor of the Middleware table. It sets three headers with one allocation.
func headerFloor(*round) middleware {
	l := newBareLimiter(clients)
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			l.touch(r.RemoteAddr)

			h := w.Header()
			values := []string{"1000", "999", "1798900000"}
			h["X-Ratelimit-Limit"] = values[:1]
			h["X-Ratelimit-Remaining"] = values[1:2]
			h["X-Ratelimit-Reset"] = values[2:]
			next.ServeHTTP(w, r)
		})
	}
}

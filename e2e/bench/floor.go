package main

import (
	"hash/maphash"
	"net/http"
	"sync"
	"time"
)

// A bareLimiter does what any limiter must, and decides nothing.
type bareLimiter struct {
	seed    maphash.Seed
	start   time.Time
	mu      sync.Mutex
	entries [][4]time.Duration
}

func newBareLimiter(keys int) *bareLimiter {
	return &bareLimiter{seed: maphash.MakeSeed(), start: time.Now(), entries: make([][4]time.Duration, keys)}
}

func (l *bareLimiter) touch(key string) {
	entry := &l.entries[maphash.String(l.seed, key)>>32*uint64(len(l.entries))>>32]
	l.mu.Lock()
	entry[0] += time.Since(l.start)
	l.mu.Unlock()
}

func floor(keys func() []string) contender {
	return contender{"floor", func(*round) func() call {
		keys := keys()
		l := newBareLimiter(min(len(keys), million))
		return func() call {
			return func(i int) bool {
				l.touch(keys[i%len(keys)])
				return true
			}
		}
	}}
}

func headerFloor(*round) middleware {
	l := newBareLimiter(clients)
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			l.touch(r.RemoteAddr)
			h, values := w.Header(), []string{"1000", "999", "1798900000"}
			h["X-Ratelimit-Limit"], h["X-Ratelimit-Remaining"], h["X-Ratelimit-Reset"] = values[:1], values[1:2], values[2:]
			next.ServeHTTP(w, r)
		})
	}
}

package ratelimit

import (
	"context"
	"hash/maphash"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/clientip"
)

// MaxInFlight returns middleware that serves at most n requests at a time for each
// key, in this process, and refuses the rest with a 429. It takes [WithKeyFunc],
// [WithSkip], [WithRefusalHandler] and the client IP options.
//
// A slot is freed when the handler returns or panics, or the client disconnects.
// So that hanging up buys no unbounded work, a key is also refused while 2n of its
// handlers are running; stop work when the request's context is done.
func MaxInFlight(n int, opts ...Option) func(http.Handler) http.Handler {
	m := &inFlight{config: newConfig("MaxInFlight", forAnyLimit, opts), limit: n, seed: maphash.MakeSeed()}
	m.require(n >= 1, "%d admits nothing; pass at least 1", n)
	m.headers = HeadersNone
	return m.wrap(m.serve, passOn)
}

type inFlight struct {
	*config
	limit  int
	seed   maphash.Seed
	shards [32]slotShard
}

type slotShard struct {
	mu    sync.Mutex
	taken map[uint64]slots // by the key's hash; an idle key has no entry
}

type slots struct{ connected, running int }

func (m *inFlight) serve(w http.ResponseWriter, r *http.Request, next http.Handler, resolved *resolvedRequest) {
	hash := maphash.String(m.seed, m.keyOf(r, resolved.client(r, new(clientip.Client))))
	shard := &m.shards[hash%uint64(len(m.shards))]
	if !shard.take(hash, m.limit) {
		m.answer(w, r, &Decision{Policy: "in-flight", Limit: m.limit, RetryAfter: time.Second}, 0, nil)
		return
	}
	ctx, freed := r.Context(), new(atomic.Bool)
	stop := context.AfterFunc(ctx, func() {
		if disconnected(ctx) && !freed.Swap(true) {
			shard.free(hash, slots{connected: 1})
		}
	})
	defer func() {
		stop()
		held := slots{running: 1}
		if !freed.Swap(true) {
			held.connected = 1
		}
		shard.free(hash, held)
	}()
	next.ServeHTTP(w, r)
}

func (s *slotShard) take(hash uint64, limit int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.taken[hash]
	if taken.connected >= limit || taken.running/2 >= limit {
		return false
	}
	if s.taken == nil {
		s.taken = map[uint64]slots{}
	}
	s.taken[hash] = slots{taken.connected + 1, taken.running + 1}
	return true
}

func (s *slotShard) free(hash uint64, freed slots) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if taken := s.taken[hash]; taken == freed {
		delete(s.taken, hash)
	} else {
		s.taken[hash] = slots{taken.connected - freed.connected, taken.running - freed.running}
	}
}

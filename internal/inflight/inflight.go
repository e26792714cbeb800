// Package inflight counts the requests that are being served for each key.
package inflight

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
)

const shardCount = 32

// A Counter gives each key a fixed number of slots. It is safe for concurrent use.
type Counter struct {
	limit  int
	seed   maphash.Seed
	shards [shardCount]shard
}

type shard struct {
	mu     sync.Mutex
	counts map[uint64]count // by the key's hash; an idle key has no entry
}

type count struct {
	connected int // requests whose clients are still there
	running   int // handlers that haven't returned, with or without a client
}

// NewCounter returns a counter with limit slots for each key.
func NewCounter(limit int) *Counter {
	return &Counter{limit: limit, seed: maphash.MakeSeed()}
}

// A Slot is held by one request.
type Slot struct {
	shard        *shard
	hash         uint64
	disconnected atomic.Bool
}

// Take returns a slot, or nil if the key has none free. So that hanging up buys no
// unbounded work, a key has none while twice the limit of its handlers are running.
func (c *Counter) Take(key string) *Slot {
	hash := maphash.String(c.seed, key)
	shard := &c.shards[hash%shardCount]
	shard.mu.Lock()
	defer shard.mu.Unlock()

	taken := shard.counts[hash]
	if taken.connected >= c.limit || taken.running/2 >= c.limit {
		return nil
	}
	taken.connected++
	taken.running++
	if shard.counts == nil {
		shard.counts = map[uint64]count{}
	}
	shard.counts[hash] = taken
	return &Slot{shard: shard, hash: hash}
}

// Disconnect frees the slot for another request, though its handler is still running.
func (s *Slot) Disconnect() {
	if !s.disconnected.Swap(true) {
		s.subtract(count{connected: 1})
	}
}

// Release records that the handler has returned. Call it once.
func (s *Slot) Release() {
	freed := count{running: 1}
	if !s.disconnected.Swap(true) {
		freed.connected = 1
	}
	s.subtract(freed)
}

func (s *Slot) subtract(freed count) {
	s.shard.mu.Lock()
	defer s.shard.mu.Unlock()
	taken := s.shard.counts[s.hash]
	taken.connected -= freed.connected
	taken.running -= freed.running
	if taken == (count{}) {
		delete(s.shard.counts, s.hash)
	} else {
		s.shard.counts[s.hash] = taken
	}
}

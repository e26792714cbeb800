// Package inflight counts the requests that are being served for each key.
package inflight

import (
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/ratelimit/ratelimit/internal/memory"
	"github.com/ratelimit/ratelimit/internal/waitline"
)

const shardCount = 32

// A Counter gives each key a fixed number of slots. It is safe for concurrent use.
type Counter struct {
	limit  int
	seed   maphash.Seed
	lines  *waitline.Lines
	shards [shardCount]shard
}

type shard struct {
	mu     sync.Mutex
	counts map[memory.ID]count // by the key's hash; an idle key has no entry
}

type count struct {
	connected int // requests whose clients are still there
	running   int // handlers that haven't returned, with or without a client
}

// NewCounter returns a counter with limit slots for each key. Requests wait for them in the lines.
func NewCounter(limit int, lines *waitline.Lines) *Counter {
	return &Counter{limit: limit, seed: maphash.MakeSeed(), lines: lines}
}

// A Slot is held by one request.
type Slot struct {
	counter      *Counter
	id           memory.ID
	disconnected atomic.Bool
}

func (c *Counter) idOf(key string) memory.ID { return memory.ID(maphash.String(c.seed, key)) }

func (c *Counter) shardOf(id memory.ID) *shard { return &c.shards[id%shardCount] }

// Take returns a slot, or nil if the key has none free, or has requests that wait for one.
func (c *Counter) Take(key string) *Slot {
	id := c.idOf(key)
	if c.lines.HasLineFor(id) {
		return nil
	}
	return c.take(id)
}

// take gives a key no slot while twice the limit of its handlers are running, so that hanging up
// buys no unbounded work.
func (c *Counter) take(id memory.ID) *Slot {
	shard := c.shardOf(id)
	shard.mu.Lock()
	defer shard.mu.Unlock()

	taken := shard.counts[id]
	if taken.connected >= c.limit || taken.running/2 >= c.limit {
		return nil
	}
	taken.connected++
	taken.running++
	if shard.counts == nil {
		shard.counts = map[memory.ID]count{}
	}
	shard.counts[id] = taken
	return &Slot{counter: c, id: id}
}

// Disconnect frees the slot for another request, though its handler is still running.
func (s *Slot) Disconnect() {
	if !s.disconnected.Swap(true) {
		s.free(count{connected: 1})
	}
}

// Release records that the handler has returned. Call it once.
func (s *Slot) Release() {
	freed := count{running: 1}
	if !s.disconnected.Swap(true) {
		freed.connected = 1
	}
	s.free(freed)
}

func (s *Slot) free(freed count) {
	s.counter.shardOf(s.id).subtract(s.id, freed)
	s.counter.lines.Wake([]memory.ID{s.id})
}

func (s *shard) subtract(id memory.ID, freed count) {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.counts[id]
	taken.connected -= freed.connected
	taken.running -= freed.running
	if taken == (count{}) {
		delete(s.counts, id)
	} else {
		s.counts[id] = taken
	}
}

package ratelimit

import (
	"context"
	"fmt"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/table"
)

const (
	defaultMaxKeys = 1 << 21
	// At the default cap, a shard is resized or swept in about 0.1 ms.
	maxShards = 256
	// A small cap gets fewer shards, so that each has keys to choose a victim from.
	minKeysPerShard = 256
)

// A MemoryStore keeps usage in this process, so each replica of a service
// counts alone. It holds a hash of each key, never the key; forgets idle keys by
// itself; and needs no closing. It is safe for concurrent use. Make one with
// [NewMemoryStore].
type MemoryStore struct {
	shards  []shard
	maxKeys int64
	started time.Time
	epoch   atomic.Int64 // the Unix time of started, in nanoseconds

	_            [64]byte // keeps the counters off the line that every call reads
	keys         atomic.Int64
	clockChecked atomic.Int64
	evictions    atomic.Uint64
	sweeper      sweeper
}

type shard struct {
	sync.Mutex
	table.Table
	_ [8]byte // fills a cache line
}

// A MemoryOption configures a [MemoryStore].
type MemoryOption func(*MemoryStore)

// WithMaxKeys caps the number of keys, counting a key once for each policy that
// it has used. The default is 2,097,152, which takes about 90 MB. At the cap a
// new key replaces one that has spent little, and clients that are being refused
// go last. It panics if n is less than 1.
func WithMaxKeys(n int) MemoryOption {
	if n < 1 {
		panic(fmt.Sprintf("ratelimit: WithMaxKeys(%d): pass at least 1, or leave the option out", n))
	}
	return func(s *MemoryStore) { s.maxKeys = int64(n) }
}

// NewMemoryStore returns an empty store.
func NewMemoryStore(opts ...MemoryOption) *MemoryStore {
	s := &MemoryStore{maxKeys: defaultMaxKeys, started: time.Now()}
	s.epoch.Store(s.started.UnixNano())
	for _, opt := range opts {
		if opt == nil {
			panic("ratelimit: NewMemoryStore: an option is nil; leave it out")
		}
		opt(s)
	}
	shards := max(1, min(maxShards, s.maxKeys/minKeysPerShard))
	s.shards = make([]shard, 1<<(bits.Len64(uint64(shards))-1))
	return s
}

// Size returns the number of keys held.
func (s *MemoryStore) Size() int {
	// A new key is counted just before the one that it evicts is discounted.
	return int(min(s.keys.Load(), s.maxKeys))
}

// Evictions returns the number of keys whose usage was forgotten because of the
// cap. If it keeps growing, raise [WithMaxKeys].
func (s *MemoryStore) Evictions() uint64 { return s.evictions.Load() }

// Do implements [Store]. It never fails and never waits for ctx.
func (s *MemoryStore) Do(_ context.Context, action driver.Action, ops []driver.Op) error {
	s.do(action, ops)
	return nil
}

// now reads only the monotonic clock, which takes half the time of time.Now. It
// is called under the lock, where a reading can't be overtaken by a later one.
func (s *MemoryStore) now() int64 { return s.epoch.Load() + int64(time.Since(s.started)) }

func (s *MemoryStore) shardIndex(hash uint64) int { return int(hash) & (len(s.shards) - 1) }

// take is do for a Take of one op, which needs no order among locks.
func (s *MemoryStore) take(op *driver.Op) {
	hash := op.Rule.Hash(op.Key)
	shard := &s.shards[s.shardIndex(hash)]
	shard.Lock()
	now := s.now() // first, so that it overlaps with the look-up's cache miss
	slot := shard.Load(hash, &op.State)
	op.Take(now)
	s.save(shard, hash, slot, driver.Take, op)
	shard.Unlock()
}

func (s *MemoryStore) do(action driver.Action, ops []driver.Op) {
	if action == driver.Take && len(ops) == 1 {
		s.take(&ops[0])
		return
	}
	type place struct {
		hash uint64
		slot int
	}
	places, held := make([]place, 0, usualChecks), make([]int, 0, usualChecks)
	for i := range ops {
		if op := &ops[i]; i > 0 && op.Key == ops[i-1].Key {
			places = append(places, place{hash: op.Rule.Rehash(places[i-1].hash, ops[i-1].Rule)})
		} else {
			places = append(places, place{hash: op.Rule.Hash(op.Key)})
			held = append(held, s.shardIndex(places[i].hash))
		}
	}
	if len(held) > 1 {
		slices.Sort(held) // one order for all callers, or they could deadlock
		held = slices.Compact(held)
	}
	for _, i := range held {
		s.shards[i].Lock()
	}
	now := s.now()
	for i, p := range places {
		places[i].slot = s.shards[s.shardIndex(p.hash)].Load(p.hash, &ops[i].State)
	}
	driver.Apply(action, ops, now)
	moved := false
	for i, p := range places {
		shard := &s.shards[s.shardIndex(p.hash)]
		if moved {
			p.slot = shard.Load(p.hash, new(driver.State))
		}
		moved = s.save(shard, p.hash, p.slot, action, &ops[i]) || moved
	}
	for _, i := range held {
		s.shards[i].Unlock()
	}
}

// save reports whether it added or removed an entry, which moves others.
func (s *MemoryStore) save(sh *shard, hash uint64, slot int, action driver.Action, op *driver.Op) (moved bool) {
	switch {
	case !op.Changed:
		if slot >= 0 && op.Refuses() && action == driver.Take {
			sh.MarkRefused(slot)
			s.followWallClock(op.Now)
		}
	case op.Used == 0 && op.State.LockedUntil == 0:
		if moved = slot >= 0; moved {
			sh.Delete(slot)
			s.keys.Add(-1)
		}
	default:
		if moved = slot < 0; moved {
			s.makeRoom(sh, hash, op.Now)
			slot = sh.Insert(hash)
		}
		tier := table.HasTokens
		if op.Rule.DryRun {
			tier = table.DryRun
		} else if op.Remaining() < max(op.Cost, op.Rule.Cost) {
			tier = table.Exhausted
		}
		if sh.Save(slot, &op.State, tier) || action == driver.Adjust { // nothing else brings an expiry forward
			s.sweepBy(op.State.Expires(), op.Now)
		}
	}
	return moved
}

// makeRoom counts a new key, and evicts another if that passes the cap.
func (s *MemoryStore) makeRoom(sh *shard, hash uint64, now int64) {
	if s.keys.Add(1) > s.maxKeys && sh.Len() > 0 {
		if sh.Evict(hash, now) {
			s.evictions.Add(1)
		}
		s.keys.Add(-1)
	}
}

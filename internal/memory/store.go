// Package memory keeps states in this process. It is the machinery of
// ratelimit.MemoryStore: locking, the clock, sweeping and eviction. A [Mirror] puts
// the same machinery behind a shared store.
package memory

import (
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/meter"
	"github.com/ratelimit/ratelimit/internal/table"
)

const (
	// With this many shards and two million keys, one is resized or swept in about 0.1 ms.
	maxShards = 256
	// A small cap gets fewer shards. A victim comes from the new key's own shard, and a
	// small one could by chance hold nothing but valuable keys.
	minKeysPerShard = 1024

	// usualOps is how many ops a call can have without allocating.
	usualOps = 8

	cacheLine = 64
)

// A Store holds a state for each [ID], up to a cap. It is safe for concurrent use.
type Store struct {
	shards  []shard
	maxKeys int64
	clock   clock

	// Every call reads the fields above, so those that change often stay off their cache line.
	_         [cacheLine]byte
	keys      atomic.Int64
	evictions atomic.Uint64
	sweeper   sweeper
}

// A shard is padded to one cache line, so that neighbours' locks don't contend.
type shard struct {
	mu    sync.Mutex
	table table.Table
	_     [8]byte
}

// New returns an empty store that holds at most maxKeys states.
func New(maxKeys int) *Store {
	wanted := max(1, min(maxShards, maxKeys/minKeysPerShard))
	powerOfTwo := 1 << (bits.Len(uint(wanted)) - 1)
	s := &Store{shards: make([]shard, powerOfTwo), maxKeys: int64(maxKeys)}
	s.clock.start()
	return s
}

// Size returns the number of states held.
func (s *Store) Size() int {
	// A new key is counted just before the one that it evicts is discounted.
	return int(min(s.keys.Load(), s.maxKeys))
}

// Evictions returns the number of states whose usage was forgotten because of the cap.
func (s *Store) Evictions() uint64 { return s.evictions.Load() }

func (s *Store) shardIndex(id ID) int { return int(id) & (len(s.shards) - 1) }

func (s *Store) shardOf(id ID) *shard { return &s.shards[s.shardIndex(id)] }

func stateOf(op *driver.Op) *meter.State { return (*meter.State)(&op.State) }

// Do performs a call atomically. ids[i] names the state of ops[i].
func (s *Store) Do(action driver.Action, ops []driver.Op, ids []ID) {
	if len(ops) == 1 {
		s.DoOne(action, (*[1]driver.Op)(ops), ids[0])
		return
	}

	held := s.appendShards(make([]int, 0, usualOps), ids)
	for _, i := range held {
		s.shards[i].mu.Lock()
	}
	now := s.clock.now()

	slots := make([]int, 0, usualOps)
	for i, id := range ids {
		slots = append(slots, s.shardOf(id).table.Load(uint64(id), stateOf(&ops[i])))
	}
	driver.Apply(action, ops, now)

	slotsAreStale := false
	for i, id := range ids {
		shard := s.shardOf(id)
		if slotsAreStale {
			slots[i] = shard.table.Load(uint64(id), new(meter.State))
		}
		moved := s.save(shard, slots[i], id, action, &ops[i])
		slotsAreStale = slotsAreStale || moved
	}

	for _, i := range held {
		s.shards[i].mu.Unlock()
	}
}

// DoOne is Do for a call of one op, which needs only one lock.
func (s *Store) DoOne(action driver.Action, ops *[1]driver.Op, id ID) {
	op := &ops[0]
	shard := s.shardOf(id)
	shard.mu.Lock()
	// The clock is read first, so that its cost overlaps with the look-up's cache miss.
	now := s.clock.now()
	slot := shard.table.Load(uint64(id), stateOf(op))
	driver.Apply(action, ops[:], now)
	s.save(shard, slot, id, action, op)
	shard.mu.Unlock()
}

// appendShards appends the shards of the ids, each once. They are in ascending order,
// because callers that locked them in different orders could deadlock.
func (s *Store) appendShards(indexes []int, ids []ID) []int {
	for _, id := range ids {
		index := s.shardIndex(id)
		if len(indexes) == 0 || index != indexes[len(indexes)-1] {
			indexes = append(indexes, index)
		}
	}
	if len(indexes) <= 1 {
		return indexes
	}
	slices.Sort(indexes)
	return slices.Compact(indexes)
}

// save writes an op's outcome to its slot. It reports whether it added or removed an
// entry, which moves others to new slots.
func (s *Store) save(shard *shard, slot int, id ID, action driver.Action, op *driver.Op) (moved bool) {
	if op.Changed {
		return s.put(shard, slot, id, action, op, markOf(op.Rule))
	}
	if slot != table.Missing && action == driver.Take && op.Refuses() {
		shard.table.SetMark(slot, markOf(op.Rule)|markRefused)
		s.clock.followWallClock(op.Now)
	}
	return false
}

// put is save for a state that has changed.
func (s *Store) put(shard *shard, slot int, id ID, action driver.Action, op *driver.Op, mark table.Mark) (moved bool) {
	exists := slot != table.Missing
	if op.Used == 0 && stateOf(op).Expires() <= op.Now {
		if exists {
			shard.table.Delete(slot)
			s.keys.Add(-1)
		}
		return exists
	}

	if !exists {
		s.makeRoom(shard, id, op)
		slot = shard.table.Insert(uint64(id))
	}
	reshaped := shard.table.Save(slot, stateOf(op), mark)
	// Spending only delays an expiry. A new shape or a refund can bring it forward.
	if reshaped || action == driver.Adjust {
		s.sweepBy(stateOf(op).Expires(), op.Now)
	}
	return !exists
}

package ratelimit

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
)

const defaultMaxKeys = 1 << 21

// A MemoryStore keeps usage in this process, so each replica of a service
// counts alone. It holds a hash of each key, never the key; forgets idle keys by
// itself; and needs no closing. It is safe for concurrent use. Make one with
// [NewMemoryStore].
type MemoryStore struct {
	maxKeys int
	states  *memory.Store
	role    atomic.Int32
}

// These are the roles that limiters give a MemoryStore. Several may use it as their store.
// A fallback runs on one shared store's clock, so it serves one limiter and nothing else.
const (
	roleNone int32 = iota
	roleStore
	roleFallback
)

func (s *MemoryStore) claim(role int32) error {
	if s.states == nil {
		return errors.New("ratelimit: make the MemoryStore with NewMemoryStore")
	}
	if s.role.CompareAndSwap(roleNone, role) || role == roleStore && s.role.Load() == roleStore {
		return nil
	}
	return errors.New("ratelimit: a MemoryStore that is given to WithFallback can have no other use; make a new one")
}

// A MemoryOption configures a [MemoryStore].
type MemoryOption func(*MemoryStore)

// WithMaxKeys caps the number of keys, counting a key once for each policy that
// it has used. The default is 2,097,152, which takes about 90 MB. At the cap a
// new key replaces one that has spent a small share of its limit, and clients
// that are being refused go last. It panics if n is less than 1.
func WithMaxKeys(n int) MemoryOption {
	if n < 1 {
		panic(fmt.Sprintf("ratelimit: WithMaxKeys(%d): pass at least 1, or leave the option out", n))
	}
	return func(s *MemoryStore) { s.maxKeys = n }
}

// NewMemoryStore returns an empty store.
func NewMemoryStore(opts ...MemoryOption) *MemoryStore {
	s := &MemoryStore{maxKeys: defaultMaxKeys}
	for _, opt := range opts {
		if opt == nil {
			panic("ratelimit: NewMemoryStore: an option is nil; leave it out")
		}
		opt(s)
	}
	s.states = memory.New(s.maxKeys)
	return s
}

// Size returns the number of keys held.
func (s *MemoryStore) Size() int { return s.states.Size() }

// Evictions returns the number of keys whose usage was forgotten because of the
// cap. If it keeps growing, raise [WithMaxKeys].
func (s *MemoryStore) Evictions() uint64 { return s.states.Evictions() }

// Sweep forgets the keys that have nothing spent, which changes no decision, and
// returns their number. The store does this by itself, every few seconds
// while there are such keys.
func (s *MemoryStore) Sweep() (removed int) { return s.states.Sweep() }

// Do implements [Store]. It never waits for ctx, and fails only on an unknown action.
func (s *MemoryStore) Do(_ context.Context, action driver.Action, ops []driver.Op) error {
	if err := action.Validate(); err != nil {
		return fmt.Errorf("ratelimit: %w", err)
	}
	ids := make([]memory.ID, 0, usualChecks)
	for i := range ops {
		op := &ops[i]
		ids = append(ids, memory.IDOf(memory.HashName(op.Rule.Name), memory.HashKey(op.Key)))
	}
	s.states.Do(action, ops, ids)
	return nil
}

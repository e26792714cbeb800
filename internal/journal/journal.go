// Package journal decides calls on the mirror while a shared store can't, keeps what was
// spent that way, and adds it to the store when that returns.
//
// Nothing is added twice. A charge that may have reached the store is never sent again,
// and a refund of it waits to hear whether it did.
//
// Exported methods take the journal's lock. The others need it to be held, unless they say
// otherwise.
package journal

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
)

// A Journal is what this process owes one shared store. It is safe for concurrent use.
// In its methods, ids[i] names the state of ops[i].
type Journal struct {
	mirror *memory.Mirror
	store  Store

	// These are read without the lock.
	entries atomic.Int64
	keys    atomic.Int64 // the entries that wait for the store
	tokens  atomic.Int64
	dropped atomic.Uint64

	// mu also makes one step of a change to the mirror and its note in the journal.
	mu        sync.Mutex
	shortKeys shelf
	longKeys  shelf
	ticking   bool // a timer is set for the next round of writing back, or one is running
}

// A Store is where a journal writes back.
type Store interface {
	// IsDown reports whether the part of the store that holds the key is being left alone.
	IsDown(key string) bool
	// WriteBack performs a call of one op, and leaves its outcome there.
	WriteBack(action driver.Action, op *driver.Op) error
	// Dropped is told that the journal has given up some tokens. It must not call the journal.
	Dropped(why string)
}

// New returns an empty journal.
func New(mirror *memory.Mirror, store Store) *Journal {
	return &Journal{mirror: mirror, store: store}
}

// Backlog returns how many keys and tokens wait to be written back, and how many tokens
// were given up.
func (j *Journal) Backlog() (keys int, tokens int64, dropped uint64) {
	return int(j.keys.Load()), j.tokens.Load(), j.dropped.Load()
}

// isEmpty needs no lock.
func (j *Journal) isEmpty() bool { return j.entries.Load() == 0 }

// find returns the entry of a state, or nil.
func (j *Journal) find(id memory.ID, key string) *entry { return j.shelfFor(key).entries[id] }

func (j *Journal) findOrAdd(id memory.ID, key string) *entry {
	e := j.find(id, key)
	if e == nil {
		// The key may be a small part of a large request.
		e = &entry{id: id, key: strings.Clone(key)}
		j.shelfFor(key).add(e)
		j.entries.Add(1)
		j.startTicking()
	}
	return e
}

// Reset forgets some states in the mirror, and all that is owed on them. It then waits for
// any of that which is being written back, and would otherwise land after the store's reset.
func (j *Journal) Reset(ctx context.Context, ops []driver.Op, ids []memory.ID) error {
	var running []*attempt
	j.mu.Lock()
	j.mirror.Do(driver.Reset, ops, ids)
	for i, id := range ids {
		e := j.find(id, ops[i].Key)
		if e == nil {
			continue
		}
		if e.writing {
			running = append(running, e.attempt)
		}
		e.void = true
		j.recount(e)
	}
	j.mu.Unlock()
	return awaitAll(ctx, running)
}

// Package journal decides calls on the mirror while a shared store can't, keeps what was
// spent that way, and adds it to the store when that returns.
//
// Nothing is added twice. A charge that may have reached the store is never sent again,
// and a refund of it waits to hear whether it did.
package journal

import (
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
)

// A Journal is what this process owes one shared store. It is safe for concurrent use.
type Journal struct {
	mirror *memory.Mirror
	store  Store

	// These are read without the lock.
	keys    atomic.Int64
	tokens  atomic.Int64
	dropped atomic.Uint64

	// mu also makes one step of a change to the mirror and its note in the journal.
	mu        sync.Mutex
	shortKeys shelf
	longKeys  shelf
	ticking   bool // a timer is set for the next round of writing back, or one is under way
}

// A Store is where a journal writes back.
type Store interface {
	// IsDown reports whether the part of the store that holds the key is being left alone.
	IsDown(key string) bool
	// WriteBack performs an Adjust, and leaves its outcome in op.
	WriteBack(op *driver.Op) error
	// Dropped is told that the journal has given up some tokens. It must not call the journal.
	Dropped(why string)
}

// An entry is what is owed for one state.
type entry struct {
	id        memory.ID
	key       string
	charges   []*Parcel // oldest first
	refunds   []*Parcel // of charges that the store has
	lockUntil int64     // the mirror's lockout after the last local change, or 0

	// These are what the totals hold for the entry.
	countedTokens int64
	countedBytes  int

	attempt *attempt // the last one to write it back
	writing bool     // that attempt is under way, or waits for a late reply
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

func (j *Journal) isEmpty() bool { return j.keys.Load() == 0 }

// find returns the entry of a state, or nil. It needs the lock to be held, as do all the
// unexported methods that don't take it.
func (j *Journal) find(id memory.ID, key string) *entry { return j.shelfFor(key).entries[id] }

func (j *Journal) findOrAdd(id memory.ID, key string) *entry {
	e := j.find(id, key)
	if e == nil {
		// The key may be a small part of a large request.
		e = &entry{id: id, key: strings.Clone(key)}
		j.shelfFor(key).add(e)
		j.keys.Add(1)
		j.startTicking()
	}
	return e
}

// Record keeps an answer of the shared store in the mirror, along with what is still owed
// on its state.
func (j *Journal) Record(answer memory.Answer) {
	if j.isEmpty() {
		j.mirror.Record(answer)
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.record(answer)
}

func (j *Journal) record(answer memory.Answer) {
	e := j.find(answer.ID, answer.Op.Key)
	if e == nil {
		j.mirror.Record(answer)
		return
	}

	withOwed := *answer.Op
	for _, s := range e.shipments(withOwed.Now) {
		adjusted := []driver.Op{s.op}
		adjusted[0].State = withOwed.State
		driver.Apply(driver.Adjust, adjusted, withOwed.Now)
		withOwed.State = adjusted[0].State
		withOwed.Used = adjusted[0].Used
	}
	j.mirror.Record(memory.Answer{
		Ticket:    answer.Ticket,
		Action:    answer.Action,
		Op:        &withOwed,
		ID:        answer.ID,
		InRefusal: answer.InRefusal,
		Partial:   e.hasParcel(UnderWay),
	})
}

// Reset forgets some states in the mirror, and all that is owed on them.
func (j *Journal) Reset(ops []driver.Op, ids []memory.ID) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.mirror.Do(driver.Reset, ops, ids)
	for i, id := range ids {
		if e := j.find(id, ops[i].Key); e != nil {
			e.abandonParcels()
			j.recount(e)
		}
	}
}

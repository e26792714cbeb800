// Package table is the hash table behind one shard of the memory store.
//
// It holds no pointers, so the collector skips it, and a look-up usually costs
// one cache miss. Entries are kept sorted by hash (ordered linear probing): a
// miss ends as soon as a hit would, even at high load, and resizing is one
// sequential pass.
package table

import (
	"iter"
	"math/bits"
	"slices"

	"github.com/ratelimit/ratelimit/driver"
)

// The low byte of a hash chose the shard, so an entry keeps its flags there.
const (
	flagBits  = 0xff
	occupied  = 1 << 0
	locked    = 1 << 1
	tierShift = 2
)

// A Tier says how much it would cost to forget an entry.
type Tier uint8

// The tiers, from the first to be evicted to the last.
const (
	HasTokens Tier = iota
	Exhausted
	Refused
)

type entry struct {
	tag    uint64 // hash and flags; 0 in an empty slot
	time   int64
	shape  uint64
	counts uint64
}

// A Table maps hashes to states. The zero Table is empty and ready. It is not
// safe for concurrent use.
type Table struct {
	// slots descend by tag, with gaps. An entry lies at or after its home, which
	// is below homes; the last slot stays empty and ends every probe.
	slots []entry
	homes uint64
	count int
	// locks holds the ends of lockouts, which are too rare to widen every entry.
	locks map[uint64]int64
}

// A Slot is a position in a table, valid until the next Insert, Delete or Sweep.
type Slot int

// Len returns the number of entries.
func (t *Table) Len() int { return t.count }

func (t *Table) home(hash uint64) int {
	home, _ := bits.Mul64(^(hash | flagBits), t.homes)
	return int(home)
}

// Find returns where hash is, or else where it belongs.
func (t *Table) Find(hash uint64) (slot Slot, found bool) {
	if t.count == 0 {
		return Slot(t.home(hash)), false
	}
	i := t.home(hash)
	hash |= flagBits
	for t.slots[i].tag > hash {
		i++
	}
	return Slot(i), t.slots[i].tag|(flagBits&^occupied) == hash
}

// Load copies out the state in an occupied slot.
func (t *Table) Load(slot Slot, s *driver.State) {
	e := &t.slots[slot]
	s.Time, s.Shape, s.Counts, s.LockedUntil = e.time, e.shape, e.counts, 0
	if e.tag&locked != 0 {
		s.LockedUntil = t.locks[e.tag|flagBits]
	}
}

// Save replaces the state in an occupied slot.
func (t *Table) Save(slot Slot, s *driver.State) {
	e := &t.slots[slot]
	e.time, e.shape, e.counts = s.Time, s.Shape, s.Counts
	if s.LockedUntil != 0 || e.tag&locked != 0 {
		t.setLock(e, s.LockedUntil)
	}
}

// SetTier sets the tier of an occupied slot.
func (t *Table) SetTier(slot Slot, tier Tier) {
	e := &t.slots[slot]
	e.tag = e.tag&^(3<<tierShift) | uint64(tier)<<tierShift
}

func (t *Table) setLock(e *entry, until int64) {
	if until == 0 {
		e.tag &^= locked
		if delete(t.locks, e.tag|flagBits); len(t.locks) == 0 {
			t.locks = nil
		}
		return
	}
	if t.locks == nil {
		t.locks = map[uint64]int64{}
	}
	e.tag |= locked
	t.locks[e.tag|flagBits] = until
}

// Insert adds an empty entry for a hash that the table lacks.
func (t *Table) Insert(hash uint64) Slot {
	for {
		if uint64(t.count) < t.homes-t.homes/8 {
			slot, _ := t.Find(hash)
			gap := slot
			for t.slots[gap].tag != 0 {
				gap++
			}
			if int(gap) < len(t.slots)-1 {
				copy(t.slots[slot+1:], t.slots[slot:gap])
				t.slots[slot] = entry{tag: hash&^flagBits | occupied}
				t.count++
				return slot
			}
		}
		// Small steps keep a large table between 70% and 88% full.
		t.resize(t.homes + max(t.homes/4, min(t.homes, 128), 4))
	}
}

// Delete empties an occupied slot.
func (t *Table) Delete(slot Slot) {
	i := int(slot)
	if t.slots[i].tag&locked != 0 {
		t.setLock(&t.slots[i], 0)
	}
	for ; t.slots[i+1].tag != 0 && t.home(t.slots[i+1].tag) <= i; i++ {
		t.slots[i] = t.slots[i+1]
	}
	t.slots[i] = entry{}
	t.count--
}

// From yields every occupied slot and its tier, starting at the given slot.
func (t *Table) From(start Slot) iter.Seq2[Slot, Tier] {
	return func(yield func(Slot, Tier) bool) {
		for n := range len(t.slots) {
			i := int(start) + n
			if i >= len(t.slots) {
				i -= len(t.slots)
			}
			if tag := t.slots[i].tag; tag != 0 && !yield(Slot(i), Tier(tag>>tierShift&3)) {
				return
			}
		}
	}
}

// Sweep removes the states that have expired, and gives back spare room. It
// returns how many it removed and the earlier of soonest and the next expiry.
func (t *Table) Sweep(now, soonest int64) (removed int, next int64) {
	var state driver.State
	free := 0
	for i, e := range t.slots {
		if e.tag == 0 {
			continue
		}
		t.Load(Slot(i), &state)
		t.slots[i] = entry{}
		if expires := state.Expires(); expires > now {
			soonest = min(soonest, expires)
			free = max(free, t.home(e.tag))
			t.slots[free] = e
			free++
			continue
		}
		if removed++; e.tag&locked != 0 {
			t.setLock(&e, 0)
		}
	}
	t.count -= removed
	if t.count == 0 {
		*t = Table{}
	} else if wanted := uint64(t.count + t.count/2 + 4); wanted < t.homes/2 {
		t.resize(wanted)
	}
	return removed, soonest
}

func (t *Table) resize(homes uint64) {
	old := t.slots
	// The tail takes entries that are pushed past the last home. Grow rounds up
	// to what the allocator hands out anyway.
	slots := slices.Grow([]entry(nil), int(homes+min(homes/2, 32)+1))
	slots = slots[:cap(slots)]
	t.homes = uint64(len(slots)) - min(homes/2, 32) - 1
	free := 0
	for i := range old {
		if e := &old[i]; e.tag != 0 {
			free = max(free, t.home(e.tag))
			slots[free] = *e
			if free++; free == len(slots) {
				slots = append(slots, entry{})
			}
		}
	}
	t.slots = slots
}

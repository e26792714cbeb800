// Package table is the hash table behind one shard of the memory store.
//
// It holds no pointers, so the collector skips it, and a look-up usually costs
// one cache miss. Entries are kept sorted by hash (ordered linear probing): a
// miss ends as soon as a hit would, even at high load, and resizing is one
// sequential pass.
package table

import (
	"math/bits"
	"slices"

	"github.com/ratelimit/ratelimit/internal/meter"
)

// An entry's tag has flags in place of the lowest bits of its hash, most of which chose
// the shard:
//
//	 63                     12     11        10    9          0
//	+-------------------------+----------+--------+------------+
//	|   the rest of the hash  | occupied | locked |    mark    |
//	+-------------------------+----------+--------+------------+
const (
	flagBits = 1<<12 - 1
	occupied = 1 << 11
	locked   = 1 << 10
	markBits = 1<<10 - 1
)

// A Mark is ten bits that the table keeps beside each state for its user.
type Mark uint16

// Missing is the slot of a hash that the table lacks.
const Missing = -1

type entry struct {
	tag    uint64 // 0 in an empty slot
	time   int64
	shape  uint64
	counts uint64
}

func (e *entry) isEmpty() bool { return e.tag == 0 }

func (e *entry) isLocked() bool { return e.tag&locked != 0 }

// id is the same for a hash and for the tag of its entry, whatever the flags.
func id(hashOrTag uint64) uint64 { return hashOrTag | flagBits }

// A Table maps hashes to states. A slot's number is valid until the next Insert,
// Delete or DeleteExpired. The zero Table is empty and ready. It is not safe for
// concurrent use.
type Table struct {
	// slots descend by tag, with gaps. An entry lies at or after its home, which is
	// one of the first homes slots. The last slot stays empty, and ends every search.
	slots []entry
	homes uint64
	count int
	// lockouts holds the ends of lockouts by id. They are too rare to widen every entry.
	lockouts map[uint64]int64
}

// Len returns the number of entries.
func (t *Table) Len() int { return t.count }

// home scales a hash to a slot. It keeps the order, with the largest hash first.
func (t *Table) home(hash uint64) int {
	home, _ := bits.Mul64(^id(hash), t.homes)
	return int(home)
}

// seek returns where hash is, or else where it belongs.
func (t *Table) seek(hash uint64) (slot int) {
	slot = t.home(hash)
	for t.slots[slot].tag > id(hash) {
		slot++
	}
	return slot
}

// Load copies out the state of hash and returns its slot. If there is none, it sets
// the zero State and returns Missing.
func (t *Table) Load(hash uint64, state *meter.State) (slot int) {
	if t.count > 0 {
		slot = t.seek(hash)
		e := &t.slots[slot]
		if id(e.tag) == id(hash) && !e.isEmpty() {
			t.unpack(e, state)
			return slot
		}
	}
	*state = meter.State{}
	return Missing
}

// LoadSlot copies out the state in an occupied slot, and returns its mark.
func (t *Table) LoadSlot(slot int, state *meter.State) Mark {
	e := &t.slots[slot]
	t.unpack(e, state)
	return Mark(e.tag & markBits)
}

func (t *Table) unpack(e *entry, state *meter.State) {
	state.Time = e.time
	state.Shape = e.shape
	state.Counts = e.counts
	state.LockedUntil = 0
	if e.isLocked() {
		state.LockedUntil = t.lockouts[id(e.tag)]
	}
}

// Save replaces the state in an occupied slot. It reports whether the state has
// another Shape than the one that was there.
func (t *Table) Save(slot int, state *meter.State, mark Mark) (reshaped bool) {
	e := &t.slots[slot]
	reshaped = e.shape != state.Shape
	e.tag = e.tag&^markBits | uint64(mark)
	e.time = state.Time
	e.shape = state.Shape
	e.counts = state.Counts
	if state.LockedUntil != 0 {
		t.lock(e, state.LockedUntil)
	} else if e.isLocked() {
		t.unlock(e)
	}
	return reshaped
}

// SetMark changes the mark of an occupied slot.
func (t *Table) SetMark(slot int, mark Mark) {
	e := &t.slots[slot]
	e.tag = e.tag&^markBits | uint64(mark)
}

func (t *Table) lock(e *entry, until int64) {
	if t.lockouts == nil {
		t.lockouts = map[uint64]int64{}
	}
	e.tag |= locked
	t.lockouts[id(e.tag)] = until
}

func (t *Table) unlock(e *entry) {
	e.tag &^= locked
	delete(t.lockouts, id(e.tag))
	if len(t.lockouts) == 0 {
		t.lockouts = nil // A map never gives memory back.
	}
}

// Near returns the slot at which a walk through the neighbours of hash starts. The
// table must not be empty.
func (t *Table) Near(hash uint64) (slot int) {
	return t.occupiedFrom(t.home(hash))
}

// Next returns the next occupied slot. After the last comes the first.
func (t *Table) Next(slot int) int {
	return t.occupiedFrom(slot + 1)
}

func (t *Table) occupiedFrom(slot int) int {
	for ; ; slot++ {
		if slot == len(t.slots) {
			slot = 0
		}
		if !t.slots[slot].isEmpty() {
			return slot
		}
	}
}

// Insert adds an empty entry for a hash that the table lacks.
func (t *Table) Insert(hash uint64) (slot int) {
	if t.isCrowded() {
		t.grow()
	}
	slot = t.seek(hash)
	gap := slot
	for !t.slots[gap].isEmpty() {
		gap++
	}
	if gap == len(t.slots)-1 {
		t.slots = append(t.slots, entry{})
	}
	copy(t.slots[slot+1:], t.slots[slot:gap])
	t.slots[slot] = entry{tag: hash&^flagBits | occupied}
	t.count++
	return slot
}

// Delete empties an occupied slot.
func (t *Table) Delete(slot int) {
	if e := &t.slots[slot]; e.isLocked() {
		t.unlock(e)
	}
	// The entries that were pushed past their homes move back by one.
	for !t.slots[slot+1].isEmpty() && t.home(t.slots[slot+1].tag) <= slot {
		t.slots[slot] = t.slots[slot+1]
		slot++
	}
	t.slots[slot] = entry{}
	t.count--
}

// DeleteExpired removes the states that have expired, and gives back spare room. It
// returns how many it removed, and the earlier of soonest and the next expiry.
func (t *Table) DeleteExpired(now, soonest int64) (removed int, nextExpiry int64) {
	var state meter.State
	free := 0
	for slot, e := range t.slots {
		if e.isEmpty() {
			continue
		}
		t.unpack(&e, &state)
		t.slots[slot] = entry{}

		expires := state.Expires()
		if expires > now {
			soonest = min(soonest, expires)
			free = max(free, t.home(e.tag))
			t.slots[free] = e
			free++
			continue
		}
		removed++
		if e.isLocked() {
			t.unlock(&e)
		}
	}
	t.count -= removed
	t.shrink()
	return removed, soonest
}

// isCrowded reports whether seven eighths of the homes are taken.
func (t *Table) isCrowded() bool {
	return uint64(t.count) >= t.homes-t.homes/8
}

// grow doubles a small table. A large one grows by 30%, which keeps it at least two
// thirds full.
func (t *Table) grow() {
	const firstSize, smallSize = 3, 256
	step := max(firstSize, min(t.homes, smallSize), t.homes*3/10)
	t.resize(t.homes + step)
}

// shrink gives back memory if that would more than halve the table.
func (t *Table) shrink() {
	if t.count == 0 {
		*t = Table{}
		return
	}
	wanted := uint64(t.count + t.count/2 + 4)
	if wanted < t.homes/2 {
		t.resize(wanted)
	}
}

func (t *Table) resize(homes uint64) {
	// The tail takes the entries that are pushed past the last home.
	tail := 1 + min(homes/4, 32)
	// The allocator rounds sizes up, so use all that it hands out.
	slots := slices.Grow([]entry(nil), int(homes+tail))
	slots = slots[:cap(slots)]
	t.homes = uint64(len(slots)) - tail

	free := 0
	for i := range t.slots {
		e := &t.slots[i]
		if e.isEmpty() {
			continue
		}
		free = max(free, t.home(e.tag))
		slots[free] = *e
		free++
		if free == len(slots) {
			slots = append(slots, entry{})
		}
	}
	t.slots = slots
}

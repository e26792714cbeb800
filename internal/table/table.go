// Package table is the hash table behind one shard of the memory store.
//
// It holds no pointers, so the collector skips it, and a look-up usually costs
// one cache miss. Entries are kept sorted by hash (ordered linear probing): a
// miss ends as soon as a hit would, even at high load, and resizing is one
// sequential pass.
package table

import (
	"math"
	"math/bits"
	"slices"

	"github.com/ratelimit/ratelimit/driver"
)

// The low byte of a hash chose the shard, so an entry keeps its flags there.
const (
	flagBits = 0xff
	tierBits = 3
	locked   = 4
	occupied = 8
)

// A Tier says how much it would cost to forget an entry.
type Tier uint8

// The tiers, from the first to be evicted to the last.
const (
	DryRun Tier = iota
	HasTokens
	Exhausted
	Refused
)

type entry struct {
	tag    uint64 // hash and flags; 0 in an empty slot
	time   int64
	shape  uint64
	counts uint64
}

// A Table maps hashes to states. A slot's number is valid until the next Insert,
// Delete or Sweep. The zero Table is empty and ready. It is not safe for
// concurrent use.
type Table struct {
	// slots descend by tag, with gaps. An entry lies at or after its home, which
	// is below homes; the last slot stays empty and ends every probe.
	slots []entry
	homes uint64
	count int
	// locks holds the ends of lockouts, which are too rare to widen every entry.
	locks map[uint64]int64
}

// Len returns the number of entries.
func (t *Table) Len() int { return t.count }

func (t *Table) home(hash uint64) int {
	home, _ := bits.Mul64(^(hash | flagBits), t.homes)
	return int(home)
}

// seek returns where hash is, or else where it belongs.
func (t *Table) seek(hash uint64) (slot int) {
	slot = t.home(hash)
	for t.slots[slot].tag > hash|flagBits {
		slot++
	}
	return slot
}

// Load copies out the state of hash and returns its slot, or sets the zero State
// and returns -1.
func (t *Table) Load(hash uint64, s *driver.State) (slot int) {
	if t.count > 0 {
		slot = t.seek(hash)
		if e := &t.slots[slot]; e.tag|(flagBits&^occupied) == hash|flagBits {
			t.load(e, s)
			return slot
		}
	}
	*s = driver.State{}
	return -1
}

func (t *Table) load(e *entry, s *driver.State) {
	s.Time, s.Shape, s.Counts, s.LockedUntil = e.time, e.shape, e.counts, 0
	if e.tag&locked != 0 {
		s.LockedUntil = t.locks[e.tag|flagBits]
	}
}

// Save replaces the state in an occupied slot, and reports whether it is counted in
// another way than what was there.
func (t *Table) Save(slot int, s *driver.State, tier Tier) (reshaped bool) {
	e := &t.slots[slot]
	reshaped = e.shape != s.Shape
	e.tag, e.time, e.shape, e.counts = e.tag&^tierBits|uint64(tier), s.Time, s.Shape, s.Counts
	if s.LockedUntil != 0 || e.tag&locked != 0 {
		t.setLock(e, s.LockedUntil)
	}
	return reshaped
}

// MarkRefused moves the entry in an occupied slot to the last tier.
func (t *Table) MarkRefused(slot int) {
	e := &t.slots[slot]
	e.tag = e.tag&^tierBits | uint64(Refused)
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
func (t *Table) Insert(hash uint64) (slot int) {
	if uint64(t.count) >= t.homes-t.homes/8 {
		// Small steps keep a large table between 66% and 88% full.
		t.resize(t.homes + max(t.homes*3/10, min(t.homes, 256), 3))
	}
	slot = t.seek(hash)
	gap := slot
	for t.slots[gap].tag != 0 {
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

// Delete empties the occupied slot i.
func (t *Table) Delete(i int) {
	if t.slots[i].tag&locked != 0 {
		t.setLock(&t.slots[i], 0)
	}
	for ; t.slots[i+1].tag != 0 && t.home(t.slots[i+1].tag) <= i; i++ {
		t.slots[i] = t.slots[i+1]
	}
	t.slots[i] = entry{}
	t.count--
}

// Evict removes the entry near hash that has the least to lose, and reports whether
// it had anything. The table must not be empty. Hashes are seeded, so neighbours
// are a random sample, and one that is already in the processor's cache.
func (t *Table) Evict(hash uint64, now int64) (lost bool) {
	const (
		usualSample   = 8
		largestSample = 128     // for as long as only limited keys turn up
		tierWeight    = 1 << 56 // outweighs any count
	)
	var state driver.State
	victim, lowest := 0, int64(math.MaxInt64)
	for slot, sampled := t.home(hash), 0; lowest > 0 && sampled < min(t.count, largestSample); slot++ {
		if slot == len(t.slots) {
			slot = 0
		}
		e := &t.slots[slot]
		if e.tag == 0 {
			continue
		}
		t.load(e, &state)
		// A tier fades as the key recovers, or old refusals would crowd out new ones.
		used, limit := state.Usage(now)
		rank := 2 * used
		switch tier := Tier(e.tag & tierBits); {
		case tier == DryRun:
			rank = min(used, 1)
		case tier == HasTokens:
		case used > 0 && used >= limit || state.LockedUntil > now:
			rank += int64(tier) * tierWeight
		case used > limit/2:
			rank += tierWeight
		}
		if rank < lowest {
			victim, lowest = slot, rank
		}
		if sampled++; sampled >= usualSample && lowest < 2*tierWeight {
			break
		}
	}
	t.Delete(victim)
	return lowest > 0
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
		t.load(&e, &state)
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
	tail := 1 + min(homes/4, 32)
	slots := slices.Grow([]entry(nil), int(homes+tail))
	slots = slots[:cap(slots)]
	t.homes = uint64(len(slots)) - tail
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

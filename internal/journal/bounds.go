package journal

import (
	"math"

	"github.com/ratelimit/ratelimit/internal/memory"
)

const (
	// Long keys have a shelf of their own, so that they can crowd out only each other.
	longestShortKey = 256
	keysPerShelf    = 1 << 16
	bytesPerShelf   = 48 << 20

	// These are about what the structs take, with their places in maps and slices.
	entryBytes  = 384
	refundBytes = 48

	// A victim is the smallest of this many entries.
	sampleSize = 16
)

// A shelf holds entries, within bounds on their number and size.
type shelf struct {
	entries map[memory.ID]*entry
	bytes   int
}

func (j *Journal) shelfFor(key string) *shelf {
	if len(key) > longestShortKey {
		return &j.longKeys
	}
	return &j.shortKeys
}

func (s *shelf) add(e *entry) {
	if s.entries == nil {
		s.entries = map[memory.ID]*entry{}
	}
	s.entries[e.id] = e
}

func (s *shelf) remove(e *entry) {
	delete(s.entries, e.id)
	if len(s.entries) == 0 {
		s.entries = nil // A map never gives memory back.
	}
}

func (s *shelf) isOverfull() bool { return len(s.entries) > keysPerShelf || s.bytes > bytesPerShelf }

// A tally is one entry's part in the totals.
type tally struct {
	keys   int64 // 1 if it waits for the store
	tokens int64
	bytes  int
}

// recount brings the totals up to date with an entry, and removes it if it is of no more use.
func (j *Journal) recount(e *entry) {
	shelf := j.shelfFor(e.key)
	if shelf.entries[e.id] != e {
		return
	}

	tally := e.tally(j.mirror.Now())
	j.keys.Add(tally.keys - e.counted.keys)
	j.tokens.Add(tally.tokens - e.counted.tokens)
	shelf.bytes += tally.bytes - e.counted.bytes
	e.counted = tally
	if tally.bytes == 0 {
		shelf.remove(e)
		j.entries.Add(-1)
	}
}

// tally is zero for an entry that is of no more use.
func (e *entry) tally(now int64) (t tally) {
	if e.void {
		return t
	}
	t.tokens = e.prune(now) + e.underWay.tokens
	if e.hasUnsent(now) || e.writing || !e.underWay.isEmpty() {
		t.keys = 1
	}
	if t.keys > 0 || e.doubt != nil {
		t.bytes = entryBytes + len(e.key) + len(e.refunds)*refundBytes
	}
	return t
}

// keepWithinBounds drops small entries while the shelf of one that has grown is overfull.
//
// That entry ranks by all that its key has in use. A busy key comes one token at a time,
// and would otherwise never get past a shelf of keys that have two each.
func (j *Journal) keepWithinBounds(grown *entry, used int64) {
	shelf := j.shelfFor(grown.key)
	if grown.counted.bytes > bytesPerShelf {
		j.drop(grown, "a key is too long to keep")
	}
	for shelf.isOverfull() {
		now := j.mirror.Now()
		victim, least := shelf.smallestOfSample(grown, now)
		if !grown.void && least > max(grown.rank(now), used) {
			victim = grown
		}
		j.drop(victim, "too many keys are waiting")
	}
}

// smallestOfSample returns the lowest in rank of a few entries other than the one given,
// or else that one.
func (s *shelf) smallestOfSample(spared *entry, now int64) (smallest *entry, least int64) {
	smallest, least = spared, math.MaxInt64
	sampled := 0
	for _, e := range s.entries { // A map starts at a random place each time.
		if e != spared && e.rank(now) <= least {
			smallest, least = e, e.rank(now)
		}
		sampled++
		if sampled == sampleSize {
			break
		}
	}
	return smallest, least
}

// rank orders entries by what dropping them would lose.
func (e *entry) rank(now int64) int64 {
	if e.lockout.isOwed(now) || e.block.isOwed(now) {
		return math.MaxInt64
	}
	return e.counted.tokens
}

// drop gives up an entry.
func (j *Journal) drop(e *entry, why string) {
	if e.void {
		return
	}
	j.dropped.Add(uint64(e.prune(j.mirror.Now())))
	e.void = true
	j.recount(e)
	j.store.Dropped(why)
}

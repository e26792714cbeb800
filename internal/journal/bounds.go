package journal

import (
	"math"

	"github.com/ratelimit/ratelimit/internal/memory"
)

const (
	// Long keys have a shelf of their own, so that they can crowd out only each other.
	longestShortKey = 256
	keysPerShelf    = 1 << 16
	bytesPerShelf   = 32 << 20

	// These are about what the structs take, with their places in maps and slices.
	entryBytes  = 160
	parcelBytes = 128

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

// recount brings the totals up to date with an entry, and removes it if nothing is owed.
func (j *Journal) recount(e *entry) {
	shelf := j.shelfFor(e.key)
	if shelf.entries[e.id] != e {
		return
	}

	tokens := e.prune(j.mirror.Now())
	parcels := len(e.charges) + len(e.refunds)
	bytes := entryBytes + len(e.key) + parcels*parcelBytes
	if parcels == 0 && !e.writing {
		bytes = 0
		shelf.remove(e)
		j.keys.Add(-1)
	}
	j.tokens.Add(tokens - e.countedTokens)
	shelf.bytes += bytes - e.countedBytes
	e.countedTokens = tokens
	e.countedBytes = bytes
}

// keepWithinBounds drops small entries while the shelf of one that has grown is overfull.
//
// That entry ranks by all that its key has in use. A busy key comes one token at a time,
// and would otherwise never get past a shelf of keys that have two each.
func (j *Journal) keepWithinBounds(grown *entry, used int64) {
	shelf := j.shelfFor(grown.key)
	if grown.countedBytes > bytesPerShelf {
		j.drop(grown, "a key is too long to keep")
	}
	for shelf.isOverfull() && shelf.entries[grown.id] == grown {
		victim, least := grown, max(j.rank(grown), used)
		sampled := 0
		for _, e := range shelf.entries { // A map starts at a random place each time.
			if e != grown && e.isDroppable() && j.rank(e) <= least {
				victim, least = e, j.rank(e)
			}
			sampled++
			if sampled == sampleSize {
				break
			}
		}
		j.drop(victim, "too many keys are waiting")
		if victim == grown {
			return
		}
	}
}

// isDroppable reports whether dropping the entry would remove it.
func (e *entry) isDroppable() bool { return !e.writing && !e.hasParcel(UnderWay) }

// rank orders entries by what dropping them would lose.
func (j *Journal) rank(e *entry) int64 {
	if e.lockUntil != 0 && e.lockUntil > j.mirror.Now() {
		return math.MaxInt64
	}
	return e.countedTokens
}

// drop gives up what is unsent of an entry.
func (j *Journal) drop(e *entry, why string) {
	now := j.mirror.Now()
	for _, p := range e.parcels() {
		if p.fate == Unsent {
			p.fate = Abandoned
			j.dropped.Add(uint64(p.stillCounting(now)))
		}
	}
	j.recount(e)
	j.store.Dropped(why)
}

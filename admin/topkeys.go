package admin

import (
	"cmp"
	"hash/maphash"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit"
)

const (
	trackedKeys = 128 // in each span
	shownKeys   = 20

	// longestKeptKey bounds the memory of a list. A longer key is listed, but can't be looked up.
	longestKeptKey = 4096
)

// A refusedKey is one row of the page's table of the most refused keys.
type refusedKey struct {
	Label   string `json:"key"`
	Exact   bool   `json:"exact"` // Label is the key itself
	Policy  string `json:"policy"`
	Result  string `json:"result"`
	AtLeast int64  `json:"at_least"` // a lower bound on the number of refusals
	// ID stands for the key in a form. It is empty if the key was too long to keep.
	ID string `json:"row,omitempty"`

	check ratelimit.Check
}

// A rowID identifies a refusedKey. It is a seeded hash, because the key may be a secret.
type rowID uint64

var rowSeed = maphash.MakeSeed()

func rowIDOf(e *ratelimit.Event) rowID {
	type identity struct {
		policy string
		key    string
		result ratelimit.Result
	}
	return rowID(maphash.Comparable(rowSeed, identity{policy: e.Policy, key: e.Key, result: e.Result}))
}

// topKeys finds the most refused keys of the current span of time and the one before,
// in fixed memory. It is safe for concurrent use.
//
// It uses the Misra-Gries method: when a span's table is full, the refusal of a key
// that is not in it takes one off every count, and the rows that reach zero make room.
// So no count is too high, and a key that has over 1/trackedKeys of a span's refusals
// is never missed.
type topKeys struct {
	spanLength time.Duration

	mu          sync.Mutex
	current     span
	previous    span
	currentSpan int // how many whole spans of uptime came before the current one
}

// A span holds the refusals of one span of time.
type span struct {
	rows     map[rowID]*refusedKey // at most trackedKeys
	refusals int64                 // of all keys, with a row or without
}

// add counts a refusal. It calls describe only if the key needs a new row.
func (t *topKeys) add(e *ratelimit.Event, check ratelimit.Check, uptime time.Duration, describe func(key string) (label string, exact bool)) {
	id := rowIDOf(e)
	counted := t.count(id, e.Override, uptime, nil)
	if counted {
		return
	}

	// Describing a key runs the user's code, so it happens while the lock is not held.
	row := &refusedKey{Policy: e.Policy, Result: e.Result.String(), AtLeast: 1}
	row.Label, row.Exact = describe(e.Key)
	if len(e.Key) <= longestKeptKey {
		row.ID = strconv.FormatUint(uint64(id), 36)
		row.check = detached(check)
	}
	t.count(id, e.Override, uptime, row)
}

// follow keeps the row's override that of the latest refusal.
func (row *refusedKey) follow(override *ratelimit.Policy) {
	switch kept := row.check.Override; {
	case override == nil:
		row.check.Override = nil
	case kept == nil || *kept != *override:
		row.check.Override = new(*override)
	}
}

// detached returns a copy of a check that holds on to nothing of its caller's.
func detached(check ratelimit.Check) ratelimit.Check {
	check.Key = strings.Clone(check.Key)
	if check.Override != nil {
		check.Override = new(*check.Override)
	}
	return check
}

// count counts a refusal, and inserts newRow if id has no row and there is room. If it
// needs newRow and that is nil, it counts nothing and reports false.
func (t *topKeys) count(id rowID, override *ratelimit.Policy, uptime time.Duration, newRow *refusedKey) (counted bool) {
	t.mu.Lock()
	defer t.mu.Unlock()

	t.advance(uptime)
	row := t.current.rows[id]
	switch {
	case row != nil:
		row.AtLeast++
		row.follow(override)
	case len(t.current.rows) == trackedKeys:
		t.current.decrementAll()
	case newRow != nil:
		t.current.insert(id, newRow)
	default:
		return false
	}
	t.current.refusals++
	return true
}

// advance starts a new span if the current one is over. The caller holds t.mu.
func (t *topKeys) advance(uptime time.Duration) {
	number := int(uptime / t.spanLength)
	if number <= t.currentSpan {
		return
	}

	if number == t.currentSpan+1 {
		t.previous = t.current
	} else {
		t.previous = span{} // A whole span has passed with no refusals.
	}
	t.current = span{}
	t.currentSpan = number
}

// list returns the rows, the most refused first, and the number of
// refusals of all keys over the same time.
func (t *topKeys) list(uptime time.Duration) (rows []refusedKey, refusals int64) {
	merged, refusals := t.mergeSpans(uptime)

	rows = slices.Collect(maps.Values(merged))
	slices.SortFunc(rows, func(a, b refusedKey) int {
		return cmp.Or(
			cmp.Compare(b.AtLeast, a.AtLeast),
			cmp.Compare(a.Label, b.Label),
			cmp.Compare(a.Policy, b.Policy),
		)
	})
	return rows, refusals
}

func (t *topKeys) isEmpty(uptime time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.advance(uptime)
	return t.current.refusals == 0 && t.previous.refusals == 0
}

func (t *topKeys) checkOf(id string) (_ ratelimit.Check, found bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range []span{t.current, t.previous} {
		for _, row := range s.rows {
			if row.ID == id {
				return row.check, true
			}
		}
	}
	return ratelimit.Check{}, false
}

// mergeSpans returns a copy of the rows of both spans, with their counts added together.
func (t *topKeys) mergeSpans(uptime time.Duration) (merged map[rowID]refusedKey, refusals int64) {
	t.mu.Lock()
	defer t.mu.Unlock()

	t.advance(uptime)
	merged = map[rowID]refusedKey{}
	for _, s := range []span{t.previous, t.current} {
		for id, row := range s.rows {
			sum := *row
			sum.AtLeast += merged[id].AtLeast
			merged[id] = sum
		}
		refusals += s.refusals
	}
	return merged, refusals
}

func (s *span) insert(id rowID, row *refusedKey) {
	if s.rows == nil {
		s.rows = map[rowID]*refusedKey{}
	}
	s.rows[id] = row
}

// decrementAll takes one off every count, and removes the rows that reach zero.
func (s *span) decrementAll() {
	for id, row := range s.rows {
		row.AtLeast--
		if row.AtLeast == 0 {
			delete(s.rows, id)
		}
	}
}

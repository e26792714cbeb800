package admin

import (
	"cmp"
	"hash/maphash"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/clientip"
)

const (
	trackedKeys = 512
	shownKeys   = 20
	topKeysSpan = 10 * time.Minute
	maxText     = 200 // bytes of a client's text that are kept or shown
)

type refusedKey struct {
	Label   string `json:"key"`
	Exact   bool   `json:"exact"` // Label is the key itself, so it can be looked up
	Policy  string `json:"policy"`
	Result  string `json:"result"`
	AtLeast int64  `json:"at_least"`
}

// topKeys finds the most refused keys of the last one or two spans in fixed memory,
// by the Misra-Gries method: a key that has over 1/512 of a span's refusals is never
// missed, and no count is too high.
type topKeys struct {
	mu                sync.Mutex
	span              time.Duration // the number of the current one
	current, previous map[uint64]*refusedKey
	totals            [2]int64 // of the two spans
}

var seed = maphash.MakeSeed()

func (t *topKeys) moveTo(now time.Duration) {
	if span := now / topKeysSpan; span > t.span || t.current == nil {
		if t.previous, t.totals = t.current, [2]int64{0, t.totals[0]}; span > t.span+1 {
			t.previous, t.totals[1] = nil, 0
		}
		t.span, t.current = span, map[uint64]*refusedKey{}
	}
}

func (t *topKeys) add(e *ratelimit.Event, now time.Duration, describe func(key string) (label string, exact bool)) {
	id := maphash.Comparable(seed, [3]string{e.Policy, e.Key, e.Result.String()})
	if !t.count(id, now, nil) {
		label, exact := describe(e.Key) // the user's code, so not under the lock
		t.count(id, now, &refusedKey{label, exact, e.Policy, e.Result.String(), 1})
	}
}

// count reports false if the key needs an entry and none was given.
func (t *topKeys) count(id uint64, now time.Duration, entry *refusedKey) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch t.moveTo(now); {
	case t.current[id] != nil:
		t.current[id].AtLeast++
	case len(t.current) == trackedKeys:
		maps.DeleteFunc(t.current, func(_ uint64, other *refusedKey) bool {
			other.AtLeast--
			return other.AtLeast == 0
		})
	case entry == nil:
		return false
	default:
		t.current[id] = entry
	}
	t.totals[0]++
	return true
}

func (t *topKeys) list(now time.Duration) (_ []refusedKey, total int64) {
	sums := map[uint64]refusedKey{}
	t.mu.Lock()
	t.moveTo(now)
	for _, span := range []map[uint64]*refusedKey{t.previous, t.current} {
		for id, entry := range span {
			sum := *entry
			sum.AtLeast += sums[id].AtLeast
			sums[id] = sum
		}
	}
	total = t.totals[0] + t.totals[1]
	t.mu.Unlock()
	keys := slices.AppendSeq([]refusedKey{}, maps.Values(sums))
	slices.SortFunc(keys, func(a, b refusedKey) int {
		return cmp.Or(cmp.Compare(b.AtLeast, a.AtLeast), cmp.Compare(a.Label, b.Label), cmp.Compare(a.Policy, b.Policy))
	})
	return keys[:min(len(keys), shownKeys)], total
}

func (h *handler) describeKey(key string) (label string, exact bool) {
	switch label = h.label(key); {
	case label != "":
	case strings.HasPrefix(key, "user:") || isAddress(strings.TrimPrefix(key, "ip:")):
		label = key
	default:
		return "fingerprint " + ratelimit.Event{Key: key}.Fingerprint(), false
	}
	label = printable(label)
	return label, label == key
}

func isAddress(key string) bool {
	if len(key) > 64 || strings.Contains(key, "%") { // a zone is any text
		return false
	}
	_, notAddr := netip.ParseAddr(key)
	_, notPrefix := netip.ParsePrefix(key)
	return notAddr == nil || notPrefix == nil || key == clientip.NoAddressKey
}

// printable returns a short copy of a client's text, quoted if it would not show as it is.
func printable(text string) string {
	text = text[:min(len(text), 2*maxText)]
	if !utf8.ValidString(text) || text != strings.TrimSpace(text) || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		text = strconv.Quote(text)
	}
	if len(text) > maxText {
		return strings.ToValidUTF8(text[:maxText], "") + "…"
	}
	return strings.Clone(text)
}

package admin

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit"
)

// shownPolicies bounds the page, however many plans there are.
const shownPolicies = 100

// A policy's recent history covers ten minutes, in steps of ten seconds.
const (
	steps      = 60
	stepLength = 10 * time.Second
)

// counts are how many checks had each result.
type counts struct {
	Allowed     int64 `json:"allowed"`
	Refused     int64 `json:"refused"`
	WouldRefuse int64 `json:"would_refuse"`
}

func (c *counts) add(result ratelimit.Result) {
	switch result {
	case ratelimit.Allowed:
		c.Allowed++
	case ratelimit.Refused:
		c.Refused++
	case ratelimit.WouldRefuse:
		c.WouldRefuse++
	}
}

func (c *counts) sum() int64 {
	return c.Allowed + c.Refused + c.WouldRefuse
}

// waits are the checks that a policy kept waiting.
type waits struct {
	Waited        int64   `json:"waited"`
	SecondsWaited float64 `json:"seconds_waited"`
}

// MeanWait needs some check to have waited.
func (w waits) MeanWait() time.Duration {
	mean := time.Duration(w.SecondsWaited / float64(w.Waited) * float64(time.Second))
	return mean.Round(time.Millisecond)
}

// A history is what one policy has decided, in all and lately. The zero value is an
// empty history, and it is safe for concurrent use.
type history struct {
	mu          sync.Mutex
	total       counts
	waits       waits
	overridden  bool          // some key has had a limit of its own
	recent      [steps]counts // oldest first, so the last is the current step
	currentStep int           // how many whole steps of uptime came before the current one
}

func (h *history) add(e *ratelimit.Event, uptime time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()

	h.advance(uptime)
	h.total.add(e.Result)
	h.recent[steps-1].add(e.Result)
	h.overridden = h.overridden || e.Override != nil
	if e.Waited > 0 {
		h.waits.Waited++
		h.waits.SecondsWaited += e.Waited.Seconds()
	}
}

func (h *history) readWaits() waits {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.waits
}

func (h *history) read(uptime time.Duration) (total counts, recent [steps]counts) {
	h.mu.Lock()
	defer h.mu.Unlock()

	h.advance(uptime)
	return h.total, h.recent
}

// advance drops one old step from h.recent, and appends an empty one, for each step
// that has passed. The caller holds h.mu.
func (h *history) advance(uptime time.Duration) {
	step := int(uptime / stepLength)
	if step <= h.currentStep {
		return
	}

	dropped := min(step-h.currentStep, steps)
	kept := copy(h.recent[:], h.recent[dropped:])
	clear(h.recent[kept:])
	h.currentStep = step
}

// policyStats are one row of the page's table of policies.
type policyStats struct {
	Name   string `json:"name"`
	Text   string `json:"policy"`
	counts        // the totals
	waits
	Recent [steps]counts `json:"every_10s"`
}

// policyStats returns rows for the limiter's limits, sorted by name. If there are too many, it
// leaves out those that have refused, and then decided, the least.
func (h *handler) policyStats(uptime time.Duration) (rows []policyStats, omitted int) {
	type activity struct {
		name  string
		total counts
	}
	limits := h.history.Prune()
	var all []activity
	for _, name := range limits.Names() {
		a := activity{name: name}
		if past := h.history.Find(name); past != nil {
			a.total, _ = past.read(uptime)
		}
		all = append(all, a)
	}
	slices.SortFunc(all, func(a, b activity) int {
		return cmp.Or(
			cmp.Compare(b.total.Refused+b.total.WouldRefuse, a.total.Refused+a.total.WouldRefuse),
			cmp.Compare(b.total.Allowed, a.total.Allowed),
			cmp.Compare(a.name, b.name),
		)
	})

	for _, a := range all[:min(len(all), shownPolicies)] {
		past := h.history.Get(a.name)
		row := policyStats{Name: a.name, Text: limits.Describe(a.name), waits: past.readWaits()}
		row.counts, row.Recent = past.read(uptime)
		rows = append(rows, row)
	}
	slices.SortFunc(rows, func(a, b policyStats) int { return cmp.Compare(a.Name, b.Name) })
	return rows, len(all) - len(rows)
}

// hasSeenOverride reports whether any key has had a limit of its own under a policy, in this process.
func (h *handler) hasSeenOverride(policy string) bool {
	past := h.history.Find(policy)
	if past == nil {
		return false
	}
	past.mu.Lock()
	defer past.mu.Unlock()
	return past.overridden
}

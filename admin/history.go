package admin

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit"
)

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

// A history is what one policy has decided, in all and lately. The zero value is an
// empty history, and it is safe for concurrent use.
type history struct {
	mu          sync.Mutex
	total       counts
	recent      [steps]counts // oldest first, so the last is the current step
	currentStep int           // how many whole steps of uptime came before the current one
}

func (h *history) add(result ratelimit.Result, uptime time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()

	h.advance(uptime)
	h.total.add(result)
	h.recent[steps-1].add(result)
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
	Name   string        `json:"name"`
	Text   string        `json:"policy"`
	counts               // the totals
	Recent [steps]counts `json:"every_10s"`
}

// policyStats returns a row for each policy in force, sorted by name.
func (h *handler) policyStats(uptime time.Duration) []policyStats {
	policies := h.history.Prune()

	var rows []policyStats
	for _, name := range slices.Sorted(maps.Keys(policies)) {
		total, recent := h.history.Get(name).read(uptime)
		rows = append(rows, policyStats{
			Name:   name,
			Text:   policies[name].String(),
			counts: total,
			Recent: recent,
		})
	}
	return rows
}

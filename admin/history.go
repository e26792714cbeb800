package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit"
)

// The plots show ten minutes.
const steps, step = 60, 10 * time.Second

func (h *handler) observe(_ context.Context, e ratelimit.Event) {
	now := time.Since(h.started)
	if h.history.Get(e.Policy).add(e.Result, now); e.Result != ratelimit.Allowed {
		h.refused.add(&e, now, h.describeKey)
	}
}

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

type series struct {
	mu     sync.Mutex
	total  counts
	recent [steps]counts // the last is the step numbered newest
	newest int
}

func (s *series) moveTo(now time.Duration) {
	if passed := int(now/step) - s.newest; passed > 0 {
		kept := copy(s.recent[:], s.recent[min(passed, steps):])
		clear(s.recent[kept:])
		s.newest += passed
	}
}

func (s *series) add(result ratelimit.Result, now time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.moveTo(now)
	s.total.add(result)
	s.recent[steps-1].add(result)
}

type policyStats struct {
	Name string `json:"name"`
	Text string `json:"policy"`
	counts
	Recent [steps]counts `json:"every_10s"`
}

func (h *handler) policyStats(now time.Duration) (stats []policyStats) {
	policies := h.history.Prune()
	for _, name := range slices.Sorted(maps.Keys(policies)) {
		s := h.history.Get(name)
		s.mu.Lock()
		s.moveTo(now)
		stats = append(stats, policyStats{name, policies[name].String(), s.total, s.recent})
		s.mu.Unlock()
	}
	return stats
}

// plot returns SVG paths of stacked bars, in a box of 60 by 20: allowed, refused and
// would be refused.
func plot(recent [steps]counts) (paths [3]string) {
	var highest int64
	for _, c := range recent {
		highest = max(highest, c.Allowed+c.Refused+c.WouldRefuse)
	}
	var bars [3]strings.Builder
	for x, c := range recent {
		y := 20.0
		for i, n := range [...]int64{c.Allowed, c.Refused, c.WouldRefuse} {
			if n > 0 {
				height := 1 + 17*float64(n)/float64(highest) // a single refusal still shows
				fmt.Fprintf(&bars[i], "M%d.5 %.1fv-%.1f", x, y, height)
				y -= height
			}
		}
	}
	return [3]string{bars[0].String(), bars[1].String(), bars[2].String()}
}

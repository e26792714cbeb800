package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit"
)

// A change is a reset or a block of some of a key's limits. It is made at most once, however
// often it is confirmed.
type change struct {
	blockFor time.Duration // 0 for a reset
	limits   []limit
	before   []usage // of the limits that the look-up showed

	mu     sync.Mutex
	madeAt time.Time
	err    error
}

// propose returns the change that a form asks for, and doesn't make it.
func (h *handler) propose(ctx context.Context, s *subject, f form) (*change, error) {
	c := new(change)
	if f.Action == actionBlock {
		var err error
		c.blockFor, err = time.ParseDuration(f.For)
		if err != nil || c.blockFor <= 0 {
			return nil, fmt.Errorf(`"for" is %.64q; give a time such as "10m" or "24h"`, f.For)
		}
	}

	found, err := h.lookUp(ctx, s)
	if found == nil { // Otherwise the store has failed, which a reset may cure.
		return nil, err
	}
	if found.Omitted > 0 && f.Policy == "" && f.Limit == "" {
		return nil, fmt.Errorf("there are over %d limits; name a policy", maxLimits)
	}

	isMeant := s.meaningOf(f, found.everyReading)
	isUnwanted := func(row usage) bool { return !isMeant(row) }
	c.before = slices.DeleteFunc(found.Usage, isUnwanted)
	rows := c.before
	if f.Action == actionBlock {
		// A key that has spent nothing doesn't show under which name its checks are counted.
		rows = slices.DeleteFunc(found.everyReading, isUnwanted)
	}
	for _, row := range rows {
		c.limits = append(c.limits, row.limit)
	}
	if len(c.limits) == 0 {
		return nil, errors.New("the key has no such limit of its own; name a policy")
	}
	return c, nil
}

// meaningOf returns a test of whether a form asks to change a row. A tenant's limit is other
// customers' too, so it changes only if the form can mean nothing else.
func (s *subject) meaningOf(f form, rows []usage) func(usage) bool {
	if f.Limit != "" {
		return func(row usage) bool { return row.ID() == f.Limit }
	}

	policy := strings.ToLower(f.Policy)
	isNamed := func(row usage) bool { return policy == "" || policy == s.policy || policy == row.limit.name }
	isOwn := func(row usage) bool { return isNamed(row) && row.limit.check.Key == s.key }
	if policy == "" || slices.ContainsFunc(rows, isOwn) {
		return isOwn
	}
	return isNamed
}

// carryOut makes a view's change, unless it has none or that has been made.
func (h *handler) carryOut(ctx context.Context, v *view) {
	c := v.change
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.madeAt.IsZero() {
		return
	}
	c.madeAt = time.Now()

	// A second click makes the browser hang up on the first.
	ctx = context.WithoutCancel(ctx)
	inOutage := "reset in this process's memory only"
	if c.blockFor > 0 {
		inOutage = "blocked in this process only, until the store is back"
		c.err = h.limiter.Block(ctx, c.blockFor, checksOf(c.limits)...)
	} else {
		c.err = h.limiter.Reset(ctx, checksOf(c.limits)...)
	}
	if errors.Is(c.err, ratelimit.ErrUnavailable) {
		c.err = fmt.Errorf("%s: %w", inOutage, c.err)
	}
}

// A shownChange is a change as the page shows it.
type shownChange struct {
	Action   string    `json:"action"`
	BlockFor seconds   `json:"for_seconds,omitempty"`
	MadeAt   time.Time `json:"made_at,omitzero"`
	Failed   bool      `json:"failed,omitempty"`
	Before   []usage   `json:"before"`
}

func (c *change) shown() (*shownChange, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	shown := &shownChange{Action: actionReset, MadeAt: c.madeAt.UTC().Truncate(time.Second), Failed: c.err != nil, Before: c.before}
	if c.blockFor > 0 {
		shown.Action = actionBlock
		shown.BlockFor = roundUpToSeconds(c.blockFor)
	}
	return shown, c.err
}

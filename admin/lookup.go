package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit"
)

// Each policy of a look-up may be a round trip.
const maxLookupPolicies = 200

type lookup struct {
	Key string `json:"key"`
	// Usage lists the policies under which the key has spent something; after a
	// reset, what it had spent.
	Usage []usage `json:"usage"`
	Reset bool    `json:"reset"`
	Note  string  `json:"note"`
}

type usage struct {
	Policy     string  `json:"policy"`
	Allowed    bool    `json:"allowed"`
	Limit      int     `json:"limit"`
	Remaining  int     `json:"remaining"`
	RetryAfter seconds `json:"retry_after_seconds"`
	ResetAfter seconds `json:"reset_after_seconds"`
}

type seconds int64

func secondsIn(d time.Duration) seconds { return seconds(math.Ceil(d.Seconds())) }

func (s seconds) String() string { return (time.Duration(s) * time.Second).String() }

// lookUp reads a key under one policy, or under all if that is "".
func (h *handler) lookUp(ctx context.Context, key, policy string, reset bool) (*lookup, error) {
	names := []string{policy}
	if policy == "" {
		names = slices.Sorted(maps.Keys(h.limiter.Policies()))
	}
	switch {
	case key == "":
		return nil, errors.New(`enter a key, such as "203.0.113.7" or "user:42"`)
	case len(names) > maxLookupPolicies:
		return nil, fmt.Errorf("there are over %d policies; choose one", maxLookupPolicies)
	}
	found := &lookup{Usage: []usage{}, Reset: reset, Note: "has spent this. Plans of one policy show the same usage, each by its own limit"}
	found.Key, _ = h.describeKey(key)
	var checks []ratelimit.Check
	for _, name := range names {
		checks = append(checks, ratelimit.Check{Policy: name, Key: key})
		d, err := h.limiter.Peek(ctx, checks[len(checks)-1])
		if err != nil && !reset { // a reset is also the cure for a state that can't be read
			return nil, err
		}
		if d.ResetAfter > 0 {
			found.Usage = append(found.Usage, usage{d.Policy, d.Allowed, d.Limit, d.Remaining, secondsIn(d.RetryAfter), secondsIn(d.ResetAfter)})
		}
	}
	if reset {
		if err := h.limiter.Reset(ctx, checks...); errors.Is(err, ratelimit.ErrUnavailable) {
			return nil, fmt.Errorf("reset in this process's memory only: %w", err)
		} else if err != nil {
			return nil, err
		}
		found.Note = "has been reset. This is how it stood before"
	}
	if len(found.Usage) == 0 {
		found.Note = `has nothing spent. If you expected something, check the key's form, such as "user:42" or "header:…". Dry runs aren't shown`
	}
	return found, nil
}

package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/clientip"
)

// maxLookupPolicies bounds a look-up, since each policy may cost a round trip to the store.
const maxLookupPolicies = 200

// The notes of a lookup. The page puts the key before one, and a full stop after it.
const (
	noteSpent   = "has spent this. Plans of one policy show the same usage, each by its own limit"
	noteReset   = "has been reset. This is how it stood before"
	noteNothing = `has nothing spent. If you expected something, check the key's form, ` +
		`such as "user:42" or "header:…". Dry runs aren't shown`
)

// A lookup is the result of looking up or resetting one key.
type lookup struct {
	Key string `json:"key"` // as describeKey shows it
	// Usage lists the policies under which the key has spent something. After a
	// reset, it is what the key had spent before.
	Usage []usage `json:"usage"`
	Reset bool    `json:"reset"`
	Note  string  `json:"note"`
}

// A usage is where a key stands under one policy.
type usage struct {
	Policy     string  `json:"policy"`
	Allowed    bool    `json:"allowed"`
	Limit      int     `json:"limit"`
	Remaining  int     `json:"remaining"`
	RetryAfter seconds `json:"retry_after_seconds"`
	ResetAfter seconds `json:"reset_after_seconds"`
}

func newUsage(d ratelimit.Decision) usage {
	return usage{
		Policy:     d.Policy,
		Allowed:    d.Allowed,
		Limit:      d.Limit,
		Remaining:  d.Remaining,
		RetryAfter: roundUpToSeconds(d.RetryAfter),
		ResetAfter: roundUpToSeconds(d.ResetAfter),
	}
}

// seconds is a duration that is a number in JSON, and text such as "1m30s" in HTML.
type seconds int64

func roundUpToSeconds(d time.Duration) seconds {
	return seconds(math.Ceil(d.Seconds()))
}

func (s seconds) String() string {
	return (time.Duration(s) * time.Second).String()
}

// lookUpForm looks up or resets the key that a form names. It tries each key that the
// viewer may have meant, and stops at the first that has spent something.
func (h *handler) lookUpForm(ctx context.Context, resolver *clientip.Resolver, f form) (*lookup, error) {
	var found *lookup
	for _, key := range candidateKeys(resolver, f.Key) {
		var err error
		found, err = h.lookUp(ctx, key, f.Policy, f.Action == actionReset)
		if err != nil {
			return nil, err
		}
		if len(found.Usage) > 0 {
			break
		}
	}
	return found, nil
}

// candidateKeys returns the keys that text may stand for, the most literal first.
func candidateKeys(resolver *clientip.Resolver, text string) []string {
	// A key may have been pasted with spaces around it.
	trimmed := strings.TrimSpace(text)
	keys := []string{text, trimmed}

	// Logs have a client's exact address, but its key may be a whole network.
	if addr, _ := clientip.Parse(trimmed); addr.IsValid() {
		client := clientip.Client{Addr: addr, Resolver: resolver}
		keys = append(keys, client.Key())
	}
	return slices.Compact(keys)
}

// lookUp reads what a key has spent, and then resets the key if asked to.
func (h *handler) lookUp(ctx context.Context, key, policy string, reset bool) (*lookup, error) {
	checks, err := h.checksFor(key, policy)
	if err != nil {
		return nil, err
	}
	label, _ := h.describeKey(key)

	spent := []usage{} // In JSON, nil would be null instead of an empty list.
	for _, check := range checks {
		d, err := h.limiter.Peek(ctx, check)
		// A reset carries on, because it is also the cure for a state that can't be read.
		if err != nil && !reset {
			return nil, err
		}
		if d.ResetAfter > 0 {
			spent = append(spent, newUsage(d))
		}
	}

	note := noteSpent
	if reset {
		err := h.limiter.Reset(ctx, checks...)
		if errors.Is(err, ratelimit.ErrUnavailable) {
			return nil, fmt.Errorf("reset in this process's memory only: %w", err)
		}
		if err != nil {
			return nil, err
		}
		note = noteReset
	}
	if len(spent) == 0 {
		note = noteNothing
	}
	return &lookup{Key: label, Usage: spent, Reset: reset, Note: note}, nil
}

// checksFor returns a check of key under the named policy, or one under each policy if the name is "".
func (h *handler) checksFor(key, policy string) ([]ratelimit.Check, error) {
	if key == "" {
		return nil, errors.New(`enter a key, such as "203.0.113.7" or "user:42"`)
	}
	if policy != "" {
		return []ratelimit.Check{{Policy: policy, Key: key}}, nil
	}

	policies := h.limiter.Policies()
	if len(policies) > maxLookupPolicies {
		return nil, fmt.Errorf("there are over %d policies; choose one", maxLookupPolicies)
	}
	var checks []ratelimit.Check
	for _, name := range slices.Sorted(maps.Keys(policies)) {
		checks = append(checks, ratelimit.Check{Policy: name, Key: key})
	}
	return checks, nil
}

package ratelimit

import (
	"context"
	"errors"
	"time"
)

// A Limiter decides whether a request may go ahead. It must be safe for
// concurrent use.
type Limiter interface {
	// Allow charges every check or none. A refusal is a Decision, not an error,
	// and a Decision returned with an error is never Allowed.
	Allow(ctx context.Context, checks ...Check) (Decision, error)
}

// A Check asks to spend tokens from one key's limit.
type Check struct {
	Policy string // "" means "default"
	Plan   string // selects the policy "name.plan" if there is one, else "name"
	Key    string // any bytes; stores keep only a hash
	Cost   int    // 0 means the policy's Cost, and 1 if that is 0 too

	// Override is this key's own limit, in place of the named policy's and any plan's. Usage,
	// metrics and headers keep the policy's name. That policy's Cost, Lockout, DryRun, Leased and
	// OnStoreError apply unless the override sets its own. An override whose count is 0 denies.
	Override *Policy
}

// A Decision is the answer to some checks. Its numbers describe one of them: the
// refused check with the longest wait, or else the one with the fewest requests
// left. When no limit applied, Limit is 0.
type Decision struct {
	Allowed   bool
	Oversized bool // refused for good: the cost is above the limit, or the policy denies

	Index int // which of the checks the numbers describe

	Policy     string        // the limit that the numbers describe, as "name" or "name.plan"
	Limit      int           // in tokens
	Remaining  int           // in tokens
	RetryAfter time.Duration // if refused, the same checks pass after this long
	ResetAfter time.Duration // until nothing is spent

	// These two feed [HeadersIETF]. A Limiter of your own may leave them 0.
	Window time.Duration // the time in which Limit tokens are granted
	Pace   time.Duration // the time over which to spread Remaining
}

// The errors of a [PolicyLimiter]. Match them with [errors.Is].
var (
	// ErrUnknownPolicy means that a check names no policy of the limiter.
	ErrUnknownPolicy = errors.New("ratelimit: unknown policy")
	// ErrInvalidPolicy means that a check's Override is invalid.
	ErrInvalidPolicy = errors.New("ratelimit: invalid policy")
	// ErrInvalidCost means a negative cost, or over 256 checks in one call.
	ErrInvalidCost = errors.New("ratelimit: invalid cost")
	// ErrCostExceedsLimit means that no amount of waiting would let a check pass.
	ErrCostExceedsLimit = errors.New("ratelimit: cost exceeds the limit")
	// ErrUnavailable means that the store failed and no decision could be made.
	ErrUnavailable = errors.New("ratelimit: store unavailable")
)

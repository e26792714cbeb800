package ratelimit

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

// An Event is one check's outcome. Logged with log/slog, it shows the key's
// fingerprint and never the key.
type Event struct {
	Policy   string // the policy that applied, as "name" or "name.plan"
	Plan     string // as the check gave it
	Key      string // may be a secret
	Result   Result
	Degraded bool // the store had failed, so the policy's FailMode decided
	// StoreLatency is the time that a shared store took. Of the checks that were
	// decided together, only the first has it.
	StoreLatency time.Duration
}

// A Result is a policy's own verdict on a check. A check that is Allowed is still
// not charged if another of the same call is Refused.
type Result uint8

// The results. WouldRefuse is the refusal of a dry-run policy.
const (
	Allowed Result = iota
	Refused
	WouldRefuse
)

// String returns "allowed", "refused" or "would_refuse".
func (r Result) String() string {
	if r > WouldRefuse {
		return "Result(" + strconv.Itoa(int(r)) + ")"
	}
	return [...]string{"allowed", "refused", "would_refuse"}[r]
}

// Fingerprint returns the first 12 hex digits of the key's SHA-256. It hides a
// secret, but not a key that can be guessed, such as an address.
func (e Event) Fingerprint() string {
	sum := sha256.Sum256([]byte(e.Key))
	return hex.EncodeToString(sum[:6])
}

// LogValue implements [slog.LogValuer].
func (e Event) LogValue() slog.Value {
	return slog.GroupValue(
		slog.String("policy", e.Policy),
		slog.String("plan", e.Plan),
		slog.String("key", e.Fingerprint()),
		slog.String("result", e.Result.String()),
		slog.Bool("degraded", e.Degraded),
	)
}

type observer = func(context.Context, Event)

// WithObserver calls observe with the outcome of each check, on the caller's
// goroutine, so it must be quick and safe for concurrent use. It may be given
// several times.
func WithObserver(observe func(context.Context, Event)) LimiterOption {
	return func(l *PolicyLimiter) error {
		if observe == nil {
			return errors.New("ratelimit: WithObserver: the function is nil; pass one, or leave the option out")
		}
		l.Observe(observe)
		return nil
	}
}

// Observe is [WithObserver] for a limiter that already exists.
func (l *PolicyLimiter) Observe(observe func(context.Context, Event)) {
	mustNotBeNil("Observe", "function", observe)
	for {
		old := l.observers.Load()
		all := []observer{observe}
		if old != nil {
			all = slices.Concat(*old, all)
		}
		if l.observers.CompareAndSwap(old, &all) {
			return
		}
	}
}

// report tells the observers what decide did. A call that failed has events only
// for the checks that the failure refused.
func (l *PolicyLimiter) report(ctx context.Context, set *policySet, checks []Check, ops []driver.Op, t trip, err error) {
	observers := l.observers.Load()
	if observers == nil || err != nil && len(ops) == 0 {
		return
	}
	for i := range checks {
		check := &checks[i]
		policy := set.find(check)
		var op *driver.Op
		if policy.rule != nil {
			op = findOp(ops, policy.rule, check.Key)
		}
		if err == nil || op != nil && !op.Rule.DryRun {
			notify(ctx, *observers, policy, check, op == nil || op.Fits, t)
			t.latency = 0
		}
	}
}

func notify(ctx context.Context, observers []observer, policy *compiledPolicy, check *Check, fits bool, t trip) {
	result := Allowed
	if !fits {
		if result = Refused; policy.rule.DryRun {
			result = WouldRefuse
		}
	}
	for _, observe := range observers {
		observe(ctx, Event{policy.label, check.Plan, check.Key, result, t.degraded, t.latency})
	}
}

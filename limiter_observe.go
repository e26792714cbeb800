package ratelimit

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/bridge"
	"github.com/ratelimit/ratelimit/internal/redact"
)

// An Event is one check's outcome. Logged with log/slog, it shows the key's
// fingerprint and never the key.
type Event struct {
	Policy   string  // the policy that applied, as "name" or "name.plan"
	Plan     string  // as the check gave it
	Key      string  // may be a secret
	Override *Policy // as the check gave it; copy it to keep it
	Result   Result
	Degraded bool // the store had failed, so the policy's FailMode decided
	// StoreLatency is the time that a shared store took. Of the checks that were
	// decided together, only the first has it.
	StoreLatency time.Duration
	// Waited is how long the caller waited for its turn, in a queue or in Wait. Of the checks
	// that were decided together, only the one that held it up has it.
	Waited time.Duration
	// Backlog is the limiter's, just after a check that was Degraded. Others leave it zero.
	Backlog Backlog
}

// Fingerprint returns the first 12 hex digits of the key's SHA-256. It hides a
// secret, but not a key that can be guessed, such as an address.
func (e Event) Fingerprint() string { return redact.Fingerprint(e.Key) }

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
	switch r {
	case Allowed:
		return "allowed"
	case Refused:
		return "refused"
	case WouldRefuse:
		return "would_refuse"
	}
	return "Result(" + strconv.Itoa(int(r)) + ")"
}

// WithObserver calls observe with the outcome of each check, on the caller's
// goroutine, so it must be quick and safe for concurrent use. It may be given
// several times.
func WithObserver(observe func(context.Context, Event)) LimiterOption {
	return func(l *PolicyLimiter) error {
		if observe == nil {
			return errors.New("ratelimit: WithObserver: the function is nil; pass one, or leave the option out")
		}
		l.observers.add(observe)
		return nil
	}
}

// Observe is [WithObserver] for a limiter that already exists.
func (l *PolicyLimiter) Observe(observe func(context.Context, Event)) {
	mustNotBeNil("Observe", "function", observe)
	l.observers.add(observe)
}

func init() {
	bridge.OtherLimits = func(limiter any) map[string]string { return limiter.(*PolicyLimiter).otherLimits() }
}

func (l *PolicyLimiter) otherLimits() map[string]string {
	others := l.policies.Load().keptInUse()
	if text := l.inFlight.String(); text != "" {
		others[inFlightPolicy] = text
	}
	return others
}

type observer = func(context.Context, Event)

// observers is a list that requests read without a lock. Adding to it replaces it.
type observers struct {
	adding sync.Mutex
	list   atomic.Pointer[[]observer]
}

func (o *observers) add(observe observer) {
	o.adding.Lock()
	defer o.adding.Unlock()
	var list []observer
	if o.any() {
		list = slices.Clone(*o.list.Load())
	}
	list = append(list, observe)
	o.list.Store(&list)
}

func (o *observers) any() bool { return o.list.Load() != nil }

// notify sends a check's event. Its op is nil if nothing counted it. There must be observers.
func (o *observers) notify(ctx context.Context, check *Check, policy *compiledPolicy, op *driver.Op, route route, waited time.Duration) {
	event := Event{
		Policy:       policy.label,
		Plan:         check.Plan,
		Key:          check.Key,
		Override:     check.Override,
		Result:       resultOf(policy, op),
		StoreLatency: route.latency,
		Waited:       waited,
	}
	if route.degraded != nil {
		event.Degraded = true
		event.Backlog = route.degraded.backlog
	}
	o.send(ctx, &event)
}

// send needs there to be observers.
func (o *observers) send(ctx context.Context, event *Event) {
	for _, observe := range *o.list.Load() {
		observe(ctx, *event)
	}
}

// report sends an event for each check of a call that ended with err. If the call
// failed or was denied, only the checks that this refused have one.
func (o *observers) report(ctx context.Context, checks []Check, c *call, err error) {
	if !o.any() {
		return
	}
	route := c.route
	denied := c.denial() != noCheck
	for i := range checks {
		op := c.opOf(i)
		hasOutcome := err == nil || c.failureRefuses(op)
		if denied {
			hasOutcome = c.checks[i].policy.denies
		}
		if !hasOutcome {
			continue
		}
		o.notify(ctx, &checks[i], c.checks[i].policy, op, route, c.waitOf(i))
		route.latency = 0 // Only the first event has it.
	}
}

// failureRefuses reports whether a call's error is a refusal of the op. That is so if
// its cost is above its limit, or if it failed closed.
func (c *call) failureRefuses(op *driver.Op) bool {
	if op == nil || op.Rule.DryRun || op.Rule.Uncounted {
		return false
	}
	return op == c.oversized() || c.route.degraded != nil
}

func resultOf(policy *compiledPolicy, op *driver.Op) Result {
	switch {
	case !policy.denies && (op == nil || op.Fits):
		return Allowed
	case policy.dryRun:
		return WouldRefuse
	default:
		return Refused
	}
}

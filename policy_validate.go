package ratelimit

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/internal/meter"
)

const maxNameLength = 128

var errLeasedLockout = errors.New("a lockout must see each request, so the policy can't be leased; keep one of the two")

// validateName keeps names fit for response headers, metric labels and logs.
func validateName(name string) error {
	if name == "" {
		return errors.New(`the name is empty; use "default"`)
	}
	if len(name) > maxNameLength || strings.ContainsFunc(name, isUnprintable) || strings.ContainsAny(name, "#;=") {
		return errors.New(`use a name of at most 128 printable ASCII characters, with no "#", ";" or "="`)
	}
	return nil
}

func isUnprintable(r rune) bool { return r < ' ' || r > '~' }

// validate says what is wrong with a policy, and what to change.
func (p *Policy) validate() error {
	if err := p.validateSettings(); err != nil {
		return err
	}
	if !p.counts() {
		return nil
	}
	if *p == (Policy{}) {
		return errors.New(`it is empty, or its count is 0. In a configuration file, write it as one string, ` +
			`such as "100/minute burst 20"; to admit nothing, use Deny()`)
	}
	if p.hasCountOfZero() {
		return errors.New("a count of 0 admits nothing; use at least 1, or Deny() if that is what you mean")
	}
	if err := p.validateAlgorithm(); err != nil {
		return err
	}
	if err := p.validateAlignment(); err != nil {
		return err
	}
	return p.validateBurst()
}

// validateSettings checks the fields that an unlimited policy has too.
func (p *Policy) validateSettings() error {
	switch {
	case p.Algorithm > AlgorithmMonthly:
		return fmt.Errorf("algorithm %d is unknown; use one of the Algorithm constants", p.Algorithm)
	case p.OnStoreError > FailClosed:
		return fmt.Errorf("OnStoreError %d is unknown; use FailLocal, FailOpen or FailClosed", p.OnStoreError)
	case p.Cost < 0:
		return fmt.Errorf("cost %d is negative; use 0 for one token a request", p.Cost)
	case p.Leased && p.Lockout != 0:
		return errLeasedLockout
	case p.Lockout != 0:
		return validateSpan("lockout", p.Lockout)
	}
	return nil
}

func (p *Policy) validateAlgorithm() error {
	if p.Algorithm == AlgorithmBucket {
		return p.validateBucket()
	}
	return p.validateWindow()
}

func (p *Policy) validateBucket() error {
	// This is what Per returns for a period that lacks its unit.
	if p.Rate == 0 && p.Period%time.Microsecond != 0 {
		return validateSpan("period", p.Period)
	}
	positive := p.Rate > 0 // false for NaN too
	switch {
	case p.Period != 0:
		return errors.New("a bucket has no period; leave Period 0, or use FixedWindow or SlidingWindow")
	case !positive:
		return fmt.Errorf("rate %v is not positive; use a count and a period above 0, or rate.Inf for no limit", p.Rate)
	case p.Rate > meter.MaxRate:
		return fmt.Errorf("rate %v is above 10^12 a second; use rate.Inf for no limit", p.Rate)
	case float64(p.Burst)/float64(p.Rate) > meter.MaxSpan.Seconds():
		return fmt.Errorf("burst %d would take over 100 years to refill; raise the rate or lower the burst", p.Burst)
	}
	return nil
}

func (p *Policy) validateWindow() error {
	switch {
	case p.Rate != 0:
		return errors.New("a window has no rate; leave Rate 0, or use Per for a bucket")
	case p.Algorithm == AlgorithmMonthly && p.Period != 0:
		return errors.New("a calendar month has no period; leave Period 0, or use FixedWindow")
	case p.Algorithm == AlgorithmMonthly:
		return nil
	case p.Algorithm == AlgorithmSliding && p.Burst > meter.MaxSlidingLimit:
		return fmt.Errorf("a sliding window counts to 2^31-1, not %d; count in larger units, or use a fixed window", p.Burst)
	}
	return validateSpan("period", p.Period)
}

func (p *Policy) validateBurst() error {
	switch {
	case p.Burst < 1:
		return fmt.Errorf("burst %d admits nothing; use at least 1, or Deny() if that is what you mean", p.Burst)
	case int64(p.Burst) > meter.MaxLimit:
		return fmt.Errorf("burst %d is above 2^40; count in larger units, or use rate.Inf for no limit", p.Burst)
	case p.Cost > p.Burst:
		return fmt.Errorf("cost %d is above burst %d, so nothing could pass; lower the cost or raise the burst",
			p.Cost, p.Burst)
	}
	return nil
}

func validateSpan(what string, d time.Duration) error {
	if d <= 0 || d > meter.MaxSpan || d%time.Microsecond != 0 {
		return fmt.Errorf("%s %v is out of range; use whole microseconds, above 0 and up to 100 years "+
			"(is a unit such as time.Second missing?)", what, d)
	}
	return nil
}

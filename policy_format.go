package ratelimit

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

// String returns the policy in the form that [ParsePolicies] reads, or what is
// wrong with it.
func (p Policy) String() string {
	if err := p.validate(); err != nil {
		return "invalid policy: " + err.Error()
	}
	var text string
	switch {
	case p.unlimited():
		text = "unlimited"
	case p.Algorithm == AlgorithmFixed:
		text = formatLimit(float64(p.Burst), p.Period) + " fixed"
	case p.Algorithm == AlgorithmSliding:
		text = formatLimit(float64(p.Burst), p.Period) + " sliding"
	case p.Algorithm == AlgorithmMonthly:
		text = fmt.Sprint(p.Burst, "/month")
	default:
		count, period := p.plainestRate()
		if text = formatLimit(count, period); count != float64(p.Burst) {
			text += fmt.Sprint(" burst ", p.Burst)
		}
	}
	if p.Cost > 0 {
		text += fmt.Sprint(" cost ", p.Cost)
	}
	if p.Lockout > 0 {
		text += " lockout " + formatDuration(p.Lockout)
	}
	if p.DryRun {
		text += " dry-run"
	}
	return text + [...]string{FailLocal: "", FailOpen: " fail-open", FailClosed: " fail-closed"}[p.OnStoreError]
}

// MarshalText returns what String does, or an error if the policy is invalid. With
// [Policy.UnmarshalText], it makes a Policy work in JSON and with flag.TextVar.
func (p Policy) MarshalText() ([]byte, error) {
	if err := p.validate(); err != nil {
		return nil, fmt.Errorf("ratelimit: %w", err)
	}
	return []byte(p.String()), nil
}

// String returns the policies one a line, sorted by name. It parses back unless a
// name has a space or a quote.
func (policies Policies) String() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(policies)) {
		text.WriteString(name + " = " + policies[name].String() + "\n")
	}
	return text.String()
}

// plainestRate finds the count and period that a person would have written, among
// those that give exactly the bucket's rate.
func (p Policy) plainestRate() (count float64, period time.Duration) {
	refill := time.Duration(math.Round(float64(p.Burst)/float64(p.Rate)*1e6)) * time.Microsecond
	periods := []time.Duration{time.Second, time.Minute, time.Hour, oneDay, refill}
	evenMinutes := refill >= 5*time.Minute && refill%time.Minute == 0 && time.Hour%refill == 0
	evenHours := refill >= time.Hour && refill%time.Hour == 0 && oneDay%refill == 0
	if refill == time.Minute || evenMinutes || evenHours || refill%oneDay == 0 {
		periods = slices.Insert(periods, 0, refill) // "5/15m", not "20/hour burst 5"
	}
	if tokens, period := driver.Fraction(float64(p.Rate)); tokens < 1000 {
		periods = append(periods, period)
	}
	for _, period := range periods {
		count := math.Round(float64(p.Rate) * period.Seconds())
		if count <= driver.MaxLimit && period <= driver.MaxSpan && ratePer(count, period) == p.Rate {
			return count, period
		}
	}
	return float64(p.Rate), time.Second
}

func formatLimit(count float64, period time.Duration) string {
	per, named := map[time.Duration]string{time.Second: "s", time.Minute: "minute", time.Hour: "hour", oneDay: "day"}[period]
	if !named {
		per = formatDuration(period)
	}
	return strconv.FormatFloat(count, 'f', -1, 64) + "/" + per
}

// formatDuration uses the largest unit that leaves no fraction, and a second one
// for a number that would be too large to read back.
func formatDuration(d time.Duration) string {
	for _, unit := range []string{"d", "h", "m", "s", "ms", "us"} {
		if n := d / units[unit]; d%units[unit] == 0 && n <= driver.MaxLimit {
			return fmt.Sprint(int64(n), unit)
		}
	}
	return formatDuration(d-d%oneDay) + formatDuration(d%oneDay)
}

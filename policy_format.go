package ratelimit

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/internal/calendar"
	"github.com/ratelimit/ratelimit/internal/meter"
)

// String returns the policies one a line, sorted by name. [ParsePolicies] reads the
// result back, unless a name has a space or a quote.
func (policies Policies) String() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(policies)) {
		text.WriteString(name + " = " + policies[name].String() + "\n")
	}
	return text.String()
}

// MarshalText returns what String does, or an error if the policy is invalid. With
// [Policy.UnmarshalText], it makes a Policy work in JSON and with flag.TextVar.
func (p Policy) MarshalText() ([]byte, error) {
	if err := p.validate(); err != nil {
		return nil, fmt.Errorf("ratelimit: %w", err)
	}
	return []byte(p.String()), nil
}

// String returns the policy in the form that [ParsePolicies] reads, or what is
// wrong with it.
func (p Policy) String() string {
	if err := p.validate(); err != nil {
		return "invalid policy: " + err.Error()
	}

	text := p.formatLimit()
	if p.counts() {
		text += p.formatAlignment()
	}
	if p.Cost > 0 {
		text += " cost " + strconv.Itoa(p.Cost)
	}
	if p.Lockout > 0 {
		text += " lockout " + formatDuration(p.Lockout)
	}
	if p.Leased {
		text += " leased"
	}
	if p.DryRun {
		text += " dry-run"
	}
	// FailLocal is the default, and is left out.
	if p.OnStoreError != FailLocal {
		text += " " + p.OnStoreError.String()
	}
	return text
}

// formatLimit prints how much a valid policy admits, and by which algorithm.
func (p Policy) formatLimit() string {
	if p.unlimited() {
		return "unlimited"
	}
	if p.denies {
		return "deny"
	}
	switch p.Algorithm {
	case AlgorithmFixed:
		return strconv.Itoa(p.Burst) + "/" + formatPeriod(p.Period) + " fixed"
	case AlgorithmSliding:
		return strconv.Itoa(p.Burst) + "/" + formatPeriod(p.Period) + " sliding"
	case AlgorithmMonthly:
		return strconv.Itoa(p.Burst) + "/" + formatMonths(p.Months)
	default:
		return p.formatBucket()
	}
}

func formatMonths(months int) string {
	switch {
	case months <= 1:
		return "month"
	case months == 12:
		return "year"
	case months%12 == 0:
		return strconv.Itoa(months/12) + " years"
	default:
		return strconv.Itoa(months) + " months"
	}
}

// formatAlignment prints the settings that say where windows begin, each after a space.
func (a *alignment) formatAlignment() string {
	switch {
	case a.fromFirstRequest:
		return " from first request"
	case a.hasStart && calendar.ZoneName(a.zone) == "UTC":
		return " from " + a.formatStart()
	case a.hasStart:
		return " from " + a.formatStart() + " in " + calendar.ZoneName(a.zone)
	case a.hasZone:
		return " in " + calendar.ZoneName(a.zone)
	default:
		return ""
	}
}

// formatStart prints no more of the start than its zone leaves in doubt.
func (a *alignment) formatStart() string {
	const withTime = "2006-01-02T15:04:05.999999"
	start := time.UnixMicro(a.startMicros).In(a.zone)
	for _, layout := range []string{time.DateOnly, withTime} {
		text := start.Format(layout)
		if typed, ok := parseStart(text); ok && calendar.FirstReaches(typed.time, a.zone).Equal(start) {
			return text
		}
	}
	return start.UTC().Format(withTime + "Z") // The zone's clocks showed this time twice.
}

// formatBucket prints a bucket's rate, and its burst unless the rate's count implies it.
func (p Policy) formatBucket() string {
	count, period := p.plainestRate()
	text := strconv.FormatFloat(count, 'f', -1, 64) + "/" + formatPeriod(period)
	if count != float64(p.Burst) {
		text += " burst " + strconv.Itoa(p.Burst)
	}
	return text
}

// plainestRate finds the count and period that a person would have written, among
// those that give exactly the bucket's rate. If no whole count does, it returns the
// tokens in a second, fraction and all.
func (p Policy) plainestRate() (count float64, period time.Duration) {
	for _, period := range p.likelyPeriods() {
		count := math.Round(float64(p.Rate) * period.Seconds())
		canBeParsed := count <= meter.MaxLimit && period <= meter.MaxSpan
		if canBeParsed && ratePer(count, period) == p.Rate {
			return count, period
		}
	}
	return float64(p.Rate), time.Second
}

// likelyPeriods lists the periods that a bucket's rate may have been written with,
// the most likely first.
func (p Policy) likelyPeriods() []time.Duration {
	periods := []time.Duration{time.Second, time.Minute, time.Hour, oneDay}

	// Over the time that the bucket takes to refill, the count equals the burst. If
	// that time is a round one it comes first, to print "5/15m" and not "20/hour burst 5".
	refillSeconds := float64(p.Burst) / float64(p.Rate)
	refill := time.Duration(math.Round(refillSeconds*1e6)) * time.Microsecond
	if isRoundPeriod(refill) {
		periods = slices.Insert(periods, 0, refill)
	} else {
		periods = append(periods, refill)
	}

	if p.writtenPer != 0 {
		periods = slices.Insert(periods, 0, p.writtenPer)
	}

	// The last resort is the rate as a fraction, such as "7/11s", if its count is short.
	const maxShortCount = 999
	if count, period := meter.Fraction(float64(p.Rate)); count <= maxShortCount {
		periods = append(periods, period)
	}
	return periods
}

// isRoundPeriod reports whether d is a period that people choose for a limit, such as
// a minute, 15 minutes, 6 hours or 30 days.
func isRoundPeriod(d time.Duration) bool {
	minutesThatDivideAnHour := d >= 5*time.Minute && d%time.Minute == 0 && time.Hour%d == 0
	hoursThatDivideADay := d >= time.Hour && d%time.Hour == 0 && oneDay%d == 0
	wholeDays := d%oneDay == 0
	return d == time.Minute || minutesThatDivideAnHour || hoursThatDivideADay || wholeDays
}

// formatPeriod prints what follows the "/" of a limit.
func formatPeriod(period time.Duration) string {
	switch period {
	case time.Second:
		return "s"
	case time.Minute:
		return "minute"
	case time.Hour:
		return "hour"
	case oneDay:
		return "day"
	default:
		return formatDuration(period)
	}
}

// printedUnits are the units that formatDuration chooses from, the largest first.
var printedUnits = []struct {
	symbol string
	length time.Duration
}{
	{symbol: "d", length: oneDay},
	{symbol: "h", length: time.Hour},
	{symbol: "m", length: time.Minute},
	{symbol: "s", length: time.Second},
	{symbol: "ms", length: time.Millisecond},
	{symbol: "us", length: time.Microsecond},
}

// formatDuration prints d, which must be whole microseconds, in the largest unit that
// leaves no fraction.
func formatDuration(d time.Duration) string {
	for _, unit := range printedUnits {
		n := int64(d / unit.length)
		if d%unit.length == 0 && n <= meter.MaxLimit {
			return strconv.FormatInt(n, 10) + unit.symbol
		}
	}

	// In one unit the number would be too large to parse, so the days are split off.
	partOfDay := d % oneDay
	return formatDuration(d-partOfDay) + formatDuration(partOfDay)
}

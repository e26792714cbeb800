package ratelimit

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/ratelimit/ratelimit/internal/calendar"
)

const maxMonths = 120

// alignment says where a policy's windows begin. Its zero value means at the Unix epoch, in UTC.
type alignment struct {
	zone        *time.Location // In's, or else that of From's start
	startMicros int64
	hasZone     bool // In was called
	hasStart    bool // From was called

	fromFirstRequest bool
}

func (a *alignment) hasCalendar() bool { return a.hasZone || a.hasStart }

// In returns the policy with windows that follow a time zone. Days turn at local midnight,
// so some last 23 or 25 hours. Weeks turn on Monday, months on the 1st, and years in January.
//
// It is for [FixedWindow], [Monthly] and [Yearly]. The period must be whole days, or divide one.
func (p Policy) In(zone *time.Location) Policy {
	p.zone = zone
	p.hasZone = true
	return p
}

// From returns the policy with windows that begin at start, and at whole periods before and
// after it. Use it for a billing day. A month from the 31st ends on the last day of shorter
// ones, and then returns to the 31st.
//
// Days and months keep start's time of day in its Location, or in the zone given to
// [Policy.In]. A time from a database is often in [time.Local], so convert it if your replicas
// may differ in that. It is for [FixedWindow], [Monthly] and [Yearly].
func (p Policy) From(start time.Time) Policy {
	p.startMicros = start.UnixMicro()
	if !time.UnixMicro(p.startMicros).Equal(start.Truncate(time.Microsecond)) {
		p.startMicros = math.MaxInt64 // It overflowed, and must not pass for a valid start.
	}
	p.hasStart = true
	if !p.hasZone {
		p.zone = start.Location()
	}
	return p
}

// FromFirstRequest returns a [FixedWindow] whose window begins with a key's first request.
// The next begins with the first request after it has ended.
func (p Policy) FromFirstRequest() Policy {
	p.fromFirstRequest = true
	return p
}

// followsCalendar reports whether a valid policy's windows are more than its period says.
func (p *Policy) followsCalendar() bool { return p.hasCalendar() || p.Months > 1 }

func (p *Policy) calendar() calendar.Calendar {
	c := calendar.Calendar{
		Zone:        cmp.Or(p.zone, time.UTC),
		Period:      p.Period,
		HasStart:    p.hasStart,
		StartMicros: p.startMicros,
	}
	if p.Algorithm == AlgorithmMonthly {
		c.Months = max(1, p.Months)
	}
	return c
}

// A start lies between these two, so that it prints with a year of four digits in any zone.
var (
	earliestStart = time.Date(2, time.January, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
	latestStart   = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
)

// validateAlignment takes a policy whose algorithm and period are valid.
func (p *Policy) validateAlignment() error {
	switch {
	case p.Months != 0 && p.Algorithm != AlgorithmMonthly:
		return errors.New("only Monthly counts in months; leave Months 0")
	case p.Months < 0 || p.Months > maxMonths:
		return fmt.Errorf("%d months is out of range; use 1 to %d", p.Months, maxMonths)
	case !p.hasCalendar() && !p.fromFirstRequest:
		return nil
	case p.Algorithm == AlgorithmBucket:
		return errors.New(`a bucket refills all the time, so it has no calendar; use a window: FixedWindow, or "fixed" in text`)
	case p.Algorithm == AlgorithmSliding:
		return errors.New(`a sliding window never turns, so it has no calendar; use FixedWindow, or "fixed" in text`)
	case p.fromFirstRequest:
		return p.validateFromFirstRequest()
	case p.zone == nil:
		return errors.New("the time zone is nil; check the error of time.LoadLocation, " +
			`and import _ "time/tzdata" if this machine has no zone files`)
	case p.hasStart && (p.startMicros < earliestStart || p.startMicros > latestStart):
		return errors.New("the start is the zero time, or out of range; was it ever set?")
	case !p.hasStart && p.Period != 0 && !calendar.Fits(p.Period):
		return fmt.Errorf("windows of %v can't all follow local midnight; use whole days, or a period that divides one", p.Period)
	}
	return nil
}

func (p *Policy) validateFromFirstRequest() error {
	switch {
	case p.hasCalendar():
		return errors.New("a window that begins with the first request has no zone or start; keep one of them")
	case p.Algorithm == AlgorithmMonthly:
		return errors.New("calendar months can't begin with the first request; use a fixed window of 30 days, or a start")
	}
	return nil
}

// Package calendar says where a fixed window turns, if that is at a local midnight, on a
// billing day, or at whole periods from some start.
//
// Times in its API are nanoseconds since the Unix epoch. Inside, they are microseconds,
// so that a start can be in any year.
package calendar

import "time"

const (
	day  = 24 * time.Hour
	week = 7 * day

	// A change of the clocks can make a window this much longer.
	longestClockChange = 2 * time.Hour

	// endOfTime is the latest microsecond that a store holds exactly.
	endOfTime = 1<<53 - 1
)

// A Calendar is a valid description of some windows. Either Months or Period is set.
type Calendar struct {
	Zone   *time.Location
	Months int
	// Period is whole microseconds. Without a start, it is whole days, or divides one.
	Period time.Duration

	HasStart    bool
	StartMicros int64 // a time at which a window begins
}

// Fits reports whether windows of a period can all follow a zone's midnights.
func Fits(period time.Duration) bool { return period%day == 0 || day%period == 0 }

// WindowEnd returns the end of the window that holds the given time.
func (c *Calendar) WindowEnd(at int64) int64 {
	start, end := c.Span(at)
	step := int64(c.Step())
	if step == 0 {
		return end
	}
	return min(end, at-(at-start)%step+step)
}

// Step returns the length of the windows into which each span is cut, from its start. It is
// 0 if a span is one window.
//
// Short windows go by elapsed time. By the wall clock, the hour that is repeated in autumn
// would be one long window.
func (c *Calendar) Step() time.Duration {
	if c.isUniform() || c.Months == 0 && c.Period <= time.Hour {
		return c.Period
	}
	return 0
}

// isUniform reports whether the windows have nothing to do with days.
func (c *Calendar) isUniform() bool { return c.HasStart && c.Period%day != 0 }

// Span returns the stretch of time around at that is one window, or is cut into equal ones.
func (c *Calendar) Span(at int64) (start, end int64) {
	const micro = int64(time.Microsecond)
	start, end = c.spanMicros(floorDiv(at, micro))
	return start * micro, end * micro
}

func (c *Calendar) spanMicros(at int64) (start, end int64) {
	if c.isUniform() {
		period := c.Period.Microseconds()
		beforeEpoch := c.StartMicros - (floorDiv(c.StartMicros, period)+1)*period
		return beforeEpoch, endOfTime
	}

	edges := c.edges()
	n := edges.lastBy(wallOf(at, c.Zone))
	start = firstReaches(edges.nth(n), c.Zone)
	end = firstReaches(edges.nth(n+1), c.Zone)
	// When the clocks go back, they show a time before edges that have been passed.
	for at >= end {
		n++
		start = end
		end = firstReaches(edges.nth(n+1), c.Zone)
	}
	return start, end
}

func (c *Calendar) edges() edges {
	e := edges{months: int64(c.Months), period: c.Period.Microseconds()}
	switch {
	case c.HasStart:
		e.origin = wallOf(c.StartMicros, c.Zone)
	case c.Step() != 0:
		e.period = day.Microseconds()
	case c.Months == 0 && c.Period%week == 0:
		const firstMonday = 4 * day // The epoch was a Thursday.
		e.origin = wallTime(firstMonday.Microseconds())
	}
	return e
}

// Longest returns whole seconds that no window outlasts.
func (c *Calendar) Longest() time.Duration {
	longest := c.Period + time.Duration(c.Months)*31*day
	if c.Step() == 0 {
		longest += longestClockChange
	}
	return (longest + time.Second - 1).Truncate(time.Second)
}

// Usual returns the length of a usual window.
func (c *Calendar) Usual() time.Duration {
	years, months := time.Duration(c.Months/12), time.Duration(c.Months%12)
	return c.Period + years*365*day + months*30*day
}

// Hash tells calendars apart. It is stored, so the same calendar must always give the same one.
func (c *Calendar) Hash() uint64 {
	const basis, prime = 14695981039346656037, 1099511628211 // of FNV-1a
	hash := uint64(basis)
	for _, char := range []byte(c.Zone.String()) {
		hash = (hash ^ uint64(char)) * prime
	}
	for _, number := range [...]int64{int64(c.Months), int64(c.Period), c.StartMicros} {
		hash = (hash ^ uint64(number)) * prime
	}
	return hash
}

func floorDiv(a, b int64) int64 {
	quotient := a / b
	if a%b < 0 {
		quotient--
	}
	return quotient
}

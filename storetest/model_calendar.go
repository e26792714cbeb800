package storetest

import (
	"cmp"
	"time"

	"github.com/ratelimit/ratelimit"
)

// This file says where the model's windows end. A "reading" is what a zone's clocks show,
// held as the time in UTC that has the same date and time of day.

var epoch = time.Unix(0, 0).UTC()

// windowEnd returns the end of the window that a key with no usage opens at the given time.
func (l limit) windowEnd(at time.Time) time.Time {
	switch {
	case l.beginsWithARequest:
		return at.Add(l.Period)
	case l.Algorithm == ratelimit.AlgorithmMonthly:
		return l.monthsEnd(at)
	case l.zone == nil:
		return nextMultiple(epoch, l.Period, at)
	case !l.start.IsZero() && l.Period%day != 0:
		return nextMultiple(l.start, l.Period, at)
	case l.Period <= time.Hour:
		return l.shortWindowEnd(at)
	default:
		return l.longWindowEnd(at)
	}
}

// nextMultiple returns the first time after at that is whole periods before or after origin.
func nextMultiple(origin time.Time, period time.Duration, at time.Time) time.Time {
	next := origin.Add(at.Sub(origin).Truncate(period))
	if !next.After(at) {
		next = next.Add(period)
	}
	return next.UTC()
}

// shortWindowEnd counts elapsed time from local midnight. The next midnight ends a window too.
func (l limit) shortWindowEnd(at time.Time) time.Time {
	today := readingAt(at, l.zone).Truncate(day)
	end := nextMultiple(whenClocksReach(today, l.zone), l.Period, at)
	midnight := whenClocksReach(today.Add(day), l.zone)
	if midnight.Before(end) {
		return midnight
	}
	return end
}

// longWindowEnd goes by the zone's clocks, so a window can be longer or shorter than its period.
func (l limit) longWindowEnd(at time.Time) time.Time {
	reading := nextMultiple(l.firstReading(), l.Period, readingAt(at, l.zone))
	for !whenClocksReach(reading, l.zone).After(at) {
		reading = reading.Add(l.Period)
	}
	return whenClocksReach(reading, l.zone)
}

// monthsEnd tries this month and each later one.
func (l limit) monthsEnd(at time.Time) time.Time {
	zone := cmp.Or(l.zone, time.UTC)
	first := l.firstReading()
	timeOfDay := first.Sub(first.Truncate(day))
	today := readingAt(at, zone)

	for month := today.AddDate(0, 0, 1-today.Day()).Truncate(day); ; month = month.AddDate(0, 1, 0) {
		monthsSinceFirst := 12*(month.Year()-first.Year()) + int(month.Month()-first.Month())
		if monthsSinceFirst%max(1, l.Months) != 0 {
			continue
		}
		date := month.AddDate(0, 0, first.Day()-1)
		for date.Month() != month.Month() {
			date = date.Add(-day)
		}
		if end := whenClocksReach(date.Add(timeOfDay), zone); end.After(at) {
			return end
		}
	}
}

// firstReading returns a reading at which a window begins.
func (l limit) firstReading() time.Time {
	switch {
	case !l.start.IsZero():
		return readingAt(l.start, l.zone)
	case l.Period > 0 && l.Period%week == 0:
		return time.Date(1970, time.January, 5, 0, 0, 0, 0, time.UTC) // a Monday
	default:
		return epoch
	}
}

func readingAt(at time.Time, zone *time.Location) time.Time {
	_, offset := at.In(zone).Zone()
	return at.Add(time.Duration(offset) * time.Second).UTC()
}

// whenClocksReach returns the first time at which the clocks show the reading or a later one.
// It watches them for one half hour after another, since the suite's zones change only between two.
func whenClocksReach(reading time.Time, zone *time.Location) time.Time {
	const step = 30 * time.Minute
	const largestOffset = 12 * time.Hour
	for at := reading.Add(-largestOffset).Truncate(step); ; at = at.Add(step) {
		if toGo := reading.Sub(readingAt(at, zone)); toGo < step {
			return at.Add(max(0, toGo))
		}
	}
}

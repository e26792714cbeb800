package calendar

import "time"

// A wallTime is what a zone's clocks show, in microseconds since they showed the epoch.
type wallTime int64

func offsetAt(micros int64, zone *time.Location) int64 {
	_, seconds := time.UnixMicro(micros).In(zone).Zone()
	return int64(seconds) * time.Second.Microseconds()
}

func wallOf(micros int64, zone *time.Location) wallTime {
	return wallTime(micros + offsetAt(micros, zone))
}

// FirstReaches returns when a zone's clocks first show the date and time that wall has in UTC.
// Unlike time.Date, it is defined for a time that they skip or show twice.
func FirstReaches(wall time.Time, zone *time.Location) time.Time {
	return time.UnixMicro(firstReaches(wallTime(wall.UnixMicro()), zone)).In(zone)
}

// firstReaches returns the first moment at which the clocks show that time or a later one.
func firstReaches(wall wallTime, zone *time.Location) int64 {
	// No offset is as large as this, so these two are from before and after any change.
	margin := (26 * time.Hour).Microseconds()
	byOldOffset := int64(wall) - offsetAt(int64(wall)-margin, zone)
	if wallOf(byOldOffset, zone) == wall {
		return byOldOffset
	}
	byNewOffset := int64(wall) - offsetAt(int64(wall)+margin, zone)
	if wallOf(byNewOffset, zone) == wall {
		return byNewOffset
	}

	jump, _ := time.UnixMicro(byOldOffset).In(zone).ZoneBounds()
	return jump.UnixMicro()
}

// edges are the wall times at which windows turn. They are numbered from the origin, in both
// directions.
type edges struct {
	origin wallTime
	months int64
	period int64 // if months is 0
}

func (w wallTime) civil() time.Time { return time.UnixMicro(int64(w)).UTC() }

func (e edges) nth(n int64) wallTime {
	if e.months == 0 {
		return e.origin + wallTime(n*e.period)
	}

	// Each edge is counted from the origin, so the 31st comes back after a shorter month.
	origin := e.origin.civil()
	year, month, dayOfMonth := origin.Date()
	lastOfMonth := time.Date(year, month+time.Month(n*e.months)+1, 0, 0, 0, 0, 0, time.UTC)
	daysEarly := max(0, lastOfMonth.Day()-dayOfMonth)
	timeOfDay := origin.Sub(origin.Truncate(day))
	return wallTime(lastOfMonth.Add(timeOfDay - time.Duration(daysEarly)*day).UnixMicro())
}

// lastBy returns the number of the last edge that isn't after wall.
func (e edges) lastBy(wall wallTime) int64 {
	if e.months == 0 {
		return floorDiv(int64(wall-e.origin), e.period)
	}
	n := floorDiv(monthNumber(wall)-monthNumber(e.origin), e.months)
	if e.nth(n) > wall {
		n--
	}
	return n
}

func monthNumber(wall wallTime) int64 {
	year, month, _ := wall.civil().Date()
	return int64(year)*12 + int64(month)
}

package calendar_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/calendar"
)

// The oracle works nothing out. It watches a zone's clocks for a few days, a minute at a time,
// and asks of each date and time that they pass for the first time whether a window turns there.

var oracleZones = strings.Fields(`
	UTC Africa/Cairo Africa/Casablanca America/Asuncion America/Havana America/New_York America/Nuuk
	America/Santiago America/Sao_Paulo America/St_Johns Antarctica/Casey Antarctica/Troll Asia/Amman
	Asia/Beirut Asia/Gaza Asia/Kathmandu Asia/Kolkata Asia/Pyongyang Asia/Tehran Atlantic/Azores
	Australia/Adelaide Australia/Lord_Howe Europe/Dublin Europe/Moscow Europe/Paris Pacific/Apia
	Pacific/Chatham Pacific/Kiritimati Pacific/Pago_Pago`)

const (
	stretchesPerZone    = 6
	calendarsPerStretch = 8
)

func TestWindowsAgreeWithWatchingTheClocks(t *testing.T) {
	for seed, name := range oracleZones {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			for range stretchesPerZone {
				s := watch(randomMoment(random, zone(name)))
				for range calendarsPerStretch {
					s.check(t, s.randomCalendar(random))
				}
			}
		})
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// randomMoment returns the end of a month, or more often a change of the clocks if one is near.
func randomMoment(random *rand.Rand, zone *time.Location) time.Time {
	year := pick(random, 1980, 2005, 2025, 2037, 2100) + random.IntN(20)
	moment := time.Date(year, time.Month(1+random.IntN(12)), 1, 0, 0, 0, 0, zone)
	_, change := moment.ZoneBounds()
	if change.IsZero() || random.IntN(4) == 0 {
		return moment
	}
	return change.Truncate(time.Minute)
}

// A stretch is what a zone's clocks showed in the days around some moment.
type stretch struct {
	middle  time.Time
	minutes []minute
}

type minute struct {
	at time.Time
	// reached has the readings that the clocks have now passed for the first time: none after
	// they went back, and many when they jump.
	reached []time.Time
}

// readingOf returns the time in UTC that has the same date and time of day.
func readingOf(t time.Time) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), 0, 0, time.UTC)
}

func watch(middle time.Time) stretch {
	s := stretch{middle: middle}
	first := middle.Add(-2 * day)
	highest := readingOf(first)
	for now := first; now.Before(middle.Add(2 * day)); now = now.Add(time.Minute) {
		m := minute{at: now}
		for reading := readingOf(now); highest.Before(reading); {
			highest = highest.Add(time.Minute)
			m.reached = append(m.reached, highest)
		}
		s.minutes = append(s.minutes, m)
	}
	return s
}

// randomCalendar returns one that is likely to turn near the middle of the stretch.
func (s stretch) randomCalendar(random *rand.Rand) calendar.Calendar {
	c := calendar.Calendar{Zone: s.middle.Location()}
	if random.IntN(3) == 0 {
		c.Months = pick(random, 1, 1, 3, 12)
	} else {
		c.Period = time.Minute * pick[time.Duration](random, 20, 60, 72, 80, 90, 120, 360, 720, 1440, 1440, 2880, 10080)
	}
	if random.IntN(2) == 0 {
		return c
	}

	nearby := s.middle.Add(time.Duration(random.IntN(17)-8) * 15 * time.Minute)
	monthsAway := time.Month(pick(random, -48, -12, -3, -1, 1, 3, 12))
	dayOfMonth := pick(random, nearby.Day(), nearby.Day(), 29, 31)
	return from(time.Date(nearby.Year(), nearby.Month()+monthsAway, dayOfMonth, nearby.Hour(), nearby.Minute(), 0, 0, c.Zone), c)
}

// edges returns the times within the stretch at which the calendar's windows turn.
func (s stretch) edges(c calendar.Calendar) []time.Time {
	start := time.UnixMicro(c.StartMicros).In(c.Zone)
	origin := at("1970-01-01 00:00 Z")
	if c.HasStart {
		origin = readingOf(start)
	} else if c.Period == week {
		origin = at("2024-01-01 00:00 Z") // a Monday
	}

	var edges []time.Time
	var lastMidnight time.Time
	for _, m := range s.minutes {
		var turns bool
		switch {
		case c.HasStart && c.Period%day != 0:
			turns = m.at.Sub(start)%c.Period == 0
		case c.Months == 0 && c.Period <= time.Hour:
			if m.reachesEdge(calendar.Calendar{Period: day}, origin) {
				lastMidnight = m.at
			}
			turns = !lastMidnight.IsZero() && m.at.Sub(lastMidnight)%c.Period == 0
		default:
			turns = m.reachesEdge(c, origin)
		}
		if turns {
			edges = append(edges, m.at)
		}
	}
	return edges
}

func (m minute) reachesEdge(c calendar.Calendar, origin time.Time) bool {
	for _, reading := range m.reached {
		if isEdge(c, origin, reading) {
			return true
		}
	}
	return false
}

func isEdge(c calendar.Calendar, origin, reading time.Time) bool {
	seconds := reading.Unix() - origin.Unix()
	if c.Months == 0 {
		return seconds%int64(c.Period/time.Second) == 0
	}
	if sameTimeOfDay := seconds%int64(day/time.Second) == 0; !sameTimeOfDay {
		return false
	}
	monthsApart := 12*(reading.Year()-origin.Year()) + int(reading.Month()-origin.Month())
	monthIsTooShort := reading.Day() < origin.Day() && reading.Add(day).Day() == 1
	return monthsApart%c.Months == 0 && (reading.Day() == origin.Day() || monthIsTooShort)
}

// check compares the calendar with the oracle, from a day before the middle to a day after it.
func (s stretch) check(t *testing.T, c calendar.Calendar) {
	t.Helper()
	moment := s.middle.Add(-day + time.Minute)
	last := s.middle.Add(day)
	for _, edge := range s.edges(c) {
		if !edge.After(moment) || moment.After(last) {
			continue
		}
		for ; moment.Before(edge); moment = moment.Add(s.stride(moment)) {
			wantWindowEnd(t, c, moment, edge)
		}
		wantWindowEnd(t, c, edge.Add(-time.Nanosecond), edge)
		wantSpansToMeet(t, c, edge)
		moment = edge
	}

	if end := time.Unix(0, c.WindowEnd(moment.UnixNano())); moment.Before(last) && end.Before(last) {
		t.Fatalf("%+v: a window ends at %v, where the clocks show no edge", c, end.In(c.Zone))
	}
}

// stride is short in the hours when the clocks may have changed.
func (s stretch) stride(moment time.Time) time.Duration {
	if moment.Sub(s.middle).Abs() < 4*time.Hour {
		return 7 * time.Minute
	}
	return time.Hour
}

// wantSpansToMeet checks what a store relies on if it picks the window by itself.
func wantSpansToMeet(t *testing.T, c calendar.Calendar, edge time.Time) {
	t.Helper()
	moment := edge.UnixNano()
	start, end := c.Span(moment)
	if moment < start || moment >= end {
		t.Fatalf("%+v: the span of %v doesn't hold it", c, edge)
	}
	if _, endBefore := c.Span(start - 1); c.Step() == 0 && endBefore != start {
		t.Fatalf("%+v: the span of %v doesn't follow the one before", c, edge)
	}

	// Some zones once went back by more than two hours, but no store decides in the past.
	const lastYearOfLargeChanges = 2023
	if length := time.Duration(c.WindowEnd(moment) - moment); edge.Year() > lastYearOfLargeChanges && length > c.Longest() {
		t.Fatalf("%+v: the window from %v lasts %v, above %v", c, edge, length, c.Longest())
	}
}

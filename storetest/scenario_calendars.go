package storetest

import (
	"time"

	"github.com/ratelimit/ratelimit"
)

// A timetable is a policy of one token, and the times at which some windows in a row begin.
type timetable struct {
	what   string
	policy ratelimit.Policy
	edges  []string // such as "2060-03-28 00:00 +01:00"
}

// wantTimetables checks each window at its first and last moment. The clock only goes forward,
// so the timetables must be in order.
func (f *fixture) wantTimetables(timetables ...timetable) {
	f.Helper()
	for _, table := range timetables {
		f.use(policies{"default": table.policy})
		c := check{Key: table.what}
		f.sleepUntil(f.parseTime(table.edges[0]))
		for _, edge := range table.edges[1:] {
			what := table.what + ", the window until " + edge
			end := f.parseTime(edge)
			first := f.allow(c)
			f.want(what+": the first request", first.Allowed, true)
			f.want(what+": its length", first.ResetAfter, end.Sub(f.now()))

			f.sleepUntil(end.Add(-f.tick))
			f.want(what+": the wait at its last moment", f.allow(c).RetryAfter, f.tick)
			f.sleep(f.tick)
		}
	}
}

func (f *fixture) parseTime(text string) time.Time {
	f.Helper()
	parsed, err := time.Parse("2006-01-02 15:04 Z07:00", text)
	f.must(err)
	return parsed
}

func (f *fixture) sleepUntil(at time.Time) {
	f.Helper()
	if at.Before(f.now()) {
		f.Fatalf("%v has passed", at)
	}
	f.sleep(at.Sub(f.now()))
}

func daysTurnAtLocalMidnight(f *fixture) {
	daily := ratelimit.FixedWindow(1, day)
	f.wantTimetables(
		timetable{"a half-hour zone", daily.In(kolkata), []string{
			"2060-02-28 00:00 +05:30", "2060-02-29 00:00 +05:30", "2060-03-01 00:00 +05:30",
		}},
		timetable{"a midnight that is skipped", daily.In(havana), []string{
			"2060-03-13 00:00 -05:00", "2060-03-14 01:00 -04:00", "2060-03-15 00:00 -04:00",
		}},
		timetable{"23 hours", daily.In(paris), []string{
			"2060-03-28 00:00 +01:00", "2060-03-29 00:00 +02:00",
		}},
		timetable{"25 hours", daily.In(paris), []string{
			"2060-10-31 00:00 +02:00", "2060-11-01 00:00 +01:00",
		}},
		timetable{"a midnight that is repeated", daily.In(havana), []string{
			"2060-11-06 00:00 -04:00", "2060-11-07 00:00 -04:00", "2060-11-08 00:00 -05:00",
		}},
	)
}

func partsOfADayFollowAZone(f *fixture) {
	hourly := ratelimit.FixedWindow(1, time.Hour)
	sixHourly := ratelimit.FixedWindow(1, 6*time.Hour)
	f.wantTimetables(
		timetable{"hours in a half-hour zone", hourly.In(kolkata), []string{
			"2060-02-01 23:00 +05:30", "2060-02-02 00:00 +05:30", "2060-02-02 01:00 +05:30",
		}},
		timetable{"six hours in spring", sixHourly.In(paris), []string{
			"2060-03-28 00:00 +01:00", "2060-03-28 06:00 +02:00", "2060-03-28 12:00 +02:00",
		}},
		timetable{"the end of a day of 24.5 hours", hourly.In(lordHowe), []string{
			"2060-04-04 22:30 +10:30", "2060-04-04 23:30 +10:30", "2060-04-05 00:00 +10:30", "2060-04-05 01:00 +10:30",
		}},
		timetable{"an hour that is repeated", hourly.In(paris), []string{
			"2060-10-31 02:00 +02:00", "2060-10-31 02:00 +01:00", "2060-10-31 03:00 +01:00",
		}},
		timetable{"six hours in autumn", sixHourly.In(havana), []string{
			"2060-11-07 00:00 -04:00", "2060-11-07 06:00 -05:00",
		}},
	)
}

func longWindowsFollowAZone(f *fixture) {
	quarterly := ratelimit.Monthly(1)
	quarterly.Months = 3
	f.wantTimetables(
		timetable{"weeks from Monday", ratelimit.FixedWindow(1, week).In(paris), []string{
			"2060-03-22 00:00 +01:00", "2060-03-29 00:00 +02:00",
		}},
		timetable{"months", ratelimit.Monthly(1).In(paris), []string{
			"2060-10-01 00:00 +02:00", "2060-11-01 00:00 +01:00",
		}},
		timetable{"quarters", quarterly, []string{
			"2061-01-01 00:00 Z", "2061-04-01 00:00 Z", "2061-07-01 00:00 Z",
		}},
		timetable{"years", ratelimit.Yearly(1).In(kolkata), []string{
			"2063-01-01 00:00 +05:30", "2064-01-01 00:00 +05:30", "2065-01-01 00:00 +05:30",
		}},
	)
}

func windowsRunFromAStart(f *fixture) {
	the31st := time.Date(2026, time.August, 31, 9, 30, 0, 0, paris)
	leapDay := time.Date(2024, time.February, 29, 0, 0, 0, 0, time.UTC)
	halfPastTwo := time.Date(2026, time.June, 1, 2, 30, 0, 0, paris)
	yetToCome := time.Date(2070, time.January, 15, 0, 7, 0, 0, time.UTC)
	f.wantTimetables(
		timetable{"months from the 31st", ratelimit.Monthly(1).From(the31st), []string{
			"2060-01-31 09:30 +01:00", "2060-02-29 09:30 +01:00", "2060-03-31 09:30 +02:00", "2060-04-30 09:30 +02:00",
		}},
		timetable{"months before the start", ratelimit.Monthly(1).From(yetToCome), []string{
			"2060-05-15 00:07 Z", "2060-06-15 00:07 Z",
		}},
		timetable{"hours before the start", ratelimit.FixedWindow(1, time.Hour).From(yetToCome), []string{
			"2060-07-01 23:07 Z", "2060-07-02 00:07 Z",
		}},
		timetable{"a time of day that is repeated", ratelimit.FixedWindow(1, day).From(halfPastTwo), []string{
			"2060-10-30 02:30 +02:00", "2060-10-31 02:30 +02:00", "2060-11-01 02:30 +01:00",
		}},
		timetable{"a time of day that is skipped", ratelimit.FixedWindow(1, day).From(halfPastTwo), []string{
			"2061-03-26 02:30 +01:00", "2061-03-27 03:00 +02:00", "2061-03-28 02:30 +02:00",
		}},
		timetable{"years from 29 February", ratelimit.Yearly(1).From(leapDay), []string{
			"2063-02-28 00:00 Z", "2064-02-29 00:00 Z", "2065-02-28 00:00 Z",
		}},
	)
}

func windowBeginsWithTheFirstRequest(f *fixture) {
	f.useText("default = 2/minute fixed from first request")
	f.peek(check{})
	f.sleep(50 * time.Second)
	f.want("the first window", f.allow(check{}).ResetAfter, time.Minute)
	f.sleep(20 * time.Second)
	f.want("past the clock's minute", f.admitted(3, check{}), 1)
	f.want("the wait", f.allow(check{}).RetryAfter, 40*time.Second)

	f.sleep(55 * time.Second)
	f.want("the next window", f.allow(check{}).ResetAfter, time.Minute)
}

func moveToFirstRequestEndsNothingEarly(f *fixture) {
	f.use(policies{
		"default":       ratelimit.FixedWindow(1000, day).FromFirstRequest(),
		"default.local": ratelimit.FixedWindow(1000, day).In(time.UTC),
		"default.small": ratelimit.FixedWindow(10, 16*time.Hour),
	})

	f.sleep(21 * time.Hour)
	f.allow(check{Key: "moves", Plan: "local", Cost: 1000})
	f.want("the wait after a day on a calendar", f.allow(check{Key: "moves"}).RetryAfter, 3*time.Hour)

	// A request under the small plan must not date the large one's window back.
	total := 0
	for range 8 * 6 {
		total += f.admitted(1, check{Plan: "small"})
		total += 999 * f.admitted(1, check{Cost: 999})
		f.sleep(4 * time.Hour)
	}
	f.want("in eight days", total, 8000)
}

// fixedAndFirstRequestTurnTogether is a rolling deploy from one to the other.
func fixedAndFirstRequestTurnTogether(f *fixture) {
	f.useText("default = 7/minute fixed; default.new = 7/minute fixed from first request")

	total := 0
	for range 9 {
		for _, plan := range []string{"", "new"} {
			total += f.admitted(1, check{Plan: plan})
			f.sleep(10 * time.Second)
		}
	}
	f.want("of six calls a minute", total, 18)
}

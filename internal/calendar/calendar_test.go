package calendar_test

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/ratelimit/ratelimit/internal/calendar"
)

const (
	day  = 24 * time.Hour
	week = 7 * day
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func zone(name string) *time.Location { return must(time.LoadLocation(name)) }

func at(text string) time.Time { return must(time.Parse("2006-01-02 15:04 Z07:00", text)) }

func every(period time.Duration, zoneName string) calendar.Calendar {
	return calendar.Calendar{Zone: zone(zoneName), Period: period}
}

func months(n int, zoneName string) calendar.Calendar {
	return calendar.Calendar{Zone: zone(zoneName), Months: n}
}

func from(start time.Time, c calendar.Calendar) calendar.Calendar {
	c.HasStart = true
	c.StartMicros = start.UnixMicro()
	return c
}

func wantWindowEnd(t *testing.T, c calendar.Calendar, moment, want time.Time) {
	t.Helper()
	if got := time.Unix(0, c.WindowEnd(moment.UnixNano())); !got.Equal(want) {
		t.Fatalf("%+v: at %v the window ends at %v, want %v", c, moment.In(c.Zone), got.In(c.Zone), want.In(c.Zone))
	}
}

func TestWindowsTurnAtTheseTimes(t *testing.T) {
	for name, test := range map[string]struct {
		calendar calendar.Calendar
		edges    []string
	}{
		"a day of 23 hours": {every(day, "America/New_York"), []string{
			"2024-03-10 00:00 -05:00", "2024-03-11 00:00 -04:00",
		}},
		"a day of 25 hours": {every(day, "America/New_York"), []string{
			"2024-11-03 00:00 -04:00", "2024-11-04 00:00 -05:00",
		}},
		"a midnight that is skipped": {every(day, "America/Santiago"), []string{
			"2024-09-07 00:00 -04:00", "2024-09-08 01:00 -03:00", "2024-09-09 00:00 -03:00",
		}},
		"clocks that go back as they reach midnight": {every(day, "America/Santiago"), []string{
			"2024-04-06 00:00 -03:00", "2024-04-07 00:00 -04:00",
		}},
		"a midnight that is repeated": {every(day, "America/Havana"), []string{
			"2024-11-02 00:00 -04:00", "2024-11-03 00:00 -04:00", "2024-11-04 00:00 -05:00",
		}},
		"clocks that go back into yesterday": {every(day, "America/St_Johns"), []string{
			"2010-11-06 00:00 -02:30", "2010-11-07 00:00 -02:30", "2010-11-08 00:00 -03:30",
		}},
		"a date that is skipped": {every(day, "Pacific/Apia"), []string{
			"2011-12-29 00:00 -10:00", "2011-12-31 00:00 +14:00", "2012-01-01 00:00 +14:00",
		}},
		"hours in a half-hour zone": {every(time.Hour, "Asia/Kolkata"), []string{
			"2024-02-29 23:00 +05:30", "2024-03-01 00:00 +05:30", "2024-03-01 01:00 +05:30",
		}},
		"an hour that is skipped": {every(time.Hour, "Europe/Paris"), []string{
			"2024-03-31 01:00 +01:00", "2024-03-31 03:00 +02:00", "2024-03-31 04:00 +02:00",
		}},
		"an hour that is repeated": {every(time.Hour, "Europe/Paris"), []string{
			"2024-10-27 02:00 +02:00", "2024-10-27 02:00 +01:00", "2024-10-27 03:00 +01:00",
		}},
		"hours after a change of half an hour": {every(time.Hour, "Australia/Lord_Howe"), []string{
			"2024-04-07 22:30 +10:30", "2024-04-07 23:30 +10:30", "2024-04-08 00:00 +10:30",
		}},
		"six hours in spring": {every(6*time.Hour, "Europe/Paris"), []string{
			"2024-03-31 00:00 +01:00", "2024-03-31 06:00 +02:00", "2024-03-31 12:00 +02:00",
		}},
		"six hours in autumn": {every(6*time.Hour, "Europe/Paris"), []string{
			"2024-10-27 00:00 +02:00", "2024-10-27 06:00 +01:00", "2024-10-27 12:00 +01:00",
		}},
		"clocks that go back past two edges": {every(72*time.Minute, "Antarctica/Troll"), []string{
			"2024-10-27 01:12 +02:00", "2024-10-27 02:24 +02:00", "2024-10-27 03:36 Z",
		}},
		"weeks from Monday": {every(week, "Asia/Tokyo"), []string{
			"2024-12-30 00:00 +09:00", "2025-01-06 00:00 +09:00",
		}},
		"quarters": {months(3, "Europe/Paris"), []string{
			"2024-01-01 00:00 +01:00", "2024-04-01 00:00 +02:00", "2024-07-01 00:00 +02:00",
		}},
		"months from the 31st": {from(at("2023-12-31 09:30 Z"), months(1, "UTC")), []string{
			"2024-01-31 09:30 Z", "2024-02-29 09:30 Z", "2024-03-31 09:30 Z", "2024-04-30 09:30 Z", "2024-05-31 09:30 Z",
		}},
		"years from 29 February": {from(at("2024-02-29 00:00 Z"), months(12, "UTC")), []string{
			"2027-02-28 00:00 Z", "2028-02-29 00:00 Z", "2029-02-28 00:00 Z",
		}},
		"2100 is no leap year": {from(at("2024-02-29 00:00 Z"), months(48, "UTC")), []string{
			"2096-02-29 00:00 Z", "2100-02-28 00:00 Z", "2104-02-29 00:00 Z",
		}},
		"months before the start": {from(at("2030-03-31 00:00 Z"), months(1, "UTC")), []string{
			"2030-01-31 00:00 Z", "2030-02-28 00:00 Z", "2030-03-31 00:00 Z", "2030-04-30 00:00 Z",
		}},
		"days before a distant start": {from(at("9000-01-01 08:00 Z"), every(day, "UTC")), []string{
			"2024-01-01 08:00 Z", "2024-01-02 08:00 Z",
		}},
		"hours from a start go by elapsed time": {from(at("2024-11-01 00:07 Z"), every(6*time.Hour, "Europe/Paris")), []string{
			"2024-10-26 18:07 Z", "2024-10-27 00:07 Z", "2024-10-27 06:07 Z",
		}},
		"hours from a start long ago": {from(at("0002-01-01 00:07 Z"), every(time.Hour, "UTC")), []string{
			"2024-01-01 00:07 Z", "2024-01-01 01:07 Z",
		}},
		"a skipped time of day after 2037": {from(at("2024-01-01 02:30 +01:00"), every(day, "Europe/Paris")), []string{
			"2060-03-27 02:30 +01:00", "2060-03-28 03:00 +02:00", "2060-03-29 02:30 +02:00",
		}},
		"a repeated time of day after 2037": {from(at("2024-01-01 02:30 +01:00"), every(day, "Europe/Paris")), []string{
			"2060-10-30 02:30 +02:00", "2060-10-31 02:30 +02:00", "2060-11-01 02:30 +01:00",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			for i := range len(test.edges) - 1 {
				start, end := at(test.edges[i]), at(test.edges[i+1])
				const moments = 50
				for moment := start; moment.Before(end); moment = moment.Add(end.Sub(start) / moments) {
					wantWindowEnd(t, test.calendar, moment, end)
				}
				wantWindowEnd(t, test.calendar, end.Add(-time.Nanosecond), end)
			}
		})
	}
}

func TestHashTellsCalendarsApart(t *testing.T) {
	signedUp := at("2024-01-31 00:00 Z")
	seen := map[uint64]calendar.Calendar{}
	for _, c := range []calendar.Calendar{
		every(day, "UTC"),
		every(day, "Europe/Paris"),
		every(week, "Europe/Paris"),
		months(1, "UTC"),
		months(12, "UTC"),
		from(signedUp, months(1, "UTC")),
		from(signedUp.Add(day), months(1, "UTC")),
	} {
		if other, taken := seen[c.Hash()]; taken {
			t.Errorf("%+v has the hash of %+v", c, other)
		}
		seen[c.Hash()] = c

		reloaded := c
		reloaded.Zone = zone(c.Zone.String())
		if reloaded.Hash() != c.Hash() {
			t.Errorf("%+v has another hash once its zone is loaded again", c)
		}
	}
}

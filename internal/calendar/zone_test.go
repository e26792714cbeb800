package calendar_test

import (
	"strings"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/calendar"
)

var zoneNames = map[string]string{
	"Europe/Paris":           "Europe/Paris",
	"europe/paris":           "Europe/Paris",
	"AMERICA/NEW_YORK":       "America/New_York",
	"america/port-au-prince": "America/Port-au-Prince",
	"etc/gmt+5":              "Etc/GMT+5",
	"utc":                    "UTC",
	"+05:30":                 "+05:30",
	"UTC-3":                  "-03:00",
	"gmt+0545":               "+05:45",
	"-00:00:30":              "-00:00:30",
	"-00:00":                 "UTC",
	"+23:59":                 "+23:59",
}

func TestAZoneIsReadInAnySpelling(t *testing.T) {
	for text, want := range zoneNames {
		parsed, err := calendar.ParseZone(text)
		if err != nil {
			t.Errorf("%s: %v", text, err)
		} else if got := calendar.ZoneName(parsed); !strings.EqualFold(got, want) {
			t.Errorf("%s is read as %s, want %s", text, got, want)
		}
	}
}

func TestABadZoneIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"Europe/Pariss": `"Europe/Pariss" is unknown`,
		"Europe":        "time/tzdata",
		"":              `"" is unknown`,
		"+05:60":        `"+05:60" is unknown`,
		"+25":           "+25 hours",
	} {
		if _, err := calendar.ParseZone(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want it to say %q", text, err, want)
		}
	}
}

func TestAFixedZoneIsNotNamedAfterAnother(t *testing.T) {
	for want, fixed := range map[string]*time.Location{
		"+01:00": time.FixedZone("Europe/Paris", 3600),
		"+02:00": time.FixedZone("UTC", 7200),
		"-03:30": time.FixedZone("", -12600),
		"UTC":    time.FixedZone("Zero", 0),
	} {
		if got := calendar.ZoneName(fixed); got != want {
			t.Errorf("the zone %q is named %s, want %s", fixed, got, want)
		}
	}
}

func FuzzParseZone(f *testing.F) {
	for text := range zoneNames {
		f.Add(text)
	}
	for _, text := range []string{"", "Local", "+24", "-23:59:59", "Europe//Paris"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := calendar.ParseZone(text)
		if err != nil {
			return
		}

		name := calendar.ZoneName(parsed)
		again, err := calendar.ParseZone(name)
		if err != nil {
			t.Fatalf("%q is named %q: %v", text, name, err)
		}
		for _, moment := range []time.Time{at("2030-01-15 12:00 Z"), at("2030-07-15 12:00 Z")} {
			_, offset := moment.In(parsed).Zone()
			if _, got := moment.In(again).Zone(); got != offset {
				t.Errorf("%q has the offset %d, but its name %q has %d", text, offset, name, got)
			}

			days := calendar.Calendar{Zone: parsed, Period: day}
			if left := time.Unix(0, days.WindowEnd(moment.UnixNano())).Sub(moment); left <= 0 || left > days.Longest() {
				t.Errorf("in %q, the day of %v ends after %v", text, moment, left)
			}
		}
	})
}

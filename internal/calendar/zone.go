package calendar

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

// zones holds each zone that has been read, by its proper name. A file of many plans then
// reads a zone once, and equal texts give equal policies.
var zones sync.Map

var (
	offsetPattern = regexp.MustCompile(`^(?i:UTC|GMT)?([-+])(\d\d?)(?::?([0-5]\d)(?::([0-5]\d))?)?$`)
	wordOfName    = regexp.MustCompile(`[A-Za-z]+`)
)

// ParseZone reads a name such as "Europe/Paris", in any letter case, or an offset such as "+05:30".
func ParseZone(text string) (*time.Location, error) {
	if parts := offsetPattern.FindStringSubmatch(text); parts != nil {
		return parseOffset(parts[1], parts[2], parts[3], parts[4])
	}
	for _, name := range []string{text, usualSpelling(text), strings.ToUpper(text)} {
		if zone := load(name); zone != nil {
			return zone, nil
		}
	}
	return nil, fmt.Errorf(`time zone %.64q is unknown; write one such as "Europe/Paris" or "+05:30", `+
		`and import _ "time/tzdata" if this machine has no zone files`, text)
}

// load returns nil if there is no such zone.
func load(name string) *time.Location {
	if zone, known := zones.Load(name); known {
		return zone.(*time.Location)
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" {
		return nil
	}
	kept, _ := zones.LoadOrStore(name, zone)
	return kept.(*time.Location)
}

// usualSpelling capitalises a name as the zone database does.
func usualSpelling(name string) string {
	return wordOfName.ReplaceAllStringFunc(strings.ToLower(name), func(word string) string {
		switch word {
		case "au", "es", "of":
			return word
		case "gmt", "us", "utc":
			return strings.ToUpper(word)
		}
		return strings.ToUpper(word[:1]) + word[1:]
	})
}

func parseOffset(sign string, hoursMinutesSeconds ...string) (*time.Location, error) {
	seconds := 0
	for _, digits := range hoursMinutesSeconds {
		n, _ := strconv.Atoi(digits) // A part that is left out is 0.
		seconds = seconds*60 + n
	}
	if time.Duration(seconds)*time.Second > day {
		return nil, fmt.Errorf("an offset of %s%s hours is over a day", sign, hoursMinutesSeconds[0])
	}
	if sign == "-" {
		seconds = -seconds
	}
	return FixedZone(seconds), nil
}

// FixedZone returns the zone that is always that many seconds east of UTC.
func FixedZone(offset int) *time.Location {
	if offset == 0 {
		return time.UTC
	}
	name := offsetName(offset)
	zone, _ := zones.LoadOrStore(name, time.FixedZone(name, offset))
	return zone.(*time.Location)
}

func offsetName(offset int) string {
	layout := "-07:00"
	if offset%60 != 0 {
		layout = "-07:00:00"
	}
	sign := "+"
	if offset < 0 {
		sign = "-"
	}
	return sign + time.Time{}.In(time.FixedZone("", max(offset, -offset))).Format(layout)[1:]
}

// ZoneName returns what [ParseZone] reads as the same zone.
func ZoneName(zone *time.Location) string {
	offset, fixed := fixedOffset(zone)
	if !fixed {
		return zone.String()
	}
	// A zone from time.FixedZone can have any name, even that of another.
	if named := load(zone.String()); named != nil {
		if namedOffset, namedIsFixed := fixedOffset(named); namedIsFixed && namedOffset == offset {
			return zone.String()
		}
	}
	if offset == 0 {
		return "UTC"
	}
	return offsetName(offset)
}

func fixedOffset(zone *time.Location) (offset int, fixed bool) {
	t := time.Unix(0, 0).In(zone)
	start, end := t.ZoneBounds()
	_, offset = t.Zone()
	return offset, start.IsZero() && end.IsZero()
}

package ratelimit

import (
	"strings"
	"time"
)

const (
	oneDay  = 24 * time.Hour
	oneWeek = 7 * oneDay
)

// unitSpellings holds the units of time that a policy's text may use, in the singular.
var unitSpellings = map[string]time.Duration{
	"us": time.Microsecond, "µs": time.Microsecond, "microsecond": time.Microsecond,
	"ms": time.Millisecond, "millisecond": time.Millisecond,
	"s": time.Second, "sec": time.Second, "second": time.Second,
	"m": time.Minute, "min": time.Minute, "minute": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
	"d": oneDay, "day": oneDay,
	"w": oneWeek, "week": oneWeek,
}

// rateAbbreviations holds the words that stand for "requests per" a unit.
var rateAbbreviations = map[string]time.Duration{"rps": time.Second, "rpm": time.Minute, "rph": time.Hour, "rpd": oneDay}

// countedThings holds the words that may follow a count, in the singular. A word such as
// "million" or "MB" would change the count, so only these are passed over.
var countedThings = map[string]bool{
	"r": true, "req": true, "request": true, "call": true, "token": true, "hit": true, "attempt": true, "time": true,
}

// lookUpUnit returns the unit of time that a lower-case word names, in the singular
// or the plural.
func lookUpUnit(word string) (time.Duration, bool) {
	if unit, ok := unitSpellings[word]; ok {
		return unit, true
	}

	// A unit of one letter has no plural: "hrs" is hours, but "hs" is a mistake.
	singular := strings.TrimSuffix(word, "s")
	if len(singular) <= 1 || strings.HasSuffix(singular, "s") {
		return 0, false
	}
	unit, ok := unitSpellings[singular]
	return unit, ok
}

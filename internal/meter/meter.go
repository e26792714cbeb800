// Package meter counts one key's tokens as time passes. It holds the packed
// [State], the arithmetic of each algorithm, and the stored form. Package driver
// builds a store's actions from these steps.
//
// Times are nanoseconds since the Unix epoch. Given a clock that ticks in
// microseconds, every stored time is a whole microsecond and every unpacked number
// fits a float64. That lets redisstore's script mirror this package exactly, so a
// change here needs the same change there.
package meter

import (
	"strconv"
	"time"
)

// The bounds within which the arithmetic is exact.
const (
	MaxLimit        = 1 << 40
	MaxSlidingLimit = 1<<(slidingCountBits-1) - 1 // leaves the count room for a debt
	MaxRate         = 1e12                        // tokens a second
	MaxSpan         = 36525 * day

	// MaxSpent is the most tokens that a state holds, a debt included.
	MaxSpent = 1 << 43

	// maxProduct bounds a bucket's tokens times its period in microseconds. Such a
	// pair fits in one word, and its product is exact in a float64.
	maxProduct = 1 << 52
)

const (
	day   = 24 * time.Hour
	micro = int64(time.Microsecond)

	microsInSecond = int64(time.Second / time.Microsecond)
)

// An Algorithm is a way of counting.
type Algorithm uint8

// These numbers are part of the stored format. Never change or reuse one.
const (
	Bucket  Algorithm = 0
	Fixed   Algorithm = 1
	Sliding Algorithm = 2
	Monthly Algorithm = 3

	// These two need format version 2.
	OnCalendar   Algorithm = 4 // fixed windows whose ends the caller gives
	FirstRequest Algorithm = 5 // fixed windows that begin with their first charge

	lastAlgorithm = FirstRequest
)

func (a Algorithm) String() string {
	switch a {
	case Bucket:
		return "bucket"
	case Fixed:
		return "fixed"
	case Sliding:
		return "sliding"
	case Monthly:
		return "monthly"
	case OnCalendar:
		return "calendar"
	case FirstRequest:
		return "first-request"
	}
	return "Algorithm(" + strconv.Itoa(int(a)) + ")"
}

// A Scale is the part of a rule that says how tokens are counted.
type Scale struct {
	Algorithm Algorithm
	Limit     int64
	// Tokens is what a bucket gains each period. For OnCalendar it is a [CalendarTag], and
	// for other windows 0.
	Tokens int64
	// Period is nanoseconds, in whole microseconds. It is 0 for Monthly. For OnCalendar it is
	// whole seconds that no window outlasts.
	Period int64
}

// CalendarTag returns the number by which a state tells a calendar from others. If two have
// the same, a key that changes between them finishes its window on the old one.
func CalendarTag(hash uint64) int64 { return int64(hash%calendarTagModulus) + 1 }

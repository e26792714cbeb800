package driver

import (
	"time"

	"github.com/ratelimit/ratelimit/internal/meter"
)

// An Algorithm is a way of counting. Its number is stored, and never changes.
type Algorithm uint8

// The algorithms.
const (
	Bucket  = Algorithm(meter.Bucket)  // 0
	Fixed   = Algorithm(meter.Fixed)   // 1
	Sliding = Algorithm(meter.Sliding) // 2
	Monthly = Algorithm(meter.Monthly) // 3

	OnCalendar   = Algorithm(meter.OnCalendar)   // 4: fixed windows that follow Rule.Calendar
	FirstRequest = Algorithm(meter.FirstRequest) // 5: fixed windows that begin with their first charge
)

// String returns "bucket", "fixed", "sliding", "monthly", "calendar" or "first-request".
func (a Algorithm) String() string { return meter.Algorithm(a).String() }

// A Rule is a valid policy in whole numbers. The limiter makes it, and a store must
// not change it. Equal rules need not have one address.
type Rule struct {
	Name      string // usage belongs to this name and a key
	Label     string // the policy's full name, with its plan
	Algorithm Algorithm
	Limit     int64
	Cost      int64 // of a usual request; at least 1
	// Tokens is what a bucket gains each Period. For OnCalendar it is a tag that tells calendars
	// apart, and for other algorithms it is 0.
	Tokens int64
	// Period is in whole microseconds. For Monthly it is 0, and for OnCalendar it is a time that
	// no window outlasts.
	Period   time.Duration
	Lockout  time.Duration // whole microseconds
	Calendar *Calendar     // nil unless OnCalendar
	DryRun   bool
	Leased   bool // the limiter may take many tokens at once; a store needn't know
	// Uncounted is set for a rule under which only a block refuses. A Take or an Adjust
	// leaves the state as it is.
	Uncounted bool
}

func (r *Rule) scale() meter.Scale {
	return meter.Scale{
		Algorithm: meter.Algorithm(r.Algorithm),
		Limit:     r.Limit,
		Tokens:    r.Tokens,
		Period:    int64(r.Period),
	}
}

func (r *Rule) targetAt(now int64) meter.Target {
	return meter.Target{Scale: r.scale(), WindowEnd: r.Calendar.windowEnd(now)}
}

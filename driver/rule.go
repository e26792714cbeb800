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
)

// String returns "bucket", "fixed", "sliding" or "monthly".
func (a Algorithm) String() string { return meter.Algorithm(a).String() }

// A Rule is a valid policy in whole numbers. The limiter makes it, and a store must
// not change it.
type Rule struct {
	Name      string // usage belongs to this name and a key
	Label     string // the policy's full name, with its plan
	Algorithm Algorithm
	Limit     int64
	Cost      int64         // of a usual request; at least 1
	Tokens    int64         // that a bucket gains each Period; 0 for a window
	Period    time.Duration // whole microseconds; 0 for Monthly
	Lockout   time.Duration // whole microseconds
	DryRun    bool
}

func (r *Rule) scale() meter.Scale {
	return meter.Scale{
		Algorithm: meter.Algorithm(r.Algorithm),
		Limit:     r.Limit,
		Tokens:    r.Tokens,
		Period:    int64(r.Period),
	}
}

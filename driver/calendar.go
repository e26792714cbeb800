package driver

import (
	"time"

	"github.com/ratelimit/ratelimit/internal/calendar"
)

// A Calendar says where the windows of a rule turn. Only a store that doesn't call [Apply]
// needs to ask it.
type Calendar calendar.Calendar

// Span returns the stretch of time around at that is one window, or that [Calendar.Step] cuts
// into several. Spans follow each other with no gap.
func (c *Calendar) Span(at int64) (start, end int64) { return (*calendar.Calendar)(c).Span(at) }

// Step returns the length of the windows in a span, counted from its start; the last may be
// shorter. It is 0 if a span is one window.
func (c *Calendar) Step() time.Duration { return (*calendar.Calendar)(c).Step() }

// windowEnd returns the end of the window that holds now, or 0 if there is no calendar.
func (c *Calendar) windowEnd(now int64) int64 {
	if c == nil {
		return 0
	}
	return (*calendar.Calendar)(c).WindowEnd(now)
}

package admin

import (
	"fmt"
	"strings"
)

// A plot is drawn in the SVG viewBox of page.html, which is one unit wide for each
// step and plotHeight high. In SVG, y grows downwards.
const (
	plotHeight = 20.0

	// Every bar is at least minBarHeight high, so that a single refusal still shows.
	minBarHeight = 1.0

	// The height that is shared out by count leaves room for the minimums of three bars.
	scaledHeight = plotHeight - 3*minBarHeight
)

// plotPaths are the SVG paths of a plot's bars, one path for each result.
type plotPaths struct {
	Allowed     string
	Refused     string
	WouldRefuse string
}

// plot draws a stack of bars for each step, with the allowed checks at the bottom.
// The busiest step sets the scale.
func plot(recent [steps]counts) plotPaths {
	var busiest int64
	for _, c := range recent {
		busiest = max(busiest, c.sum())
	}

	var allowed, refused, wouldRefuse strings.Builder
	for x, c := range recent {
		stack := barStack{x: x, top: plotHeight, busiest: busiest}
		stack.draw(&allowed, c.Allowed)
		stack.draw(&refused, c.Refused)
		stack.draw(&wouldRefuse, c.WouldRefuse)
	}
	return plotPaths{Allowed: allowed.String(), Refused: refused.String(), WouldRefuse: wouldRefuse.String()}
}

// A barStack is the bars of one step.
type barStack struct {
	x       int     // the left edge
	top     float64 // the y at which the next bar starts
	busiest int64   // the count that fills scaledHeight
}

// draw puts a bar for count on top of the stack, and appends it to path.
func (s *barStack) draw(path *strings.Builder, count int64) {
	if count == 0 {
		return
	}
	height := minBarHeight + scaledHeight*float64(count)/float64(s.busiest)

	// A bar is a thick line: M moves to the middle of the step, and v draws upwards.
	fmt.Fprintf(path, "M%d.5 %.1fv-%.1f", s.x, s.top, height)
	s.top -= height
}

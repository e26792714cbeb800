package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
)

func TestThePictureOfAlgorithmsIsCurrent(t *testing.T) {
	const path = "../docs/algorithms.svg"
	svg := drawAlgorithms(t)
	if *update {
		noError(t, os.WriteFile(path, []byte(svg), 0o644))
	}
	if readFile(t, path) != svg {
		t.Error("the picture is out of date; run go test ./e2e -run Picture -update")
	}
}

// requestTimes returns the seconds at which one client sends a request.
func requestTimes() []float64 {
	spells := []struct{ from, to, every float64 }{
		{from: 2, to: 30, every: 12},   // a trickle
		{from: 49, to: 72, every: 0.8}, // a burst across the end of a minute
		{from: 125, to: 240, every: 3}, // after a pause, twice the allowed rate
	}
	var seconds []float64
	for _, spell := range spells {
		for at := spell.from; at < spell.to; at += spell.every {
			seconds = append(seconds, at)
		}
	}
	return seconds
}

// replay sends the client's requests on a fake clock, and returns the seconds at which
// the policy admitted and refused them.
func replay(t *testing.T, policyText string) (admitted, refused []float64) {
	synctest.Test(t, func(t *testing.T) {
		var policy ratelimit.Policy
		noError(t, policy.UnmarshalText([]byte(policyText)))
		l := ratelimit.InMemory(policy)

		start := time.Now()
		for _, second := range requestTimes() {
			due := start.Add(time.Duration(second * float64(time.Second)))
			time.Sleep(time.Until(due))
			d, err := l.Allow(t.Context(), ratelimit.Check{})
			noError(t, err)
			if d.Allowed {
				admitted = append(admitted, second)
			} else {
				refused = append(refused, second)
			}
		}
	})
	return admitted, refused
}

// The picture's layout, in pixels.
const (
	timelineLeft    = 170
	pixelsPerSecond = 2.7
	firstRowY       = 60
	rowHeight       = 46
	admittedMark    = -22 // up from the row's line
	refusedMark     = 9   // down from it
)

func drawAlgorithms(t *testing.T) string {
	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }

	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 920 300" font-family="sans-serif" font-size="14">`)
	draw(`<rect width="920" height="300" fill="#fff"/>`)
	draw(`<text x="%d" y="290">Tall blue: admitted. Short orange: refused.</text>`, timelineLeft)
	for minute := range 5 {
		x := int(xOf(float64(60 * minute)))
		draw(`<path d="M%d 25V265" stroke="#ddd"/><text x="%d" y="18" text-anchor="middle" fill="#555">%d:00</text>`,
			x, x, minute)
	}

	rows := []string{"10/minute", "10/minute burst 3", "10/minute fixed", "10/minute sliding", "10/minute lockout 1m"}
	for i, policyText := range rows {
		admitted, refused := replay(t, policyText)
		y := firstRowY + rowHeight*i
		draw(`<text x="10" y="%d">%s</text><text x="830" y="%d">%d of %d</text>`,
			y, policyText, y, len(admitted), len(admitted)+len(refused))
		draw(`<path d="%s" stroke="#0b62c4" stroke-width="1.5"/>`, marks(admitted, y, admittedMark))
		draw(`<path d="%s" stroke="#e07000" stroke-width="1.5"/>`, marks(refused, y, refusedMark))
	}
	draw(`</svg>`)
	return svg.String()
}

func xOf(second float64) float64 {
	return timelineLeft + second*pixelsPerSecond
}

// marks returns an SVG path with a vertical stroke at each of the seconds.
func marks(seconds []float64, y, length int) string {
	var path strings.Builder
	for _, second := range seconds {
		fmt.Fprintf(&path, "M%.1f %dv%d", xOf(second), y, length)
	}
	return path.String()
}

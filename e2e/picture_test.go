package e2e

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
)

var update = flag.Bool("update", false, "write the pictures in docs/ again")

// traffic is the seconds at which one client sends a request: a trickle, a burst
// across the end of a minute, a pause, and then twice the allowed rate.
func traffic() (seconds []float64) {
	for _, run := range [][3]float64{{2, 30, 12}, {49, 72, 0.8}, {125, 240, 3}} {
		for at := run[0]; at < run[1]; at += run[2] {
			seconds = append(seconds, at)
		}
	}
	return seconds
}

func TestThePictureOfAlgorithmsIsCurrent(t *testing.T) {
	rows := []string{"10/minute", "10/minute burst 3", "10/minute fixed", "10/minute sliding", "10/minute lockout 1m"}
	x := func(second float64) float64 { return 170 + second*2.7 }
	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 920 300" font-family="sans-serif" font-size="14">`)
	draw(`<rect width="920" height="300" fill="#fff"/>`)
	draw(`<text x="170" y="290">Tall blue: admitted. Short orange: refused.</text>`)
	for minute := range 5 {
		draw(`<path d="M%d 25V265" stroke="#ddd"/><text x="%[1]d" y="18" text-anchor="middle" fill="#555">%d:00</text>`, int(x(float64(60*minute))), minute)
	}
	for i, text := range rows {
		synctest.Test(t, func(t *testing.T) {
			var policy ratelimit.Policy
			noError(t, policy.UnmarshalText([]byte(text)))
			l, start, y := ratelimit.InMemory(policy), time.Now(), 60+46*i
			marks := map[bool][]string{}
			for _, at := range traffic() {
				time.Sleep(time.Until(start.Add(time.Duration(at * float64(time.Second)))))
				d, err := l.Allow(t.Context(), ratelimit.Check{})
				noError(t, err)
				marks[d.Allowed] = append(marks[d.Allowed], fmt.Sprintf("M%.1f %dv%d", x(at), y, map[bool]int{true: -22, false: 9}[d.Allowed]))
			}
			draw(`<text x="10" y="%d">%s</text><text x="830" y="%[1]d">%[3]d of %d</text>`, y, text, len(marks[true]), len(traffic()))
			draw(`<path d="%s" stroke="#0b62c4" stroke-width="1.5"/>`, strings.Join(marks[true], ""))
			draw(`<path d="%s" stroke="#e07000" stroke-width="1.5"/>`, strings.Join(marks[false], ""))
		})
	}
	draw(`</svg>`)

	const path = "../docs/algorithms.svg"
	if *update {
		noError(t, os.WriteFile(path, []byte(svg.String()), 0o644))
	}
	committed, err := os.ReadFile(path)
	noError(t, err)
	equal(t, "the picture is current (go test ./e2e -run Picture -update)", string(committed) == svg.String(), true)
}

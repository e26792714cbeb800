package storetest

import (
	"time"
)

// These scenarios set the clock back, so only Run has them.

func longStepBackCostsOneRefill(f *fixture) {
	for _, text := range []string{"100/s", "100/s fixed", "100/s sliding", "100/s fixed in +05:30", "100/s fixed from first request"} {
		f.useText("default = " + text)
		steady := check{Key: "steady " + text}
		spent := check{Key: "spent " + text, Cost: 100}
		halfOfTheLimit := func() (admitted int) {
			for range 30 {
				admitted += f.admitted(5, steady)
				f.sleep(100 * time.Millisecond)
			}
			return admitted
		}

		f.want(text+" before", halfOfTheLimit(), 150)
		f.allow(spent)
		f.sleep(-10 * time.Minute)
		wait := f.allow(spent).RetryAfter
		f.want(text+": a spent key waits, for at most a refill", 0 < wait && wait <= 2*time.Second, true)
		f.want(text+": after, all but a second's requests", halfOfTheLimit() >= 100, true)
		f.want(text+" later", halfOfTheLimit(), 150)
		f.want(text+": the spent key afterwards", f.allow(spent).Allowed, true)
	}
}

func lockoutFollowsALongStepBack(f *fixture) {
	f.useText("default = 1/s lockout 1m")
	f.allow(check{})
	f.sleep(-time.Hour)
	f.want("the wait", f.allow(check{}).RetryAfter, time.Minute)
	f.sleep(time.Minute)
	f.want("afterwards", f.allow(check{}).Allowed, true)
}

// shortStepsBackMintNothing is what two processes do whose clocks disagree.
func shortStepsBackMintNothing(f *fixture) {
	for text, step := range map[string]time.Duration{
		"10/minute":                          time.Minute,
		"10/minute fixed":                    time.Minute,
		"10/minute sliding":                  time.Minute,
		"10/minute fixed in +05:30":          time.Minute,
		"10/minute fixed from first request": time.Minute,
		"10/10ms":                            time.Second,
	} {
		f.useText("default = " + text)
		c := check{Key: text}

		total := 0
		for range 5 {
			total += f.admitted(11, c)
			f.sleep(-step)
			total += f.admitted(11, c)
			f.sleep(step)
		}
		f.want(text, total, 10)
	}
}

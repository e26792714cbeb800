package ratelimit

import (
	"net/http"
	"strconv"
	"strings"
	"time"
)

// longestRetryAfter keeps one wrong answer of an upstream from stopping all calls for good.
const longestRetryAfter = time.Hour

// Transport returns a RoundTripper that calls [PolicyLimiter.Wait] with each
// request's checks before it passes the request to base. A nil base means
// [http.DefaultTransport].
//
// If the response is a 429 or a 503 with Retry-After, it blocks the request's first check for
// that long, up to an hour; see [PolicyLimiter.Block]. It returns the response, and doesn't retry.
func Transport(base http.RoundTripper, l *PolicyLimiter, checks func(*http.Request) []Check) http.RoundTripper {
	mustNotBeNil("Transport", "limiter", l)
	mustNotBeNil("Transport", "checks function", checks)
	if base == nil {
		base = http.DefaultTransport
	}
	return &transport{base: base, limiter: l, checks: checks}
}

type transport struct {
	base    http.RoundTripper
	limiter *PolicyLimiter
	checks  func(*http.Request) []Check
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	checks := t.checks(r)
	if err := t.limiter.Wait(r.Context(), checks...); err != nil {
		if r.Body != nil {
			_ = r.Body.Close() // A RoundTripper must close it, even when it fails.
		}
		return nil, err
	}

	response, err := t.base.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if pause := pauseAskedBy(response); pause > 0 && len(checks) > 0 {
		// This fails only if the store is down, and then this process still obeys.
		_ = t.limiter.Block(r.Context(), min(pause, longestRetryAfter), checks[0])
	}
	return response, nil
}

// pauseAskedBy returns the time for which a response asks to be left alone. That is 0 or less
// if it doesn't.
func pauseAskedBy(response *http.Response) time.Duration {
	if response.StatusCode != http.StatusTooManyRequests && response.StatusCode != http.StatusServiceUnavailable {
		return 0
	}
	value := strings.TrimSpace(response.Header.Get("Retry-After"))

	// Some servers send a fraction.
	if isNumber := strings.Trim(value, "0123456789.") == ""; isNumber {
		seconds, _ := strconv.ParseFloat(value, 64) // Junk gives 0, and too many digits infinity.
		return time.Duration(min(seconds, longestRetryAfter.Seconds()) * float64(time.Second))
	}

	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	// The upstream's clock may not agree with ours.
	sent, err := http.ParseTime(response.Header.Get("Date"))
	if err != nil {
		sent = time.Now()
	}
	return until.Sub(sent)
}

// CloseIdleConnections is what [http.Client.CloseIdleConnections] looks for.
func (t *transport) CloseIdleConnections() {
	client := http.Client{Transport: t.base}
	client.CloseIdleConnections()
}

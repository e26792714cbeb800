package ratelimit

import "net/http"

// Transport returns a RoundTripper that calls [PolicyLimiter.Wait] with each
// request's checks before it passes the request to base. A nil base means
// [http.DefaultTransport].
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
	if err := t.limiter.Wait(r.Context(), t.checks(r)...); err != nil {
		if r.Body != nil {
			_ = r.Body.Close() // A RoundTripper must close it, even when it fails.
		}
		return nil, err
	}
	return t.base.RoundTrip(r)
}

// CloseIdleConnections is what [http.Client.CloseIdleConnections] looks for.
func (t *transport) CloseIdleConnections() {
	client := http.Client{Transport: t.base}
	client.CloseIdleConnections()
}

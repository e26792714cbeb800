package e2e

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
)

// serveOnLoopback serves a handler until the test ends, and returns its address.
func serveOnLoopback(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// allValues joins the lines of a header, so that one that was sent twice shows.
func allValues(h http.Header, name string) string {
	return strings.Join(h.Values(name), ", ")
}

// checkRetryAfter wants one Retry-After of so many seconds, less the time that the test has taken.
func checkRetryAfter(t *testing.T, h http.Header, want int) {
	t.Helper()
	const longestTest = 60
	got, err := strconv.Atoi(allValues(h, "Retry-After"))
	if err != nil || got > want || got < want-longestTest {
		t.Errorf("Retry-After: got %q, want about %d", allValues(h, "Retry-After"), want)
	}
}

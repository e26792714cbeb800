package ratelimit_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestTransportWaitsForEachHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, sent := time.Now(), ""
		base := roundTripper(func(r *http.Request) (*http.Response, error) {
			sent += fmt.Sprint(r.URL.Host, "@", time.Since(start), " ")
			return &http.Response{Body: http.NoBody}, nil
		})
		byHost := func(r *http.Request) []Check { return []Check{{Key: r.URL.Host}} }
		client := &http.Client{Transport: ratelimit.Transport(base, ratelimit.InMemory(ratelimit.PerSecond(1)), byHost)}
		for _, host := range []string{"a", "b", "a", "a"} {
			_, err := client.Get("http://" + host)
			noError(t, err)
		}
		client.Timeout = time.Second / 2
		body, writer := io.Pipe()
		_, err := client.Post("http://a", "text/plain", body)
		isError(t, err, context.DeadlineExceeded)
		_, err = writer.Write([]byte("the body must be closed"))
		isError(t, err, io.ErrClosedPipe)
		equal(t, "sent", sent, "a@0s b@0s a@1s a@2s ")
	})
}

func TestTransportObeysRetryAfter(t *testing.T) {
	const date = "Sat, 01 Jan 2000 00:02:00 GMT"
	for _, c := range []struct {
		status  int
		headers []string
		pause   time.Duration
	}{
		{429, []string{"Retry-After", "60"}, time.Minute},
		{503, []string{"Retry-After", " 1.5 "}, 1500 * time.Millisecond},
		{429, []string{"Retry-After", date}, 2 * time.Minute},
		{429, []string{"Retry-After", date, "Date", "Sat, 01 Jan 2000 00:01:30 GMT"}, 30 * time.Second},
		{429, []string{"Retry-After", "86400"}, time.Hour},
		{429, []string{"Retry-After", strings.Repeat("9", 400)}, time.Hour},
		{429, []string{"Retry-After", "Fri, 31 Dec 1999 00:00:00 GMT"}, 0},
		{429, []string{"Retry-After", "-5"}, 0},
		{429, []string{"Retry-After", "inf"}, 0},
		{429, nil, 0},
		{301, []string{"Retry-After", "60"}, 0},
	} {
		inBubble(t, fmt.Sprintf("%d %.40q", c.status, c.headers), func(t *testing.T) {
			base := roundTripper(func(*http.Request) (*http.Response, error) {
				return &http.Response{StatusCode: c.status, Header: request(alice, c.headers...).Header, Body: http.NoBody}, nil
			})
			l := newLimiter(t, parse(t, "host = 100/s; all = 100/s"))
			transport := ratelimit.Transport(base, l, func(r *http.Request) []Check {
				return []Check{{Policy: "host", Key: r.URL.Host}, {Policy: "all"}}
			})
			timeToSend := func(url string) time.Duration {
				start := time.Now()
				response, err := transport.RoundTrip(httptest.NewRequest(http.MethodGet, url, nil))
				noError(t, err)
				equal(t, "status", response.StatusCode, c.status)
				return time.Since(start)
			}
			equal(t, "the first request", timeToSend("http://a"), 0)
			equal(t, "another host", timeToSend("http://b"), 0)
			equal(t, "the same host", timeToSend("http://a"), c.pause)
		})
	}
}

func FuzzRetryAfter(f *testing.F) {
	f.Add("60", "")
	f.Add("Sat, 01 Jan 9999 00:02:00 GMT", "Sat, 01 Jan 0001 00:02:00 GMT")
	f.Fuzz(func(t *testing.T, retryAfter, date string) {
		base := roundTripper(func(*http.Request) (*http.Response, error) {
			header := http.Header{"Retry-After": {retryAfter}, "Date": {date}}
			return &http.Response{StatusCode: http.StatusTooManyRequests, Header: header, Body: http.NoBody}, nil
		})
		l := ratelimit.InMemory(ratelimit.PerSecond(9))
		transport := ratelimit.Transport(base, l, func(*http.Request) []Check { return []Check{{}} })
		_, err := transport.RoundTrip(request(alice))
		noError(t, err)
		equal(t, "the pause is at most an hour", peek(t, l, Check{}).RetryAfter <= time.Hour, true)
	})
}

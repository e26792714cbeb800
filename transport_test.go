package ratelimit_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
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

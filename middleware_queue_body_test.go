package ratelimit_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/testserver"
)

var echo = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	_, _ = fmt.Fprint(w, len(body), " ", err, " ", string(body[:min(len(body), 9)]))
})

func TestAHandlerReadsTheBodyOfARequestThatWaited(t *testing.T) {
	long := strings.Repeat("x", 1<<20)
	for name, c := range map[string]struct {
		body   io.Reader
		length int64
		want   string
	}{
		"short":              {body: strings.NewReader("hello"), length: 5, want: "5 <nil> hello"},
		"long":               {body: strings.NewReader(long), length: 1 << 20, want: "1048576 <nil> xxxxxxxxx"},
		"longer than stated": {body: strings.NewReader(long), length: 5, want: "1048576 <nil> xxxxxxxxx"},
		"cut short":          {body: iotest.TimeoutReader(strings.NewReader("hel")), length: 5, want: "3 timeout hel"},
	} {
		inBubble(t, name, func(t *testing.T) {
			mux := http.NewServeMux()
			mux.Handle("POST /echo", echo)
			h := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerSecond(1)), ratelimit.WithQueue(1, time.Hour))(mux)
			serve(h, httptest.NewRequest(http.MethodGet, "/", nil))

			r := httptest.NewRequest(http.MethodPost, "/echo", c.body)
			r.ContentLength = c.length
			equal(t, "what the handler read", serve(h, r).Body.String(), c.want)
			equal(t, "the pattern, for outer layers", r.Pattern, "POST /echo")
		})
	}
}

// An outer layer's body may touch the response, as that of http.MaxBytesReader does.
func TestASlowBodyHoldsNobodyUpAndIsNotReadWhileTheHandlerRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerSecond(1)), ratelimit.WithQueue(2, time.Hour))(takes(time.Minute))
		body, upload := io.Pipe()
		slow := request(alice)
		slow.Body = body
		slow.ContentLength = 5
		answers := []func() string{send(h, request(alice)), send(h, slow), send(h, request(alice))}

		time.Sleep(10 * time.Second)
		noError(t, upload.Close())
		equal(t, "answers", listAnswers(answers...), "1m0s 200, 1m10s 200, 1m2s 200")
	})
}

type panickingReader struct{}

func (panickingReader) Read([]byte) (int, error) { panic("boom") }

func TestABodyThatPanicsDoesSoOnItsRequestsGoroutineAndFreesItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := ratelimit.MaxInFlight(1, ratelimit.WithQueue(1, time.Hour))(takes(time.Second))
		send(h, request(alice))
		r := request(alice)
		r.Body = io.NopCloser(panickingReader{})
		r.ContentLength = 5
		mentions(t, panicOf(func() { serve(h, r) }), "boom")
		equal(t, "the next request", send(h, request(alice))(), "1s 200")
	})
}

func TestAPostThatHangsUpLeavesTheQueueOfARealServer(t *testing.T) {
	const post = "POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 5\r\n\r\n"
	for name, limitWith := range map[string]func(*ratelimit.PolicyLimiter) func(http.Handler) http.Handler{
		"Middleware": func(l *ratelimit.PolicyLimiter) func(http.Handler) http.Handler {
			return ratelimit.Middleware(l, ratelimit.WithQueue(2, 2*day))
		},
		"MaxInFlight": func(l *ratelimit.PolicyLimiter) func(http.Handler) http.Handler {
			return ratelimit.MaxInFlight(1, ratelimit.WithQueue(2, 2*day), ratelimit.WithLimiter(l))
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := ratelimit.InMemory(ratelimit.PerHour(1))
			server := httptest.NewServer(limitWith(l)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				_ = http.NewResponseController(w).Flush()
				<-r.Context().Done()
			})))
			t.Cleanup(server.Close)
			dial := func(text string) net.Conn {
				conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", server.Listener.Addr().String())
				noError(t, err)
				t.Cleanup(func() { _ = conn.Close() })
				_, err = io.WriteString(conn, text)
				noError(t, err)
				return conn
			}
			waitUntilWaiting := func(n int) {
				testserver.Eventually(t, 10*time.Second, fmt.Sprint(n, " wait"), func() bool { return l.Status().Waiting == n })
			}

			statusLine, err := bufio.NewReader(dial(post + "hello")).ReadString('\n')
			noError(t, err)
			mentions(t, statusLine, "200")
			whole, part := dial(post+"hello"), dial(post+"hel")
			waitUntilWaiting(2)
			noError(t, errors.Join(whole.Close(), part.Close()))
			waitUntilWaiting(0)
		})
	}
}

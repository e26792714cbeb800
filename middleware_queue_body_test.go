package ratelimit_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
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
	long := strings.Repeat("x", 2<<20)
	for name, c := range map[string]struct {
		body   io.Reader
		length int64
		want   string
	}{
		"short":              {body: strings.NewReader("hello"), length: 5, want: "5 <nil> hello"},
		"long":               {body: strings.NewReader(long), length: 2 << 20, want: "2097152 <nil> xxxxxxxxx"},
		"longer than stated": {body: strings.NewReader(long), length: 5, want: "2097152 <nil> xxxxxxxxx"},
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

// sendAroundASlowBody sends three requests, and lists the answers. The second's body takes ten seconds.
func sendAroundASlowBody(t *testing.T, h http.Handler) string {
	body, upload := io.Pipe()
	slow := request(alice)
	slow.Body = body
	slow.ContentLength = 5
	answers := []func() string{send(h, request(alice)), send(h, slow), send(h, request(alice))}

	time.Sleep(10 * time.Second)
	noError(t, upload.Close())
	return listAnswers(answers...)
}

// An outer layer's body may touch the response, as that of http.MaxBytesReader does.
func TestASlowBodyHoldsNobodyUpAndIsNotReadWhileTheHandlerRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerSecond(1)), ratelimit.WithQueue(2, time.Hour))(takes(time.Minute))
		equal(t, "answers", sendAroundASlowBody(t, h), "1m0s 200, 1m10s 200, 1m2s 200")
	})
}

func TestASlowBodyKeepsNoSlotFromOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := ratelimit.MaxInFlight(1, ratelimit.WithQueue(2, time.Minute))(takes(time.Second))
		equal(t, "answers", sendAroundASlowBody(t, h), "1s 200, 11s 200, 2s 200")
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

// The bodies of one HTTP/2 connection share its window, so one that waits unread stalls the rest.
func TestWaitingUploadsDoNotStallAnHTTP2Connection(t *testing.T) {
	for name, c := range map[string]struct {
		size        int
		statesSize  bool
		wantWaiting int
	}{
		"short":                   {size: 200 << 10, statesSize: true, wantWaiting: http.StatusOK},
		"short, of no known size": {size: 200 << 10, wantWaiting: http.StatusOK},
		"long":                    {size: 4 << 20, statesSize: true, wantWaiting: http.StatusTooManyRequests},
		"long, of no known size":  {size: 4 << 20, wantWaiting: http.StatusTooManyRequests},
	} {
		t.Run(name, func(t *testing.T) {
			const uploads = 10
			l := ratelimit.InMemory(ratelimit.PerHour(1))
			mayRead := make(chan struct{})
			limit := ratelimit.MaxInFlight(1, ratelimit.WithQueue(uploads, time.Hour), ratelimit.WithLimiter(l))
			mux := http.NewServeMux()
			mux.Handle("/free", echo)
			mux.Handle("/limited", limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_ = http.NewResponseController(w).Flush()
				<-mayRead
				echo(w, r)
			})))
			server := httptest.NewUnstartedServer(mux)
			server.EnableHTTP2 = true
			server.StartTLS()
			defer server.Close()

			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()
			post := func(path string, body io.Reader) (*http.Response, error) {
				r, _ := http.NewRequestWithContext(ctx, http.MethodPost, server.URL+path, body)
				return server.Client().Do(r)
			}
			var answered atomic.Int64
			upload := func(path string, wantStatus int) {
				defer answered.Add(1)
				var body io.Reader = strings.NewReader(strings.Repeat("x", c.size))
				if !c.statesSize {
					body = io.MultiReader(body)
				}
				response, err := post(path, body)
				if err != nil {
					t.Error(err)
					return
				}
				defer func() { _ = response.Body.Close() }()
				equal(t, path, response.StatusCode, wantStatus)
				if text, _ := io.ReadAll(response.Body); wantStatus == http.StatusOK {
					equal(t, "what the handler read", string(text), fmt.Sprint(c.size, " <nil> xxxxxxxxx"))
				}
			}

			holder, err := post("/limited", nil)
			noError(t, err)
			defer func() { _ = holder.Body.Close() }()
			var wg sync.WaitGroup
			for range uploads {
				wg.Go(func() { upload("/limited", c.wantWaiting) })
			}
			testserver.Eventually(t, 20*time.Second, "each upload waits or is refused", func() bool {
				return answered.Load() == uploads || c.wantWaiting == http.StatusOK && l.Status().Waiting == uploads
			})
			upload("/free", http.StatusOK)
			close(mayRead)
			wg.Wait()
		})
	}
}

func TestAStreamThatWaitedOverHTTP2NeedNotEndFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		body, upload := io.Pipe()
		stream := func(body io.ReadCloser, length int64) *http.Request {
			r := request(alice)
			r.ProtoMajor, r.ContentLength, r.Body = 2, length, body
			return r
		}
		h := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerSecond(1)), ratelimit.WithQueue(2, time.Hour))(
			http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				for message := make([]byte, 5); r.ContentLength != 0 && string(message) != "three"; {
					_, err := io.ReadFull(r.Body, message)
					noError(t, err)
					_, _ = fmt.Fprint(w, string(message), time.Now().Second(), " ")
				}
			}))
		serve(h, request(alice))
		equal(t, "one that is too long to hold", send(h, stream(http.NoBody, 2<<20))(), "0s 429 1")

		go func() {
			for _, message := range []string{"one  ", "two  ", "three"} {
				_, _ = io.WriteString(upload, message)
				time.Sleep(2 * time.Second)
			}
		}()
		equal(t, "messages, and when they were read", serve(h, stream(body, -1)).Body.String(), "one  1 two  2 three4 ")
		time.Sleep(time.Minute)
	})
}

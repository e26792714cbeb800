package ratelimit_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
)

var unlessUnauthorized = ratelimit.WithRefundIf(func(status int) bool { return status != http.StatusUnauthorized })

func TestFiveGuessesThenALockout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var guesses atomic.Int64
		l := newLimiter(t, parse(t, "default = 5/15m lockout 15m"))
		login := ratelimit.Middleware(l, unlessUnauthorized)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(100 * time.Millisecond) // hashing the password
			if r.Header.Get("Password") != "right" {
				guesses.Add(1)
				w.WriteHeader(http.StatusUnauthorized)
			}
		}))
		right, wrong := request(alice, "Password", "right"), request(alice, "Password", "wrong")
		atOnce := func(requests ...*http.Request) {
			var wg sync.WaitGroup
			for _, r := range requests {
				wg.Go(func() { serve(login, r) })
				synctest.Wait()
			}
			wg.Wait()
		}

		equal(t, "right passwords", statuses(login, right, 20), strings.TrimSpace(strings.Repeat("200 ", 20)))
		atOnce(right, right, right, right, wrong) // the wrong one took the last token
		equal(t, "after a race with right ones", peek(t, l, Check{Key: "203.0.113.7"}).Remaining, 4)

		time.Sleep(time.Hour)
		guesses.Store(0)
		atOnce(slices.Repeat([]*http.Request{wrong}, 100)...)
		equal(t, "guesses", guesses.Load(), 5)
		equal(t, "the lockout", serve(login, right).Header().Get("Retry-After"), "900")
		time.Sleep(15*time.Minute - time.Second)
		equal(t, "a second early", statuses(login, right, 1), "429")
		time.Sleep(time.Second)
		equal(t, "afterwards", statuses(login, right, 1), "200")
	})
}

// TestRefundsOnARealServer also shows that the wrapped ResponseWriter loses nothing.
func TestRefundsOnARealServer(t *testing.T) {
	for name, c := range map[string]struct {
		handler      func(t *testing.T, w http.ResponseWriter, r *http.Request, read <-chan struct{})
		seen, judged string // by the client, and by WithRefundIf
	}{
		"nothing written": {func(*testing.T, http.ResponseWriter, *http.Request, <-chan struct{}) {}, "200", "200"},
		"a status after the body": {func(_ *testing.T, w http.ResponseWriter, _ *http.Request, _ <-chan struct{}) {
			_, _ = io.WriteString(w, "body")
			w.WriteHeader(http.StatusTeapot)
		}, "200body", "200"},
		"1xx": {func(_ *testing.T, w http.ResponseWriter, _ *http.Request, _ <-chan struct{}) {
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusTeapot)
		}, "103418", "418"},
		"server-sent events": {func(t *testing.T, w http.ResponseWriter, _ *http.Request, read <-chan struct{}) {
			_, _ = w.Write([]byte("data"))
			w.(http.Flusher).Flush()
			<-read
			noError(t, http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute)))
		}, "200data", "200"},
		"ReadFrom": {func(_ *testing.T, w http.ResponseWriter, _ *http.Request, _ <-chan struct{}) {
			_, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader(""))
			w.WriteHeader(http.StatusCreated)
			_, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader("file"))
		}, "201file", "201"},
		"a hijack": {func(t *testing.T, w http.ResponseWriter, _ *http.Request, _ <-chan struct{}) {
			conn, _, err := w.(http.Hijacker).Hijack()
			noError(t, err)
			_, _ = io.WriteString(conn, "HTTP/1.0 202 OK\r\n\r\nown!")
			noError(t, conn.Close())
		}, "202own!", ""},
		"a panic": {func(*testing.T, http.ResponseWriter, *http.Request, <-chan struct{}) { panic(http.ErrAbortHandler) }, "", ""},
		"a client that hangs up after the status": {func(_ *testing.T, w http.ResponseWriter, r *http.Request, _ <-chan struct{}) {
			_, _ = w.Write([]byte("quit"))
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}, "200quit", "200"},
	} {
		t.Run(name, func(t *testing.T) {
			l, read, done, judged := ratelimit.InMemory(ratelimit.PerHour(1)), make(chan struct{}), make(chan struct{}), ""
			h := ratelimit.Middleware(l, ratelimit.WithRefundIf(func(status int) bool {
				judged = fmt.Sprint(status)
				return true
			}))(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { c.handler(t, w, r, read) }))
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				defer close(done)
				h.ServeHTTP(w, r)
			}))
			defer server.Close()

			var seen string
			trace := &httptrace.ClientTrace{Got1xxResponse: func(status int, _ textproto.MIMEHeader) error {
				seen += fmt.Sprint(status)
				return nil
			}}
			r, err := http.NewRequestWithContext(httptrace.WithClientTrace(t.Context(), trace), http.MethodGet, server.URL, nil)
			noError(t, err)
			if resp, err := server.Client().Do(r); err == nil {
				start, _ := io.ReadAll(io.LimitReader(resp.Body, 4))
				seen += fmt.Sprint(resp.StatusCode) + string(start)
				close(read)
				if string(start) != "quit" {
					<-done
				}
				noError(t, resp.Body.Close())
			}
			<-done
			equal(t, "the client saw", seen, c.seen)
			equal(t, "the status judged", judged, c.judged)
			equal(t, "refunded", peek(t, l, Check{Key: "127.0.0.1"}).Allowed, c.judged != "")
		})
	}
}

func TestTheServersOwnTimeoutIsNoDisconnect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(time.Minute)
			w.WriteHeader(http.StatusGatewayTimeout)
		})
		l := ratelimit.InMemory(ratelimit.Per(2, day))
		h := http.TimeoutHandler(ratelimit.MaxInFlight(1)(ratelimit.Middleware(l, unlessUnauthorized)(slow)), time.Second, "")
		serve(h, request(alice))
		synctest.Wait()
		equal(t, "the slot is still taken", statuses(h, request(alice), 1), "429")
		time.Sleep(time.Minute)
		equal(t, "refunded", peek(t, l, Check{Key: "203.0.113.7"}).Remaining, 2)
	})
}

func TestHandlersSettleThroughTheMiddleware(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, parse(t, "default = 9/day fixed; tokens = 1000/day fixed cost 100"))
		mux := http.NewServeMux()
		mux.HandleFunc("/{$}", func(_ http.ResponseWriter, r *http.Request) {
			noError(t, ratelimit.ReservationFrom(r.Context()).Settle(r.Context(), "tokens", 1500))
		})
		skipBob := ratelimit.WithSkip(func(r *http.Request) bool { return r.RemoteAddr == bob })
		outer := ratelimit.Middleware(l, ratelimit.WithPolicy("tokens"), ratelimit.WithReservation(), unlessUnauthorized, skipBob)
		h, r := outer(ratelimit.Middleware(l, ratelimit.WithReservation())(mux)), request(alice)
		equal(t, "statuses", statuses(h, r, 2), "200 429")
		equal(t, "Pattern", r.Pattern, "/{$}")
		equal(t, "skipped", statuses(h, request(bob), 2), "200 200")
	})
}

func TestWhatCountsIsWhetherTheClientHadGoneBeforeTheStatus(t *testing.T) {
	for name, c := range map[string]struct {
		handler  func(w http.ResponseWriter, hangUp func())
		refunded bool
	}{
		"after WriteHeader": {refunded: true, handler: func(w http.ResponseWriter, hangUp func()) {
			w.WriteHeader(http.StatusOK)
			hangUp()
		}},
		"after the body": {refunded: true, handler: func(w http.ResponseWriter, hangUp func()) {
			_, _ = io.WriteString(w, "welcome")
			hangUp()
		}},
		"before the status": {handler: func(w http.ResponseWriter, hangUp func()) {
			hangUp()
			w.WriteHeader(http.StatusInternalServerError)
		}},
		"after a 1xx": {handler: func(w http.ResponseWriter, hangUp func()) {
			w.WriteHeader(http.StatusEarlyHints)
			hangUp()
			w.WriteHeader(http.StatusOK)
		}},
		"before a silent return": {handler: func(_ http.ResponseWriter, hangUp func()) { hangUp() }},
	} {
		l := ratelimit.InMemory(ratelimit.PerHour(1))
		ctx, hangUp := context.WithCancel(t.Context())
		h := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { c.handler(w, hangUp) })
		serve(ratelimit.Middleware(l, unlessUnauthorized)(h), request(alice).WithContext(ctx))
		equal(t, name, peek(t, l, Check{Key: "203.0.113.7"}).Allowed, c.refunded)
	}
}

package ratelimit_test

import (
	"context"
	"errors"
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

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit"
)

func parse(t testing.TB, text string) Policies {
	t.Helper()
	policies, err := ratelimit.ParsePolicies(text)
	noError(t, err)
	return policies
}

func reserve(t *testing.T, l *ratelimit.PolicyLimiter, checks ...Check) *ratelimit.Reservation {
	t.Helper()
	r, err := l.Reserve(t.Context(), checks...)
	noError(t, err)
	return r
}

func isError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %v", err, want)
	}
}

func TestSettleCorrectsOnePolicyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, parse(t, "calls = 10/day fixed; tokens = 1000/day fixed; free = unlimited"))
		calls, tokens := Check{Policy: "calls"}, Check{Policy: "Tokens", Cost: 100}
		r := reserve(t, l, calls, tokens, Check{Policy: "free"})
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		isError(t, r.Settle(ctx, "typo", 1), ratelimit.ErrUnknownPolicy)
		isError(t, r.Settle(ctx, "tokens", -1), ratelimit.ErrInvalidCost)
		noError(t, r.Settle(ctx, "free", 5))
		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() { noError(t, r.Settle(ctx, "tokens", 30)) })
		}
		wg.Wait()
		equal(t, "settled", fmt.Sprint(peek(t, l, calls).Remaining, peek(t, l, tokens).Remaining), "9 970")
		noError(t, r.Refund(ctx))
		equal(t, "the rest refunded", fmt.Sprint(peek(t, l, calls).Remaining, peek(t, l, tokens).Remaining), "10 970")
		noError(t, reserve(t, l, tokens).Settle(ctx, "tokens", 0))
		equal(t, "0 means zero", peek(t, l, tokens).Remaining, 970)
	})
}

func TestAReservationThatWasNotAllowedHasNothingToCorrect(t *testing.T) {
	l := ratelimit.InMemory(ratelimit.PerHour(2))
	allow(t, l, Check{})
	failed, err := l.Reserve(t.Context(), Check{Policy: "typo"})
	isError(t, err, ratelimit.ErrUnknownPolicy)
	for _, r := range []*ratelimit.Reservation{failed, reserve(t, l, Check{Cost: 2})} {
		equal(t, "allowed", r.Decision.Allowed, false)
		noError(t, r.Settle(t.Context(), "", 9))
		noError(t, r.Refund(t.Context()))
	}
	equal(t, "remaining", peek(t, l, Check{}).Remaining, 1)
	mentions(t, ratelimit.ReservationFrom(t.Context()).Refund(t.Context()), "WithReservation")
}

func TestAnOldReservationDoesNotUndoAnUpgrade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, parse(t, "default = 10/hour; default.pro = 1000/hour"))
		r := reserve(t, l, Check{})
		allow(t, l, Check{Plan: "pro", Cost: 900})
		noError(t, r.Refund(t.Context()))
		equal(t, "remaining", peek(t, l, Check{Plan: "pro"}).Remaining, 100)
	})
}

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
		"a client that hangs up": {func(_ *testing.T, w http.ResponseWriter, r *http.Request, _ <-chan struct{}) {
			_, _ = w.Write([]byte("quit"))
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}, "200quit", ""},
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
				if close(read); string(start) != "quit" {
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
	mentions(t, panicOf(func() {
		ratelimit.Middleware(struct{ ratelimit.Limiter }{ratelimit.InMemory(Policy{Rate: rate.Inf})}, ratelimit.WithReservation())
	}), "need a Reserve method")
}

func TestADryRunChangesNoResponse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		record, events := recordEvents()
		l := newLimiter(t, parse(t, "default = 9/hour; trial = 1/hour dry-run"), record)
		with := ratelimit.Middleware(l, ratelimit.WithPolicy("trial", "default"), everyFamily)(okHandler)
		without := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(9)), everyFamily)(okHandler)
		for range 2 {
			equal(t, "headers", limitHeaders(serve(with, request(alice)).Header()), limitHeaders(serve(without, request(alice)).Header()))
		}
		equal(t, "events", events(), "trial:allowed default:allowed trial:would_refuse default:allowed")
		plans := newLimiter(t, parse(t, "default = 10/hour; default.next = 2/hour sliding dry-run"), record)
		noError(t, reserve(t, plans, Check{Plan: "next"}).Settle(t.Context(), "default", 0))
		equal(t, "beside an enforced plan", admitted(t, plans, 20, Check{}, Check{Plan: "next"}), 10)
		equal(t, "the plan's own verdicts", strings.Count(events(), "default.next:would_refuse"), 18)
		allow(t, plans, Check{Plan: "next"})
		equal(t, "the enforced usage stands", peek(t, plans, Check{}).Remaining, 0)
		events()
		for _, cost := range []int{-1, 2} {
			equal(t, "a cost that can't pass", allow(t, l, Check{Policy: "trial", Cost: cost}), Decision{Allowed: true})
			equal(t, "its event", events(), "trial:would_refuse")
		}
	})
}

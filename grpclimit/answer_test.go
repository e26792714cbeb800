package grpclimit_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
)

func TestRefusalSaysHowLongToWait(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		var served atomic.Int32
		s := serve(t, k, func(context.Context) error {
			served.Add(1)
			return nil
		}, perHour(1))
		s.expect(t, codes.OK)
		r := s.expect(t, codes.ResourceExhausted)

		equal(t, "calls served", served.Load(), 1)
		equal(t, "message", r.Message(), "rate limit exceeded")
		delay := r.retryDelay()
		if delay < 59*time.Minute || delay > time.Hour {
			t.Errorf("the delay is %v, want about an hour", delay)
		}
		equal(t, "retry-after", r.trailer["retry-after"], []string{strconv.Itoa(int(delay.Seconds()))})
		equal(t, "remaining", r.trailer[remaining], []string{"0"})
		equal(t, "cache-control", r.all("cache-control"), nil)
		equal(t, "content-type", r.all("content-type"), []string{"application/grpc"})
	})
}

func TestNoWaitIsOfferedWhereNoneWouldHelp(t *testing.T) {
	oversized := ratelimit.WithChecks(func(*http.Request) []ratelimit.Check { return []ratelimit.Check{{Cost: 2}} })
	eachKind(t, func(t *testing.T, k kind) {
		for _, limit := range []middleware{ratelimit.Middleware(ratelimit.InMemory(ratelimit.Deny())), perHour(1, oversized)} {
			r := serve(t, k, succeed, limit).expect(t, codes.ResourceExhausted)
			equal(t, "details", len(r.Details()), 0)
			equal(t, "retry-after", r.all("retry-after"), nil)
		}
	})
}

// A storeFunc is a shared store that answers every call with the function's error.
type storeFunc func(context.Context) error

func (f storeFunc) Do(ctx context.Context, _ driver.Action, _ []driver.Op) error { return f(ctx) }

func limiterOn(t *testing.T, store storeFunc) *ratelimit.PolicyLimiter {
	policy := ratelimit.PerHour(10)
	policy.OnStoreError = ratelimit.FailClosed
	limiter, err := ratelimit.NewLimiter(ratelimit.Policies{"default": policy}, ratelimit.WithStore(store))
	noError(t, err)
	return limiter
}

func brokenStore(context.Context) error { return errors.New("secret cause") }

var unknownPolicy = ratelimit.WithChecks(func(*http.Request) []ratelimit.Check {
	return []ratelimit.Check{{Policy: "missing"}}
})

func TestLimiterErrorsHaveTheirCodes(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		r := serve(t, k, succeed, ratelimit.Middleware(limiterOn(t, brokenStore))).expect(t, codes.Unavailable)
		equal(t, "message", r.Message(), "Service Unavailable")
		r = serve(t, k, succeed, perHour(1, unknownPolicy)).expect(t, codes.Internal)
		equal(t, "message", r.Message(), "Internal Server Error")
	})
}

func TestCallThatEndsInTheLimiterKeepsItsContextsCode(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		t.Run("cancelled", func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			limiter := limiterOn(t, func(ctx context.Context) error {
				cancel()
				<-ctx.Done()
				return ctx.Err()
			})
			options, ends := reportEnds()
			s := &service{kind: k, handle: succeed, limits: []middleware{ratelimit.Middleware(limiter)}, serverOptions: options}
			s.start(t).call(ctx)
			equal(t, "code", status.Code(receive(t, ends)), codes.Canceled)
		})

		t.Run("timed out", func(t *testing.T) {
			storeErrs := make(chan error, 1)
			limiter := limiterOn(t, func(ctx context.Context) error {
				<-ctx.Done()
				storeErrs <- ctx.Err()
				return ctx.Err()
			})
			options, ends := reportEnds()
			s := &service{kind: k, handle: succeed, limits: []middleware{ratelimit.Middleware(limiter)}}
			s.serverOptions = append(options, timeOutAfter(300*time.Millisecond)...)
			s.start(t).expect(t, codes.DeadlineExceeded)
			equal(t, "code", status.Code(receive(t, ends)), codes.DeadlineExceeded)
			// With any other error, the limiter could take the client's deadline for an outage.
			equal(t, "the error in the store", receive(t, storeErrs), context.DeadlineExceeded)
		})
	})
}

func TestRefusalHandlersStatusGetsTheNearestCode(t *testing.T) {
	refuseAsAsked := ratelimit.WithRefusalHandler(func(w http.ResponseWriter, r *http.Request, _ ratelimit.Decision) {
		httpStatus, _ := strconv.Atoi(r.Header.Get("Status"))
		w.WriteHeader(http.StatusEarlyHints) // This one isn't final.
		w.WriteHeader(httpStatus)
	})
	s := serve(t, unary, succeed, perHour(1, refuseAsAsked))
	s.expect(t, codes.OK)

	for httpStatus, code := range map[int]codes.Code{
		200: codes.ResourceExhausted, 302: codes.ResourceExhausted, 400: codes.InvalidArgument,
		401: codes.Unauthenticated, 402: codes.ResourceExhausted, 403: codes.PermissionDenied,
		404: codes.NotFound, 408: codes.DeadlineExceeded, 409: codes.Aborted,
		413: codes.ResourceExhausted, 420: codes.ResourceExhausted, 429: codes.ResourceExhausted,
		499: codes.Canceled, 500: codes.Internal, 501: codes.Unimplemented, 502: codes.Unavailable,
		503: codes.Unavailable, 504: codes.DeadlineExceeded, 507: codes.Internal,
	} {
		r := s.expect(t, code, "status", strconv.Itoa(httpStatus))
		equal(t, "there is a delay", r.retryDelay() > 0, true)
	}
}

func TestErrorHandlersAnswerBecomesTheStatus(t *testing.T) {
	for _, test := range []struct {
		name    string
		answer  func(http.ResponseWriter)
		code    codes.Code
		message string
		delay   time.Duration
	}{
		{
			name:   "text",
			answer: func(w http.ResponseWriter) { http.Error(w, "no such plan", http.StatusForbidden) },
			code:   codes.PermissionDenied, message: "no such plan",
		},
		{
			name: "long text that is cut inside a character",
			answer: func(w http.ResponseWriter) {
				w.Header().Set("Retry-After", "5")
				http.Error(w, strings.Repeat("€", 5000), http.StatusServiceUnavailable)
			},
			code: codes.Unavailable, message: strings.Repeat("€", 341), delay: 5 * time.Second,
		},
		{
			name: "a page and a bad wait",
			answer: func(w http.ResponseWriter) {
				w.Header().Set("Content-Type", "text/html")
				w.Header().Set("Retry-After", "-5")
				w.WriteHeader(http.StatusGone)
				_, _ = io.WriteString(w, "<p>Gone")
			},
			code: codes.FailedPrecondition, message: "Gone",
		},
		{
			name:   "a success",
			answer: func(w http.ResponseWriter) { w.WriteHeader(http.StatusNoContent) },
			code:   codes.Internal, message: "grpclimit: the middleware answered 204 in place of the handler",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			onError := ratelimit.WithErrorHandler(func(w http.ResponseWriter, _ *http.Request, _ error) { test.answer(w) })
			r := serve(t, unary, succeed, perHour(1, unknownPolicy, onError)).expect(t, test.code)
			equal(t, "message", r.Message(), test.message)
			equal(t, "delay", r.retryDelay(), test.delay)
			equal(t, "x-content-type-options", r.all("x-content-type-options"), nil)
		})
	}
}

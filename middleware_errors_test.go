package ratelimit_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit"
)

func TestLimiterErrors(t *testing.T) {
	const key = "s3\"cret"
	wrapped := func(err error) error { return fmt.Errorf("for %s and %q: %w", key, key, err) }
	for _, c := range []struct {
		err                     error
		cancelled               bool
		status, withErrorAnswer int
	}{
		{errors.New("down"), false, 200, 418},
		{context.DeadlineExceeded, false, 200, 418},
		{errors.New("down"), true, 503, 503},
		{context.Canceled, false, 503, 418},
		{ratelimit.ErrCostExceedsLimit, false, 429, 429},
		{ratelimit.ErrUnknownPolicy, false, 500, 418},
		{ratelimit.ErrInvalidCost, false, 500, 418},
		{ratelimit.ErrUnavailable, false, 503, 418},
	} {
		t.Run(fmt.Sprint(c.err, c.cancelled), func(t *testing.T) {
			log := captureLog(t)
			failing := limiterFunc(func(context.Context, ...Check) (Decision, error) { return Decision{Allowed: true}, wrapped(c.err) })
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if c.cancelled {
				cancel()
			}
			r, served := request(alice).WithContext(ctx), false
			byKey := ratelimit.WithChecks(func(*http.Request) []Check { return []Check{{Key: key[:2]}, {Key: key}} })
			h := ratelimit.Middleware(failing, byKey)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served = true }))
			serve(h, r)
			w := serve(h, r)
			equal(t, "status", w.Code, c.status)
			equal(t, "served", served, c.status == 200)
			equal(t, "Retry-After", w.Header().Get("Retry-After"), "")
			equal(t, "lines logged", log.Lines() == 1, c.withErrorAnswer == 418)
			equal(t, "the key leaks", strings.Contains(log.String()+w.Body.String(), "cret"), false)

			teapot := ratelimit.WithErrorHandler(func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusTeapot) })
			equal(t, "with an error handler", serve(ratelimit.Middleware(failing, teapot)(okHandler), r).Code, c.withErrorAnswer)
		})
	}
}

func TestAShortKeyDoesNotGarbleTheLog(t *testing.T) {
	log := captureLog(t)
	failing := limiterFunc(func(context.Context, ...Check) (Decision, error) { return Decision{}, errors.New("bad data at rl:a") })
	serve(ratelimit.Middleware(failing, ratelimit.WithKeyFunc(func(*http.Request) string { return "a" }))(okHandler), request(alice))
	mentions(t, log, "bad data at rl:key_ca978112ca1b")
}

package ratelimit_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/testlog"
)

func TestNothingGoesToTheDefaultLoggerWhenOneIsGiven(t *testing.T) {
	type userKey struct{}
	forwarded := func() *http.Request { return request("10.0.0.1:1", "X-Forwarded-For", "203.0.113.7") }
	oddUser := func() *http.Request {
		return request(alice).WithContext(context.WithValue(context.Background(), userKey{}, map[int]int{}))
	}
	byUser := func() ratelimit.Option { return ratelimit.WithKeyFunc(ratelimit.UserIDKeyFunc(userKey{})) }
	misnamed := ratelimit.WithChecks(func(*http.Request) []Check { return []Check{{Policy: "typo"}} })

	type scene struct {
		limiter *ratelimit.PolicyLimiter
		store   *spyStore
	}
	for _, c := range []struct {
		name, want string
		cause      func(*testing.T, scene)
	}{
		{name: "an unlisted proxy", want: "untrusted private peer", cause: func(_ *testing.T, s scene) {
			serve(ratelimit.Middleware(s.limiter)(okHandler), forwarded())
		}},
		{name: "no client", want: "no client address", cause: func(_ *testing.T, s scene) {
			serve(ratelimit.Middleware(s.limiter, trusting("10.0.0.0/8"))(okHandler), request("10.0.0.1:1"))
		}},
		{name: "no address", want: "has no IP address", cause: func(_ *testing.T, s scene) {
			serve(ratelimit.Middleware(s.limiter)(okHandler), request(""))
		}},
		{name: "MaxInFlight", want: "untrusted private peer", cause: func(_ *testing.T, s scene) {
			serve(ratelimit.MaxInFlight(1, ratelimit.WithLimiter(s.limiter))(okHandler), forwarded())
		}},
		{name: "ResolveClientIP", want: "untrusted private peer", cause: func(_ *testing.T, s scene) {
			serve(ratelimit.ResolveClientIP(ratelimit.WithLimiter(s.limiter))(okHandler), forwarded())
		}},
		{name: "a wrapper", want: "untrusted private peer", cause: func(_ *testing.T, s scene) {
			serve(ratelimit.Middleware(limiterFunc(s.limiter.Allow))(okHandler), forwarded())
		}},
		{name: "a key function", want: "UserIDKeyFunc can't use", cause: func(_ *testing.T, s scene) {
			serve(ratelimit.Middleware(s.limiter, byUser())(okHandler), oddUser())
		}},
		{name: "MaxInFlight's key function", want: "UserIDKeyFunc can't use", cause: func(_ *testing.T, s scene) {
			serve(ratelimit.MaxInFlight(1, byUser(), ratelimit.WithLimiter(s.limiter))(okHandler), oddUser())
		}},
		{name: "the key function of an embedding wrapper", want: "UserIDKeyFunc can't use", cause: func(_ *testing.T, s scene) {
			serve(ratelimit.Middleware(blockList{s.limiter}, byUser())(okHandler), oddUser())
		}},
		{name: "the key function of another wrapper", want: "UserIDKeyFunc can't use", cause: func(_ *testing.T, s scene) {
			serve(ratelimit.Middleware(limiterFunc(s.limiter.Allow), byUser(), ratelimit.WithLimiter(s.limiter))(okHandler), oddUser())
		}},
		{name: "an error", want: "unknown policy", cause: func(_ *testing.T, s scene) {
			serve(ratelimit.Middleware(s.limiter, misnamed)(okHandler), request(alice))
		}},
		{name: "a lost context", want: "must pass its context on", cause: func(t *testing.T, s scene) {
			forgetful := limiterFunc(func(_ context.Context, checks ...Check) (Decision, error) {
				return s.limiter.Allow(t.Context(), checks...)
			})
			serve(ratelimit.Middleware(forgetful, unlessUnauthorized, ratelimit.WithLimiter(s.limiter))(okHandler), request(alice))
		}},
		{name: "a dropped policy", want: "left out a policy", cause: func(t *testing.T, s scene) {
			h := ratelimit.Middleware(s.limiter)(okHandler)
			noError(t, s.limiter.SetPolicies(parse(t, "other = 1/s")))
			serve(h, request(alice))
		}},
		{name: "overload", want: "is overloaded", cause: func(t *testing.T, s scene) {
			s.store.err.Store(&driver.ErrOverloaded)
			allow(t, s.limiter, Check{})
		}},
		{name: "dropped tokens", want: "will never be added", cause: func(t *testing.T, s scene) {
			s.store.err.Store(&driver.ErrUnreadable)
			allow(t, s.limiter, Check{})
			time.Sleep(time.Minute)
		}},
		{name: "an outage", want: "the store is back", cause: func(t *testing.T, s scene) {
			s.store.err.Store(&driver.ErrNotApplied)
			for range 4 {
				allow(t, s.limiter, Check{})
				time.Sleep(time.Second)
			}
		}},
	} {
		inBubble(t, c.name, func(t *testing.T) {
			global, given := captureLog(t), new(testlog.Buffer)
			store := newSpyStore()
			logger := ratelimit.WithLogger(given.Logger())
			c.cause(t, scene{limiter: newLimiter(t, parse(t, "default = 99/day"), ratelimit.WithStore(store), logger), store: store})

			store.err.Store(nil)
			time.Sleep(time.Minute)
			synctest.Wait()
			mentions(t, given, c.want)
			equal(t, "the default logger's text", global.String(), "")
		})
	}
}

func TestAHandlerGetsTheFormThatAKeyFunctionParsedBesideALogger(t *testing.T) {
	l := newLimiter(t, parse(t, "default = 9/day"), ratelimit.WithLogger(slog.New(slog.DiscardHandler)))
	field := func(r *http.Request) string { return r.PostFormValue("user") }
	byField := ratelimit.WithKeyFunc(ratelimit.CompositeKeyFunc(field, ratelimit.UserIDKeyFunc("id")))
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, r.PostFormValue("user")) })

	r := request(alice, "Content-Type", "application/x-www-form-urlencoded")
	r.Method = http.MethodPost
	r.Body = io.NopCloser(strings.NewReader("user=7"))
	equal(t, "the field", serve(ratelimit.Middleware(l, byField)(mux), r).Body.String(), "7")
	equal(t, "the pattern, for outer layers", r.Pattern, "/")
}

func TestWrongLoggerOptions(t *testing.T) {
	policies, logger := parse(t, "default = 1/s"), ratelimit.WithLogger(slog.Default())
	_, err := ratelimit.NewLimiter(policies, ratelimit.WithLogger(nil))
	mentions(t, err, "the logger is nil")
	_, err = ratelimit.NewLimiter(policies, logger, logger)
	mentions(t, err, "given twice")

	one, another := newLimiter(t, policies), newLimiter(t, policies)
	mentions(t, panicOf(func() { ratelimit.Middleware(one, ratelimit.WithLimiter(another)) }), "another limiter")
	mentions(t, panicOf(func() { ratelimit.MaxInFlight(1, ratelimit.WithLimiter(nil)) }), "the limiter is nil")
}

package ratelimit_test

import (
	"context"
	"fmt"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
)

func TestACheapAndACostlyRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, Policies{"default": {Rate: 5, Burst: 10}, "report": {Rate: 5, Burst: 10, Cost: 5}})
		cheap, report := ratelimit.Middleware(l)(okHandler), ratelimit.Middleware(l, ratelimit.WithPolicy("report"))(okHandler)

		equal(t, "reports", statuses(report, request(alice), 4), "200 200 429 429")
		equal(t, "the cheap route", statuses(cheap, request(alice), 14), strings.Repeat("200 ", 10)+"429 429 429 429")
		equal(t, "Retry-After", serve(cheap, request(alice)).Header().Get("Retry-After"), "1")
		equal(t, "another client", statuses(cheap, request(bob), 1), "200")
		time.Sleep(time.Second)
		equal(t, "a second later", statuses(cheap, request(alice), 1), "200")
	})
}

func TestEmptyKeysFallBackToTheAddress(t *testing.T) {
	shared := []Check{{}}
	for name, opt := range map[string]ratelimit.Option{
		"KeyFunc": ratelimit.WithKeyFunc(func(*http.Request) string { return "" }),
		"checks":  ratelimit.WithChecks(func(*http.Request) []Check { return shared }),
	} {
		var keys []string
		h := ratelimit.Middleware(limiterFunc(func(_ context.Context, checks ...Check) (Decision, error) {
			keys = append(keys, checks[0].Key)
			return Decision{Allowed: true}, nil
		}), opt)(okHandler)
		serve(h, request(alice))
		serve(h, request(bob))
		equal(t, name, fmt.Sprint(keys), "[ip:203.0.113.7 ip:203.0.113.8]")
	}
}

func TestSeveralPoliciesAreAllOrNothing(t *testing.T) {
	l := newLimiter(t, Policies{"a": ratelimit.PerHour(5), "b": ratelimit.PerHour(1)})
	equal(t, "statuses", statuses(ratelimit.Middleware(l, ratelimit.WithPolicy("a", "b"))(okHandler), request(alice), 3), "200 429 429")
	equal(t, "left", peek(t, l, Check{Policy: "a", Key: "203.0.113.7"}).Remaining, 4)
}

func TestSkippedRequestsAreResolvedButNotLimited(t *testing.T) {
	h := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(1)),
		ratelimit.WithSkip(func(r *http.Request) bool { return ratelimit.GetClientIP(r) == "203.0.113.1" }),
		ratelimit.WithSkip(func(r *http.Request) bool { return ratelimit.GetClientIP(r) == "203.0.113.2" }),
		trusting("10.0.0.1"))(okHandler)
	for client, want := range map[string]string{"203.0.113.1": "200 200", "203.0.113.2": "200 200", "203.0.113.3": "200 429"} {
		equal(t, client, statuses(h, request("10.0.0.1:1", "X-Forwarded-For", client), 2), want)
	}
}

func TestOuterLayersAndTheHandlerLoseNothing(t *testing.T) {
	w, r, form := httptest.NewRecorder(), request("10.0.0.1:1", "X-Forwarded-For", "203.0.113.7"), new(multipart.Form)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(got http.ResponseWriter, r *http.Request) {
		equal(t, "the ResponseWriter", got, http.ResponseWriter(w))
		equal(t, "RemoteAddr", r.RemoteAddr, "10.0.0.1:1")
		r.MultipartForm = form
	})
	ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(1)), trusting("10.0.0.1"))(mux).ServeHTTP(w, r)
	equal(t, "Pattern", r.Pattern, "GET /{$}")
	equal(t, "the form, whose files the server deletes", r.MultipartForm, form)
}

func TestTheMiddlewareAllocatesOnce(t *testing.T) {
	for name, h := range map[string]http.Handler{
		"allowed": ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(1e6)))(okHandler),
		"refused": ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(1)))(okHandler),
		"proxied": ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(1e6)), trusting("203.0.113.7"))(okHandler),
	} {
		w, r := sink{}, request(alice, "X-Forwarded-For", strings.Repeat("junk,", 10_000)+"198.51.100.1")
		equal(t, name, testing.AllocsPerRun(200, func() {
			clear(w)
			h.ServeHTTP(w, r)
		}), 1)
	}
}

func FuzzAnyRequestGetsADecision(f *testing.F) {
	f.Add("10.0.0.1:1", "203.0.113.7, ::1", "GET", "/a/../b")
	f.Add("\x00", "[", "", "")
	captureLog(f)
	key := ratelimit.CompositeKeyFunc(ratelimit.IPPathKeyFunc, ratelimit.MethodPathKeyFunc, ratelimit.TrustedProxyKeyFunc,
		ratelimit.HeaderKeyFunc("X-Forwarded-For"), ratelimit.RouteKeyFunc(http.NewServeMux()))
	f.Fuzz(func(t *testing.T, peer, header, method, path string) {
		h := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(1)), trusting("10.0.0.0/8"), ratelimit.WithKeyFunc(key))(okHandler)
		r := request(peer, "X-Forwarded-For", header)
		r.Method, r.URL.Path = method, path
		equal(t, "statuses", statuses(h, r, 2), "200 429")
	})
}

func TestTheMiddlewareFollowsSetPolicies(t *testing.T) {
	l := ratelimit.InMemory(ratelimit.PerHour(1))
	h := ratelimit.Middleware(l)(okHandler)
	equal(t, "before", statuses(h, request(alice), 2), "200 429")
	noError(t, l.SetPolicies(parse(t, "default = 3/hour")))
	equal(t, "after", statuses(h, request(alice), 3), "200 200 429")
}

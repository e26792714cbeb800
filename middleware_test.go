package ratelimit_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
)

const alice, bob = "203.0.113.7:1000", "203.0.113.8:1000"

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

func TestTheRefusalIsAProblemDocument(t *testing.T) {
	for name, want := range map[string]string{"api": "api", `a"b\`: `a"b\`, "\r\né": "????", "": "default"} {
		w := httptest.NewRecorder()
		ratelimit.Refuse(w, request(alice), Decision{Policy: name})
		var problem struct {
			Type     string
			Status   int
			Policies []string `json:"violated-policies"`
		}
		noError(t, json.Unmarshal(w.Body.Bytes(), &problem))
		equal(t, "body", fmt.Sprint(problem), "{https://iana.org/assignments/http-problem-types#quota-exceeded 429 ["+want+"]}")
		equal(t, "head", fmt.Sprint(w.Code, w.Header()), "429 map[Content-Type:[application/problem+json] Retry-After:[1]]")
	}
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

func TestARefusalHandlerWritesTheBody(t *testing.T) {
	h := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(1)),
		ratelimit.WithRefusalHandler(func(w http.ResponseWriter, _ *http.Request, d Decision) {
			http.Error(w, d.Policy, http.StatusTeapot)
		}))(okHandler)
	serve(h, request(alice))
	w := serve(h, request(alice))
	equal(t, "response", fmt.Sprint(w.Code, " ", w.Header().Get("Retry-After"), " ", w.Body), "418 3600 default\n")
}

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
			equal(t, "lines logged", log.lines() == 1, c.withErrorAnswer == 418)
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

func TestNonsensePanicsAtConstruction(t *testing.T) {
	l := ratelimit.InMemory(ratelimit.PerHour(1))
	checks := ratelimit.WithChecks(func(*http.Request) []Check { return nil })
	for want, opts := range map[string][]ratelimit.Option{
		"WithKeyFunc: the function is nil":        {ratelimit.WithKeyFunc(nil)},
		"WithChecks: the function is nil":         {ratelimit.WithChecks(nil)},
		"WithSkip: the function is nil":           {ratelimit.WithSkip(nil)},
		"WithRefusalHandler: the function is nil": {ratelimit.WithRefusalHandler(nil)},
		"WithErrorHandler: the function is nil":   {ratelimit.WithErrorHandler(nil)},
		"zero value":                              {{}},
		`unknown policy "typo"`:                   {ratelimit.WithPolicy("typo")},
		"from 1 to 256 names":                     {ratelimit.WithPolicy()},
		"listed twice":                            {ratelimit.WithPolicy("", "Default")},
		"WithChecks replaces":                     {ratelimit.WithPolicy("default"), checks},
		"set Key and Policy":                      {checks, ratelimit.WithKeyFunc(ratelimit.IPKeyFunc)},
		"WithHeaders(8)":                          {ratelimit.WithHeaders(8)},
		"WithIPv6Prefix is given twice":           {ratelimit.WithIPv6Prefix(48), ratelimit.WithIPv6Prefix(56)},
		"WithIPv6Prefix(0)":                       {ratelimit.WithIPv6Prefix(0)},
		"WithTrustedHops(0)":                      {ratelimit.WithTrustedHops(0)},
		"not a valid prefix":                      {ratelimit.WithTrustedProxies(netip.Prefix{})},
		"add WithTrustedProxies":                  {ratelimit.WithClientIPHeader("X-Real-IP")},
		"not a header name":                       {ratelimit.WithClientIPHeader("X-Real-IP:"), trusting("::1")},
		"use WithTrustedHops(1)":                  {ratelimit.WithClientIPHeader("X-Real-IP"), ratelimit.WithTrustedHops(2)},
	} {
		mentions(t, panicOf(func() { ratelimit.Middleware(l, opts...) }), want)
	}
	mentions(t, panicOf(func() { ratelimit.Middleware((*ratelimit.PolicyLimiter)(nil)) }), "limiter is nil")
	mentions(t, panicOf(func() { ratelimit.Middleware(l)(nil) }), "handler is nil")
	mentions(t, panicOf(func() { ratelimit.Middleware(newLimiter(t, Policies{"api": ratelimit.PerHour(1)})) }), `unknown policy "default"`)
	mentions(t, panicOf(func() {
		ratelimit.Middleware(newLimiter(t, parse(t, "a=1/s; a.b=1/s")), ratelimit.WithPolicy("a", "a.b"))
	}), "plans of one policy")
	mentions(t, panicOf(func() { ratelimit.ResolveClientIP(checks) }), "WithChecks doesn't apply")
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

package ratelimit_test

import (
	"net/http"
	"net/netip"
	"testing"

	"github.com/ratelimit/ratelimit"
)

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

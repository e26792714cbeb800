package main

import (
	"log/slog"
	"net/http"
	"net/netip"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/admin"
)

// withLimits is all of the service's rate limiting.
func withLimits(limiter *ratelimit.PolicyLimiter, proxies []netip.Prefix) (public, status http.Handler) {
	resolve := ratelimit.ResolveClientIP(ratelimit.WithTrustedProxies(proxies...))
	byIP := ratelimit.Middleware(limiter, ratelimit.WithPolicy("ip"),
		ratelimit.WithSkip(func(r *http.Request) bool { return r.URL.EscapedPath() == "/healthz" }))

	byPlan := func(policies ...string) func(http.Handler) http.Handler {
		return ratelimit.Middleware(limiter, ratelimit.WithReservation(), ratelimit.WithChecks(func(r *http.Request) []ratelimit.Check {
			u := userOf(r)
			checks := []ratelimit.Check{{Policy: "tenant", Key: "tenant:" + u.tenant}}
			for _, policy := range append([]string{"rate", "daily", "stricter"}, policies...) {
				checks = append(checks, ratelimit.Check{Policy: policy, Plan: u.plan, Key: "user:" + u.id})
			}
			return checks
		}))
	}
	failedLogins := ratelimit.Middleware(limiter, ratelimit.WithPolicy("login"),
		ratelimit.WithKeyFunc(func(r *http.Request) string { return "user:" + loginName(r) }),
		ratelimit.WithRefundIf(func(status int) bool { return status == http.StatusOK }))
	twoAtATime := ratelimit.MaxInFlight(2, ratelimit.WithKeyFunc(func(r *http.Request) string { return userOf(r).id }))

	settleTokens := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := ratelimit.ReservationFrom(r.Context()).Settle(r.Context(), "tokens", complete(w, r)); err != nil {
			slog.Error("settling", "error", err)
		}
	})

	mux := http.NewServeMux()
	mux.Handle("/healthz", healthz) // every method, as all are exempt
	mux.Handle("POST /login", failedLogins(http.HandlerFunc(login)))
	mux.Handle("POST /complete", authenticate(byPlan("tokens")(settleTokens)))
	mux.Handle("GET /export", authenticate(twoAtATime(byPlan()(http.HandlerFunc(export)))))
	mux.Handle("/", authenticate(byPlan()(hello)))
	return resolve(byIP(mux)), resolve(admin.New(limiter))
}

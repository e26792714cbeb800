package main

import (
	"log/slog"
	"net/http"
	"net/netip"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/admin"
)

// withLimits sets up all of the service's rate limiting.
func withLimits(limiter *ratelimit.PolicyLimiter, proxies []netip.Prefix) (public, status http.Handler) {
	resolve := ratelimit.ResolveClientIP(ratelimit.WithTrustedProxies(proxies...))
	byIP := ratelimit.Middleware(limiter, ratelimit.WithPolicy("ip"),
		ratelimit.WithSkip(func(r *http.Request) bool { return r.URL.EscapedPath() == "/healthz" }))

	byPlan := func(extraPolicies ...string) func(http.Handler) http.Handler {
		return ratelimit.Middleware(limiter, ratelimit.WithReservation(),
			ratelimit.WithChecks(func(r *http.Request) []ratelimit.Check { return checksFor(userOf(r), extraPolicies) }))
	}
	failedLogins := ratelimit.Middleware(limiter, ratelimit.WithPolicy("login"),
		ratelimit.WithKeyFunc(func(r *http.Request) string { return "user:" + loginName(r) }),
		ratelimit.WithRefundIf(func(status int) bool { return status == http.StatusOK }))
	twoAtATime := ratelimit.MaxInFlight(2, ratelimit.WithKeyFunc(func(r *http.Request) string { return userOf(r).id }))

	mux := http.NewServeMux()
	mux.Handle("/healthz", healthz) // for every method, since byIP skips them all
	mux.Handle("POST /login", failedLogins(http.HandlerFunc(login)))
	mux.Handle("POST /complete", authenticate(byPlan("tokens")(http.HandlerFunc(completeAndSettle))))
	mux.Handle("GET /export", authenticate(twoAtATime(byPlan()(http.HandlerFunc(export)))))
	mux.Handle("/", authenticate(byPlan()(hello)))
	return resolve(byIP(mux)), resolve(admin.New(limiter))
}

// checksFor returns the checks of a user's request: one for the tenant, and the rest
// for the user, on the user's plan.
func checksFor(u user, extraPolicies []string) []ratelimit.Check {
	checks := []ratelimit.Check{{Policy: "tenant", Key: "tenant:" + u.tenant}}
	userPolicies := append([]string{"rate", "daily", "monthly", "stricter"}, extraPolicies...)
	for _, policy := range userPolicies {
		checks = append(checks, ratelimit.Check{Policy: policy, Plan: u.plan, Key: "user:" + u.id})
	}
	return checks
}

// completeAndSettle charges for a completion afterwards, when its cost is known.
func completeAndSettle(w http.ResponseWriter, r *http.Request) {
	used := complete(w, r)
	if err := ratelimit.ReservationFrom(r.Context()).Settle(r.Context(), "tokens", used); err != nil {
		slog.Error("settling", "error", err)
	}
}

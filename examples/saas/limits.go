package main

import (
	"log/slog"
	"net/http"
	"net/netip"

	"github.com/ratelimit/ratelimit"
)

// withLimits sets up all of the service's rate limiting.
func withLimits(limiter *ratelimit.PolicyLimiter, table customers, proxies []netip.Prefix) (public, status http.Handler) {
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

	authenticate := table.authenticate
	mux := http.NewServeMux()
	mux.Handle("/healthz", healthz) // for every method, since byIP skips them all
	mux.Handle("POST /login", failedLogins(http.HandlerFunc(login)))
	mux.Handle("POST /complete", authenticate(byPlan("tokens")(http.HandlerFunc(completeAndSettle))))
	mux.Handle("GET /export", authenticate(twoAtATime(byPlan()(http.HandlerFunc(export)))))
	mux.Handle("GET /usage", authenticate(showUsage(limiter)))
	mux.Handle("/", authenticate(byPlan()(hello)))
	return resolve(byIP(mux)), resolve(statusPage(limiter, table))
}

// checksFor returns the checks of a user's request: one for the tenant, and the rest
// for the user.
func checksFor(u user, extraPolicies []string) []ratelimit.Check {
	userPolicies := append([]string{"rate", "daily", "monthly", "stricter"}, extraPolicies...)
	return append(u.checks(userPolicies...), ratelimit.Check{Policy: "tenant", Key: "tenant:" + u.tenant})
}

// checks returns the user's check under each policy. The monthly limit is the user's
// own, and the others are those of the user's plan.
func (u user) checks(policies ...string) []ratelimit.Check {
	var checks []ratelimit.Check
	for _, policy := range policies {
		check := ratelimit.Check{Policy: policy, Plan: u.plan, Key: "user:" + u.id}
		if policy == "monthly" {
			check.Override = new(ratelimit.Monthly(u.monthlyLimit).From(u.billingDay.UTC()))
		}
		checks = append(checks, check)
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

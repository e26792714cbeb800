// Plans gives each customer the rate and the daily quota of their plan.
package main

import (
	"log"
	"net/http"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/examples/internal/demo"
)

const limits = `
	rate             = 5/s
	rate.pro         = 50/s
	rate.enterprise  = 500/s
	daily            = 3/day fixed
	daily.pro        = 100000/day fixed
	daily.enterprise = unlimited`

// plans stands for a database, and X-Customer for what authentication has verified.
var plans = map[string]string{"small": "free", "medium": "pro", "large": "enterprise"}

func checks(r *http.Request) []ratelimit.Check {
	customer := r.Header.Get("X-Customer")
	plan, known := plans[customer]
	if !known {
		customer = "" // strangers are limited by address
	}
	return []ratelimit.Check{
		{Policy: "rate", Plan: plan, Key: customer},
		{Policy: "daily", Plan: plan, Key: customer},
	}
}

func main() {
	policies, err := ratelimit.ParsePolicies(limits)
	if err != nil {
		log.Fatal(err)
	}
	limiter, err := ratelimit.NewLimiter(policies)
	if err != nil {
		log.Fatal(err)
	}
	limit := ratelimit.Middleware(limiter,
		ratelimit.WithChecks(checks),
		ratelimit.WithHeaders(ratelimit.HeadersX|ratelimit.HeadersIETF))

	demo.Serve(limit(demo.Say("hello")), `  curl -i -H 'X-Customer: small' URL  # the fourth is refused until midnight UTC
  curl -i -H 'X-Customer: medium' URL`)
}

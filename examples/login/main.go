// Login locks an account after five wrong passwords in 15 minutes, and an address
// after twenty in an hour.
package main

import (
	"crypto/subtle"
	"log"
	"net/http"
	"strings"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/examples/internal/demo"
)

const limits = `
	account = 5/15m sliding lockout 15m
	address = 20/hour sliding lockout 1h`

const maxFormBytes = 4096

// account returns the name that is logging in. The limit and the login must read it
// in the same way, or "ADMIN" would get five more guesses than "admin".
func account(r *http.Request) string {
	return strings.ToLower(strings.TrimSpace(r.PostFormValue("user")))
}

func login(w http.ResponseWriter, r *http.Request) {
	password := []byte(r.PostFormValue("password"))
	if account(r) != "admin" || subtle.ConstantTimeCompare(password, []byte("right")) != 1 {
		http.Error(w, "wrong user or password", http.StatusUnauthorized)
		return
	}
	demo.Reply(w, "welcome")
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
		ratelimit.WithChecks(func(r *http.Request) []ratelimit.Check {
			return []ratelimit.Check{
				{Policy: "account", Key: account(r)},
				{Policy: "address", Key: ratelimit.IPKeyFunc(r)},
			}
		}),
		ratelimit.WithRefundIf(func(status int) bool { return status == http.StatusOK }))

	mux := http.NewServeMux()
	mux.Handle("POST /login", http.MaxBytesHandler(limit(http.HandlerFunc(login)), maxFormBytes))
	demo.Serve(mux, `  curl -i -d user=admin -d password=right URL/login  # as often as you like
  curl -i -d user=admin -d password=guess URL/login  # five times, then locked`)
}

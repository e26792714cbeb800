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

// account is used by the limit and the login alike, or "ADMIN" would get five more guesses.
func account(r *http.Request) string {
	return strings.ToLower(strings.TrimSpace(r.PostFormValue("user")))
}

func login(w http.ResponseWriter, r *http.Request) {
	if account(r) != "admin" || subtle.ConstantTimeCompare([]byte(r.PostFormValue("password")), []byte("right")) != 1 {
		http.Error(w, "wrong user or password", http.StatusUnauthorized)
		return
	}
	demo.Reply(w, "welcome")
}

func main() {
	policies, err := ratelimit.ParsePolicies("account = 5/15m sliding lockout 15m; address = 20/hour sliding lockout 1h")
	if err != nil {
		log.Fatal(err)
	}
	limiter, err := ratelimit.NewLimiter(policies)
	if err != nil {
		log.Fatal(err)
	}
	limit := ratelimit.Middleware(limiter,
		ratelimit.WithChecks(func(r *http.Request) []ratelimit.Check {
			return []ratelimit.Check{{Policy: "account", Key: account(r)}, {Policy: "address", Key: ratelimit.IPKeyFunc(r)}}
		}),
		ratelimit.WithRefundIf(func(status int) bool { return status == http.StatusOK }))

	mux := http.NewServeMux()
	mux.Handle("POST /login", http.MaxBytesHandler(limit(http.HandlerFunc(login)), 4096))
	demo.Serve(mux, `  curl -i -d user=admin -d password=right URL/login  # as often as you like
  curl -i -d user=admin -d password=guess URL/login  # five times, then locked`)
}

// Authproxy stands in front of an auth service and limits its sensitive endpoints.
package main

import (
	"encoding/json"
	"flag"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/examples/internal/demo"
	"github.com/ratelimit/ratelimit/redisstore"
)

var (
	upstream  = flag.String("upstream", "", "the auth service's `URL` (default: a built-in stand-in)")
	redisAddr = flag.String("redis", "", "the `address` or URL of a Redis that replicas share (default: memory)")
	trusted   = flag.String("trusted", "", "the `ranges` of proxies in front of this one")
)

// Each policy is named after its endpoint. While Redis is down, each replica counts alone.
var policies = ratelimit.Policies{
	"signup":  ratelimit.PerHour(3),
	"token":   ratelimit.PerMinute(10),
	"recover": ratelimit.PerHour(2),
}

// pathWords errs on the side of limiting, as the upstream may read a path more loosely
// than we do: "/v1/Token/", "//token" and "/token;v=1" all have the word "token".
func pathWords(r *http.Request) []string {
	return strings.FieldsFunc(strings.ToLower(r.URL.Path), func(c rune) bool { return !unicode.IsLetter(c) })
}

// checksFor returns a check for each policy that the path names.
func checksFor(r *http.Request) []ratelimit.Check {
	var checks []ratelimit.Check
	words := pathWords(r)
	for name := range policies {
		if slices.Contains(words, name) {
			checks = append(checks, ratelimit.Check{Policy: name, Key: ratelimit.IPKeyFunc(r)})
		}
	}
	return checks
}

var audit = slog.New(slog.NewJSONHandler(os.Stdout, nil))

func record(r *http.Request, status int) {
	audit.Info("request", "client", ratelimit.GetClientIP(r), "method", r.Method, "path", r.URL.Path, "status", status)
}

func refuse(w http.ResponseWriter, r *http.Request, d ratelimit.Decision) {
	record(r, http.StatusTooManyRequests)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusTooManyRequests)
	_ = json.NewEncoder(w).Encode(map[string]string{"error": "over_request_rate_limit", "endpoint": d.Policy})
}

func main() {
	flag.Parse()
	if *upstream == "" {
		*upstream = httptest.NewServer(demo.Say("hello from the auth service")).URL
	}
	target, err := url.Parse(*upstream)
	if err != nil || target.Host == "" {
		log.Fatalf("-upstream %q: pass a URL such as http://127.0.0.1:9999", *upstream)
	}
	proxies, err := ratelimit.ParsePrefixes(*trusted)
	if err != nil {
		log.Fatal(err)
	}

	var store ratelimit.Store = ratelimit.NewMemoryStore()
	if *redisAddr != "" {
		options, err := redis.ParseURL(demo.RedisURL(*redisAddr))
		if err != nil {
			log.Fatal("-redis: pass host:port, or a URL such as redis://user:password@host:port")
		}
		store = redisstore.New(redis.NewClient(options), "authproxy")
	}
	limiter, err := ratelimit.NewLimiter(policies, ratelimit.WithStore(store))
	if err != nil {
		log.Fatal(err)
	}
	limit := ratelimit.Middleware(limiter,
		ratelimit.WithChecks(checksFor),
		ratelimit.WithTrustedProxies(proxies...),
		ratelimit.WithRefusalHandler(refuse))

	demo.Serve(limit(forwardTo(target)),
		`  curl -i -X POST URL/signup  # three an hour; /token and /recover have their own budgets
  curl -i URL/user  # not limited`)
}

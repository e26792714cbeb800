// Saas is a small API with every kind of limit. They are all in limits.go.
package main

import (
	_ "embed"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/examples/internal/demo"
	"github.com/ratelimit/ratelimit/promlimit"
)

var (
	adminAddr = flag.String("admin-addr", "127.0.0.1:9090",
		"the `address` of /metrics and /debug/ratelimit/; keep it private")
	redisAddr  = flag.String("redis", "", "the `address` or URL of a Redis that replicas share (default: memory)")
	sqlitePath = flag.String("sqlite", "", "a SQLite `file` that keeps usage through a restart (default: memory)")
	trusted    = flag.String("trusted", "", "the `ranges` of proxies in front")
	path       = flag.String("policies", "", "the policy `file` (default: a temporary copy of policies.txt)")
	tablePath  = flag.String("customers", "", "the SQLite `file` with the table of customers (default: a temporary one)")

	//go:embed policies.txt
	builtInPolicies []byte
)

const maxBodyBytes = 1 << 20

func main() {
	flag.Parse()
	if *path == "" {
		*path = temporaryPath("policies.txt")
		check(os.WriteFile(*path, builtInPolicies, 0o600))
	}
	if *tablePath == "" {
		*tablePath = temporaryPath("customers.db")
	}

	store := must(openStore(*redisAddr, *sqlitePath))
	policies := must(readPolicies(*path))
	limiter := must(ratelimit.NewLimiter(policies, ratelimit.WithStore(store)))
	check(promlimit.Register(prometheus.DefaultRegisterer, limiter))
	reloadOnHangUp(limiter, *path)

	proxies := must(ratelimit.ParsePrefixes(*trusted))
	public, status := withLimits(limiter, must(openCustomers(*tablePath)), proxies)

	private := http.NewServeMux()
	private.Handle("/metrics", promhttp.Handler())
	private.Handle("/debug/ratelimit/", status)
	go demo.ServeOn(*adminAddr, private, "See URL/debug/ratelimit/ and URL/metrics")

	demo.Serve(http.MaxBytesHandler(public, maxBodyBytes),
		fmt.Sprintf(`  curl -i -H 'Authorization: Bearer free-token' URL  # or pro-token, or suspended-token
  curl -H 'Authorization: Bearer free-token' URL/usage
  sqlite3 %s 'UPDATE customers SET monthly_limit = 2 WHERE id = 1'  # it applies at once
  curl -i -H 'Authorization: Bearer free-token' -d tokens=1500 URL/complete  # the next is refused
  for i in 1 2 3; do curl -H 'Authorization: Bearer pro-token' URL/export & done; wait  # two at a time
  curl -i -d user=admin -d password=guess URL/login  # five, then locked; the password is "right"
  for i in $(seq 500); do curl -s -o /dev/null -w '%%{http_code}\n' URL; done | sort | uniq -c  # the IP limit
  $EDITOR %s && kill -HUP %d
`, *tablePath, *path, os.Getpid()))
}

func temporaryPath(name string) string { return filepath.Join(must(os.MkdirTemp("", "saas-")), name) }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

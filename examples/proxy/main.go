// Proxy limits each client of a service that runs behind a reverse proxy.
package main

import (
	"flag"
	"log"
	"net/http"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/examples/internal/demo"
)

func main() {
	trusted := flag.String("trusted", "127.0.0.1", "your proxies' addresses or `ranges`")
	flag.Parse()
	proxies, err := ratelimit.ParsePrefixes(*trusted)
	if err != nil {
		log.Fatal(err)
	}

	limit := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerMinute(10)), ratelimit.WithTrustedProxies(proxies...))
	whoAmI := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		demo.Reply(w, "you are %s", ratelimit.GetClientIP(r))
	})

	demo.Serve(limit(whoAmI), `  curl -i -H 'X-Forwarded-For: 203.0.113.7' URL  # curl plays the proxy
  curl -i -H 'X-Forwarded-For: 192.0.2.66, 203.0.113.7' URL  # the same client, forging in vain
  curl -i -H 'X-Forwarded-For: 203.0.113.8' URL  # another client`)
}

// Basic limits each client to ten requests a minute.
package main

import (
	"net/http"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/examples/internal/demo"
)

func main() {
	mux := http.NewServeMux()
	mux.Handle("/", demo.Say("hello"))

	handler := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerMinute(10)))(mux)

	demo.Serve(handler, `  for i in $(seq 14); do curl -s -o /dev/null -w '%{http_code} ' URL; done  # ten 200s, then 429s
  curl -i URL  # the headers of a refusal`)
}

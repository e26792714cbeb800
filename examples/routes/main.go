// Routes gives a cheap and a costly route a limit each.
package main

import (
	"log"
	"net/http"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/examples/internal/demo"
)

func main() {
	limiter, err := ratelimit.NewLimiter(ratelimit.Policies{
		"default": {Rate: 5, Burst: 10},
		"report":  {Rate: 5, Burst: 10, Cost: 5},
	})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/", ratelimit.Middleware(limiter)(demo.Say("cheap")))
	mux.Handle("/report", ratelimit.Middleware(limiter, ratelimit.WithPolicy("report"))(demo.Say("costly")))

	demo.Serve(mux,
		`  for i in 1 2 3 4; do curl -s -o /dev/null -w '%{http_code} ' URL/report; done  # 200 200 429 429
  curl -i URL  # still allowed`)
}

// Customlimiter puts a Limiter of its own behind the middleware: one that refuses
// a block list, and leaves everyone else to the built-in limiter.
package main

import (
	"context"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/examples/internal/demo"
)

type blockList struct {
	blocked map[string]bool
	next    ratelimit.Limiter
}

func (b blockList) Allow(ctx context.Context, checks ...ratelimit.Check) (ratelimit.Decision, error) {
	for _, check := range checks {
		if b.blocked[check.Key] {
			return ratelimit.Decision{Policy: "blocked", RetryAfter: time.Hour}, nil
		}
	}
	return b.next.Allow(ctx, checks...)
}

func main() {
	limiter := blockList{
		blocked: map[string]bool{"203.0.113.66": true},
		next:    ratelimit.InMemory(ratelimit.PerMinute(10)),
	}
	limit := ratelimit.Middleware(limiter, ratelimit.WithTrustedProxies(ratelimit.MustParsePrefixes("127.0.0.1")...))

	demo.Serve(limit(demo.Say("hello")), `  curl -i -H 'X-Forwarded-For: 203.0.113.7' URL  # allowed
  curl -i -H 'X-Forwarded-For: 203.0.113.66' URL  # blocked`)
}

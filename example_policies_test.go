package ratelimit_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/ratelimit/ratelimit"
)

// Choose a bucket to hold clients to a pace, and a window to give them a quota.
func ExamplePolicy() {
	pace := ratelimit.PerMinute(100)
	pace.Burst = 20 // at most this many at once

	fmt.Println(pace)
	fmt.Println(ratelimit.FixedWindow(1000, 24*time.Hour))
	fmt.Println(ratelimit.SlidingWindow(5, 15*time.Minute))
	fmt.Println(ratelimit.Monthly(50_000))
	// Output:
	// 100/minute burst 20
	// 1000/day fixed
	// 5/15m sliding
	// 50000/month
}

// A dry run shows whom a tighter limit would refuse, and refuses nobody.
func ExamplePolicy_dryRun() {
	tighter := ratelimit.PerHour(1)
	tighter.DryRun = true

	limiter := ratelimit.InMemory(tighter)
	limiter.Observe(func(_ context.Context, e ratelimit.Event) {
		if e.Result == ratelimit.WouldRefuse {
			fmt.Println("would refuse", e.Key)
		}
	})

	for range 2 {
		d, err := limiter.Allow(context.Background(), ratelimit.Check{Key: "user-7"})
		fmt.Println(d.Allowed, err)
	}
	// Output:
	// true <nil>
	// would refuse user-7
	// true <nil>
}

// Policies can be a field of your configuration. YAML and TOML work in the same way.
func ExamplePolicies_configuration() {
	var config struct {
		Limits ratelimit.Policies `json:"limits"`
	}
	file := `{"limits": {"default": "100/minute", "login": "5/15m sliding lockout 15m"}}`
	if err := json.Unmarshal([]byte(file), &config); err != nil {
		log.Fatal(err)
	}
	fmt.Print(config.Limits)
	// Output:
	// default = 100/minute
	// login = 5/15m sliding lockout 15m
}

// A flag sets the limit.
func ExamplePolicy_UnmarshalText() {
	var policy ratelimit.Policy
	flags := flag.NewFlagSet("server", flag.ExitOnError)
	flags.TextVar(&policy, "limit", ratelimit.PerMinute(100), "the limit for each client")

	if err := flags.Parse([]string{"-limit", "10 per second"}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(policy)
	// Output: 10/s
}

// A limit is raised while the service runs. What the key has spent still counts.
func ExamplePolicyLimiter_SetPolicies() {
	ctx := context.Background()
	limiter := ratelimit.InMemory(ratelimit.PerHour(10))
	d, err := limiter.Allow(ctx, ratelimit.Check{Key: "user-7", Cost: 10})
	fmt.Println(d.Remaining, "of", d.Limit, err)

	policies, err := ratelimit.ParsePolicies("default = 25/hour") // from a file that has changed
	if err != nil {
		log.Fatal(err)
	}
	if err := limiter.SetPolicies(policies); err != nil {
		log.Fatal(err)
	}

	d, err = limiter.Peek(ctx, ratelimit.Check{Key: "user-7"})
	fmt.Println(d.Remaining, "of", d.Limit, err)
	// Output:
	// 0 of 10 <nil>
	// 15 of 25 <nil>
}

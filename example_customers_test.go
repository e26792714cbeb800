package ratelimit_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/ratelimit/ratelimit"
)

// The limit comes from the customer's row. What is spent stays spent when it changes.
func ExampleCheck_override() {
	limiter := ratelimit.InMemory(ratelimit.Monthly(1000))
	signedUp := time.Now().UTC()

	for _, credits := range []int{2, 2, 2, 3} {
		own := ratelimit.Monthly(credits).From(signedUp)
		d, err := limiter.Allow(context.Background(), ratelimit.Check{Key: "customer-7", Override: &own})
		fmt.Println(d.Allowed, d.Remaining, "of", d.Limit, err)
	}
	// Output:
	// true 1 of 2 <nil>
	// true 0 of 2 <nil>
	// false 0 of 2 <nil>
	// true 0 of 3 <nil>
}

// Only the pro plan may export.
func ExampleDeny() {
	limiter, err := ratelimit.NewLimiter(ratelimit.Policies{
		"export":     ratelimit.Deny(),
		"export.pro": ratelimit.PerHour(10),
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, plan := range []string{"free", "pro"} {
		d, err := limiter.Allow(context.Background(), ratelimit.Check{Policy: "export", Plan: plan, Key: "customer-7"})
		fmt.Println(plan, "allowed:", d.Allowed, "refused for good:", d.Oversized, err)
	}
	// Output:
	// free allowed: false refused for good: true <nil>
	// pro allowed: true refused for good: false <nil>
}

// A daily quota starts again at the customer's own midnight.
func ExamplePolicy_In() {
	tokyo, err := time.LoadLocation("Asia/Tokyo")
	if err != nil {
		log.Fatal(err)
	}
	daily := ratelimit.FixedWindow(1000, 24*time.Hour).In(tokyo)

	d, err := ratelimit.InMemory(daily).Allow(context.Background(), ratelimit.Check{Key: "customer-7"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(daily)
	fmt.Println("resets at", time.Now().Add(d.ResetAfter).Round(time.Minute).In(tokyo).Format("15:04 MST"))
	// Output:
	// 1000/day fixed in Asia/Tokyo
	// resets at 00:00 JST
}

// A yearly quota starts again on the day that the customer signed up.
func ExamplePolicy_From() {
	signedUp := time.Date(2026, time.March, 15, 0, 0, 0, 0, time.UTC)
	yearly := ratelimit.Yearly(1000).From(signedUp)

	d, err := ratelimit.InMemory(yearly).Allow(context.Background(), ratelimit.Check{Key: "customer-7"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(yearly)
	fmt.Println("resets on", time.Now().Add(d.ResetAfter).Round(time.Minute).UTC().Format("2 January"))
	// Output:
	// 1000/year from 2026-03-15
	// resets on 15 March
}

func ExamplePolicy_FromFirstRequest() {
	limiter := ratelimit.InMemory(ratelimit.FixedWindow(100, time.Hour).FromFirstRequest())

	d, err := limiter.Allow(context.Background(), ratelimit.Check{Key: "customer-7"})
	fmt.Println(d.ResetAfter, err)
	// Output: 1h0m0s <nil>
}

// An account page shows what a customer has used of each quota.
func ExamplePolicyLimiter_Usage() {
	ctx := context.Background()
	const month = 30 * 24 * time.Hour
	limiter, err := ratelimit.NewLimiter(ratelimit.Policies{
		"credits":     ratelimit.FixedWindow(2500, month).FromFirstRequest(),
		"credits.pro": ratelimit.FixedWindow(10000, month).FromFirstRequest(),
		"exports":     ratelimit.PerHour(10),
	})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := limiter.Allow(ctx, ratelimit.Check{Policy: "credits", Plan: "pro", Key: "customer-7", Cost: 9000}); err != nil {
		log.Fatal(err)
	}

	// The customer has since left the larger plan.
	usages, err := limiter.Usage(ctx,
		ratelimit.Check{Policy: "credits", Key: "customer-7"},
		ratelimit.Check{Policy: "exports", Key: "customer-7"})
	if err != nil {
		log.Fatal(err)
	}
	for _, usage := range usages {
		fmt.Println(usage.Policy, usage.Used, "of", usage.Limit)
	}
	// Output:
	// credits 9000 of 2500
	// exports 0 of 10
}

// Work that is already done is recorded, even above the limit.
func ExamplePolicyLimiter_Charge() {
	ctx := context.Background()
	limiter := ratelimit.InMemory(ratelimit.FixedWindow(1000, 24*time.Hour).FromFirstRequest())

	for _, used := range []int{1200, 300} {
		if err := limiter.Charge(ctx, ratelimit.Check{Key: "customer-7", Cost: used}); err != nil {
			log.Fatal(err)
		}
	}
	usages, err := limiter.Usage(ctx, ratelimit.Check{Key: "customer-7"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(usages[0].Used, "of", usages[0].Limit)
	// Output: 1500 of 1000
}

// An address is banned for a day, and then let back in early.
func ExamplePolicyLimiter_Block() {
	ctx, limiter := context.Background(), ratelimit.InMemory(ratelimit.PerMinute(100))
	abuser := ratelimit.Check{Key: "203.0.113.66"}

	if err := limiter.Block(ctx, 24*time.Hour, abuser); err != nil {
		log.Fatal(err)
	}
	d, err := limiter.Allow(ctx, abuser)
	fmt.Println(d.Allowed, d.RetryAfter.Round(time.Hour), err)

	if err := limiter.Reset(ctx, abuser); err != nil {
		log.Fatal(err)
	}
	d, err = limiter.Allow(ctx, abuser)
	fmt.Println(d.Allowed, err)
	// Output:
	// false 24h0m0s <nil>
	// true <nil>
}

// An upstream that says Retry-After is left alone for that long.
func ExampleTransport() {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "600")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer upstream.Close()

	byHost := func(r *http.Request) []ratelimit.Check { return []ratelimit.Check{{Key: r.URL.Host}} }
	client := &http.Client{
		Transport: ratelimit.Transport(nil, ratelimit.InMemory(ratelimit.PerSecond(20)), byHost),
		Timeout:   time.Minute,
	}

	response, err := client.Get(upstream.URL)
	if err != nil {
		log.Fatal(err)
	}
	_ = response.Body.Close()
	fmt.Println(response.Status)

	// The next call would have to wait beyond its timeout, so it fails at once.
	_, err = client.Get(upstream.URL)
	fmt.Println(errors.Is(err, context.DeadlineExceeded))
	// Output:
	// 429 Too Many Requests
	// true
}

// A handler that asks the limiter itself answers as the middleware would.
func ExampleHeaders_Write() {
	limiter := ratelimit.InMemory(ratelimit.PerHour(1))
	invite := func(w http.ResponseWriter, r *http.Request) {
		d, err := limiter.Allow(r.Context(), ratelimit.Check{Key: "customer-7"})
		if err != nil && !d.Oversized {
			http.Error(w, "try again later", http.StatusServiceUnavailable)
			return
		}
		ratelimit.HeadersX.Write(w.Header(), d)
		if !d.Allowed {
			ratelimit.Refuse(w, r, d)
		}
	}

	for range 2 {
		w := httptest.NewRecorder()
		invite(w, httptest.NewRequest("POST", "/invite", nil))
		fmt.Println(w.Code, w.Header().Get("X-RateLimit-Remaining"), "of", w.Header().Get("X-RateLimit-Limit"))
	}
	// Output:
	// 200 0 of 1
	// 429 0 of 1
}

// The response gives the time of the reset as a date.
func ExampleWithHeaderFunc() {
	isoReset := ratelimit.WithHeaderFunc(func(h http.Header, d ratelimit.Decision) {
		h.Set("Quota-Reset", time.Now().Add(d.ResetAfter).Round(time.Second).UTC().Format(time.RFC3339))
	})
	handler := ratelimit.Middleware(ratelimit.InMemory(ratelimit.Yearly(1000)), isoReset)(http.NotFoundHandler())

	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest("GET", "/", nil))
	reset, err := time.Parse(time.RFC3339, w.Header().Get("Quota-Reset"))
	fmt.Println(reset.Format("2 January, 15:04"), err)
	// Output: 1 January, 00:00 <nil>
}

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

// Each client address gets two requests a minute, and its third is refused.
func Example() {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(http.ResponseWriter, *http.Request) {})

	handler := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerMinute(2)))(mux)

	for range 3 {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest("GET", "/", nil))
		fmt.Println(w.Code, w.Header().Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 1
	// 200 0
	// 429 0
}

// Behind a load balancer, the client is the address that the load balancer appended.
func ExampleWithTrustedProxies() {
	limit := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerMinute(100)),
		ratelimit.WithTrustedProxies(ratelimit.MustParsePrefixes("10.0.1.0/24")...))
	handler := limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println(ratelimit.GetClientIP(r))
	}))

	r := httptest.NewRequest("GET", "/", nil)
	r.RemoteAddr = "10.0.1.5:41000"
	r.Header.Set("X-Forwarded-For", "192.0.2.66, 203.0.113.7") // the client forged the first
	handler.ServeHTTP(httptest.NewRecorder(), r)
	// Output: 203.0.113.7
}

func ExampleParsePrefixes() {
	fmt.Println(ratelimit.ParsePrefixes("10.0.1.0/24, 2001:db8::1 # the load balancers"))
	// Output: [10.0.1.0/24 2001:db8::1/128] <nil>
}

// Code with no HTTP request asks the limiter directly. The Decision describes the tightest
// check, which here is the tenant's.
func ExamplePolicyLimiter_Allow() {
	limiter, err := ratelimit.NewLimiter(ratelimit.Policies{
		"user":     ratelimit.PerHour(1),
		"user.pro": ratelimit.PerHour(100),
		"tenant":   ratelimit.PerHour(2),
	})
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		d, err := limiter.Allow(context.Background(),
			ratelimit.Check{Policy: "user", Plan: "pro", Key: "user-7"},
			ratelimit.Check{Policy: "tenant", Key: "tenant-1"})
		fmt.Println(d.Allowed, d.Policy, d.Remaining, err)
	}
	// Output:
	// true tenant 1 <nil>
	// true tenant 0 <nil>
	// false tenant 0 <nil>
}

func ExampleWithObserver() {
	limiter, err := ratelimit.NewLimiter(ratelimit.Policies{"default": ratelimit.PerHour(1)},
		ratelimit.WithObserver(func(_ context.Context, e ratelimit.Event) { fmt.Println(e.Policy, e.Result) }))
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		_, _ = limiter.Allow(context.Background(), ratelimit.Check{Key: "user-7"})
	}
	// Output:
	// default allowed
	// default refused
}

// Every invented header value would get a fresh limit, so an IP limit and
// authentication stand in front.
func ExampleHeaderKeyFunc() {
	authenticate := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("X-API-Key") != "known" { // stands for a real look-up
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			next.ServeHTTP(w, r)
		})
	}
	byIP := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerMinute(3)))
	byKey := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerMinute(1)), ratelimit.WithKeyFunc(ratelimit.HeaderKeyFunc("X-API-Key")))
	handler := byIP(authenticate(byKey(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))))

	for _, key := range []string{"known", "known", "guess-1", "guess-2"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest("GET", "/", nil)
		r.Header.Set("X-API-Key", key)
		handler.ServeHTTP(w, r)
		fmt.Println(key, w.Code)
	}
	// Output:
	// known 200
	// known 429
	// guess-1 401
	// guess-2 429
}

// Each client has a limit on each route. Give the result to WithKeyFunc.
func ExampleCompositeKeyFunc() {
	mux := http.NewServeMux()
	mux.Handle("GET /users/{id}", http.NotFoundHandler())

	key := ratelimit.CompositeKeyFunc(ratelimit.IPKeyFunc, ratelimit.RouteKeyFunc(mux))
	fmt.Println(key(httptest.NewRequest("GET", "/users/42", nil)))
	// Output: 192.0.2.1:GET /users/{id}
}

func ExampleParsePolicies() {
	policies, err := ratelimit.ParsePolicies(`
		Default = 100 per minute burst 20
		daily   = 1000/d fixed  # resets at midnight UTC`)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(policies)
	// Output:
	// daily = 1000/day fixed
	// default = 100/minute burst 20
}

// A job is charged an estimate first, and its true cost afterwards.
func ExamplePolicyLimiter_Reserve() {
	ctx, limiter := context.Background(), ratelimit.InMemory(ratelimit.PerHour(1000))

	reservation, err := limiter.Reserve(ctx, ratelimit.Check{Key: "user-7", Cost: 100})
	fmt.Println(reservation.Decision.Allowed, err)
	// The work turns out to cost more than the whole budget.
	if err := reservation.Settle(ctx, "default", 1500); err != nil {
		log.Fatal(err)
	}
	next, err := limiter.Allow(ctx, ratelimit.Check{Key: "user-7"})
	fmt.Println(next.Allowed, err)
	// Output:
	// true <nil>
	// false <nil>
}

// Only failed logins count, and two of them lock the client out for an hour.
func ExampleWithRefundIf() {
	policy := ratelimit.PerHour(2)
	policy.Lockout = time.Hour
	onlyFailures := ratelimit.WithRefundIf(func(status int) bool { return status == http.StatusOK })
	login := ratelimit.Middleware(ratelimit.InMemory(policy), onlyFailures)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("password") != "right" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))

	for _, password := range []string{"right", "right", "right", "wrong", "wrong", "right"} {
		w := httptest.NewRecorder()
		login.ServeHTTP(w, httptest.NewRequest("POST", "/?password="+password, nil))
		fmt.Print(w.Code, " ")
	}
	// Output: 200 200 200 401 401 429
}

// A worker waits for its turn. The second call fails at once, since its turn is an hour away
// and its deadline a minute.
func ExamplePolicyLimiter_Wait() {
	limiter := ratelimit.InMemory(ratelimit.PerHour(1))
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	fmt.Println(limiter.Wait(ctx, ratelimit.Check{Key: "mailer"}))
	fmt.Println(errors.Is(limiter.Wait(ctx, ratelimit.Check{Key: "mailer"}), context.DeadlineExceeded))
	// Output:
	// <nil>
	// true
}

// Each client may run one export at a time.
func ExampleMaxInFlight() {
	var export http.Handler
	export = ratelimit.MaxInFlight(1)(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		second := httptest.NewRecorder()
		export.ServeHTTP(second, r) // while the first is still running
		fmt.Println(second.Code)
	}))
	export.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", "/export", nil))
	// Output: 429
}

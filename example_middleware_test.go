package ratelimit_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/ratelimit/ratelimit"
)

// The whole site has one limit, and a costly route has a tighter one as well.
func ExampleMiddleware() {
	limiter, err := ratelimit.NewLimiter(ratelimit.Policies{
		"site":   ratelimit.PerMinute(100),
		"report": ratelimit.PerHour(1),
	})
	if err != nil {
		log.Fatal(err)
	}
	limitSite := ratelimit.Middleware(limiter, ratelimit.WithPolicy("site"))
	limitReport := ratelimit.Middleware(limiter, ratelimit.WithPolicy("report"))

	page := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	mux := http.NewServeMux()
	mux.Handle("GET /orders", page)
	mux.Handle("GET /report", limitReport(page))
	handler := limitSite(mux)

	for _, path := range []string{"/report", "/report", "/orders"} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest("GET", path, nil))
		fmt.Println(path, w.Code)
	}
	// Output:
	// /report 200
	// /report 429
	// /orders 200
}

// Each request counts against its user's limit, which depends on their plan, and against
// their tenant's. Both are charged, or neither.
func ExampleWithChecks() {
	limiter, err := ratelimit.NewLimiter(ratelimit.Policies{
		"user":     ratelimit.PerHour(1),
		"user.pro": ratelimit.PerHour(100),
		"tenant":   ratelimit.PerHour(3),
	})
	if err != nil {
		log.Fatal(err)
	}

	type user struct{ id, plan, tenant string }
	type userKey struct{}
	limit := ratelimit.Middleware(limiter, ratelimit.WithChecks(func(r *http.Request) []ratelimit.Check {
		u := r.Context().Value(userKey{}).(user) // left there by your authentication
		return []ratelimit.Check{
			{Policy: "user", Plan: u.plan, Key: u.id},
			{Policy: "tenant", Key: u.tenant},
		}
	}))
	handler := limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	alice := user{id: "alice", plan: "free", tenant: "acme"}
	bob := user{id: "bob", plan: "pro", tenant: "acme"}
	for _, u := range []user{alice, alice, bob, bob, bob} {
		signedIn := context.WithValue(context.Background(), userKey{}, u)
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequestWithContext(signedIn, "GET", "/", nil))
		fmt.Println(u.id, w.Code)
	}
	// Output:
	// alice 200
	// alice 429
	// bob 200
	// bob 200
	// bob 429
}

// A file gives a limit for each route. Requests that match no route get the default.
func ExampleRouteKeyFunc() {
	file := `{"POST /signup": "3/hour", "GET /files/{name}": "60/minute"}`
	var rules map[string]*ratelimit.Policy
	if err := json.Unmarshal([]byte(file), &rules); err != nil {
		log.Fatal(err)
	}
	patterns := http.NewServeMux()
	for pattern := range rules {
		patterns.Handle(pattern, http.NotFoundHandler())
	}
	routeOf := ratelimit.RouteKeyFunc(patterns)

	byRoute := ratelimit.WithChecks(func(r *http.Request) []ratelimit.Check {
		route := routeOf(r)
		return []ratelimit.Check{{Key: route + " " + ratelimit.IPKeyFunc(r), Override: rules[route]}}
	})
	handler := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerMinute(100)), byRoute)(http.NotFoundHandler())

	limitOf := func(method, path string) string {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(method, path, nil))
		return w.Header().Get("X-RateLimit-Limit")
	}
	fmt.Println(limitOf("POST", "/signup"), limitOf("GET", "/files/report.pdf"), limitOf("GET", "/about"))
	// Output: 3 60 100
}

// The middleware charges an estimate, and the handler replaces it with the true cost.
func ExampleWithReservation() {
	budget := ratelimit.FixedWindow(1000, 24*time.Hour).FromFirstRequest()
	budget.Cost = 500 // the estimate
	limiter := ratelimit.InMemory(budget)

	limit := ratelimit.Middleware(limiter, ratelimit.WithReservation())
	complete := limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		used := 120 // known once the work is done
		if err := ratelimit.ReservationFrom(r.Context()).Settle(r.Context(), "default", used); err != nil {
			log.Print(err)
		}
	}))

	r := httptest.NewRequest("POST", "/complete", nil)
	complete.ServeHTTP(httptest.NewRecorder(), r)

	d, err := limiter.Peek(context.Background(), ratelimit.Check{Key: ratelimit.IPKeyFunc(r)})
	fmt.Println(d.Remaining, err)
	// Output: 880 <nil>
}

// The response describes the limit in the IETF draft's headers. Their numbers are tokens, and
// this request costs five.
func ExampleWithHeaders() {
	limiter, err := ratelimit.NewLimiter(ratelimit.Policies{"report": {Rate: 5, Burst: 10, Cost: 5}})
	if err != nil {
		log.Fatal(err)
	}
	limit := ratelimit.Middleware(limiter, ratelimit.WithPolicy("report"), ratelimit.WithHeaders(ratelimit.HeadersIETF))

	w := httptest.NewRecorder()
	limit(http.NotFoundHandler()).ServeHTTP(w, httptest.NewRequest("GET", "/report", nil))
	fmt.Println(w.Header().Get("RateLimit-Policy"))
	fmt.Println(w.Header().Get("RateLimit"))
	// Output:
	// "report";q=10;w=2
	// "report";a=5;w=1;r=5;t=1
}

// A refusal is a sentence for people, in place of the default JSON.
func ExampleWithRefusalHandler() {
	inWords := ratelimit.WithRefusalHandler(func(w http.ResponseWriter, _ *http.Request, d ratelimit.Decision) {
		message := fmt.Sprintf("Please try again in %.0f minutes.", d.RetryAfter.Minutes())
		http.Error(w, message, http.StatusTooManyRequests)
	})
	limit := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(1)), inWords)
	handler := limit(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintln(w, "Thanks for your message.")
	}))

	for range 2 {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest("POST", "/contact", nil))
		fmt.Print(w.Code, " ", w.Body)
	}
	// Output:
	// 200 Thanks for your message.
	// 429 Please try again in 60 minutes.
}

// The limiter's errors go to your own log and error page. Here a check misspells its policy.
func ExampleWithErrorHandler() {
	misspelt := ratelimit.WithChecks(func(*http.Request) []ratelimit.Check {
		return []ratelimit.Check{{Policy: "dialy"}}
	})
	onError := ratelimit.WithErrorHandler(func(w http.ResponseWriter, _ *http.Request, err error) {
		log.Print("limiting a request: ", err)
		http.Error(w, "Something went wrong on our side.", http.StatusInternalServerError)
	})
	limit := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerMinute(100)), misspelt, onError)

	w := httptest.NewRecorder()
	limit(http.NotFoundHandler()).ServeHTTP(w, httptest.NewRequest("GET", "/", nil))
	fmt.Print(w.Code, " ", w.Body)
	// Output: 500 Something went wrong on our side.
}

package admin_test

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/admin"
)

// The page is served on a private port, beside the service that it reports on.
func ExampleNew() {
	limiter := ratelimit.InMemory(ratelimit.PerMinute(100))
	resolve := ratelimit.ResolveClientIP(ratelimit.WithTrustedProxies(ratelimit.MustParsePrefixes("10.0.1.0/24")...))

	private := http.NewServeMux()
	private.Handle("/debug/ratelimit/", resolve(admin.New(limiter)))
	go func() { log.Fatal(http.ListenAndServe("127.0.0.1:9090", private)) }()

	log.Fatal(http.ListenAndServe(":8080", resolve(ratelimit.Middleware(limiter)(http.DefaultServeMux))))
}

// The page asks for a password, and turns away a request that has none.
func ExampleWithAuth() {
	limiter := ratelimit.InMemory(ratelimit.PerMinute(100))
	password := os.Getenv("ADMIN_PASSWORD")
	page := admin.New(limiter, admin.WithAuth(func(r *http.Request) bool {
		_, given, _ := r.BasicAuth()
		return password != "" && subtle.ConstantTimeCompare([]byte(given), []byte(password)) == 1
	}))

	w := httptest.NewRecorder()
	page.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	fmt.Println(w.Code)
	// Output: 403
}

// A script frees a customer who has run out, with a form that asks for JSON.
func ExampleNew_script() {
	ctx := context.Background()
	limiter := ratelimit.InMemory(ratelimit.PerHour(10))
	page := admin.New(limiter)

	d, err := limiter.Allow(ctx, ratelimit.Check{Key: "user:7", Cost: 10})
	fmt.Println("left:", d.Remaining, err)

	// curl 'http://127.0.0.1:9090/?format=json' -d action=reset -d key=user:7
	r := httptest.NewRequest("POST", "http://127.0.0.1:9090/?format=json", strings.NewReader("action=reset&key=user:7"))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.RemoteAddr = "127.0.0.1:41000"
	page.ServeHTTP(httptest.NewRecorder(), r)

	d, err = limiter.Peek(ctx, ratelimit.Check{Key: "user:7"})
	fmt.Println("left:", d.Remaining, err)
	// Output:
	// left: 0 <nil>
	// left: 10 <nil>
}

// A look-up shows the limit of the customer's own plan.
func ExampleWithChecks() {
	limiter, err := ratelimit.NewLimiter(ratelimit.Policies{
		"api":     ratelimit.PerHour(10),
		"api.pro": ratelimit.PerHour(500),
	})
	if err != nil {
		log.Fatal(err)
	}
	plans := map[string]string{"user:7": "pro"} // stands for your database
	page := admin.New(limiter, admin.WithChecks(func(_ context.Context, key string) ([]ratelimit.Check, error) {
		return []ratelimit.Check{{Policy: "api", Plan: plans[key], Key: key}}, nil
	}))

	r := httptest.NewRequest("POST", "http://127.0.0.1:9090/?format=json", strings.NewReader("action=lookup&key=user:7"))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.RemoteAddr = "127.0.0.1:41000"
	w := httptest.NewRecorder()
	page.ServeHTTP(w, r)

	var reply struct {
		Lookup struct {
			Usage []struct {
				Policy string
				Limit  int
			}
		}
	}
	if err := json.NewDecoder(w.Body).Decode(&reply); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%+v\n", reply.Lookup.Usage)
	// Output: [{Policy:api.pro Limit:500}]
}

// The list of the most refused shows who owns an API key, in place of the key's fingerprint.
func ExampleWithKeyLabel() {
	limiter := ratelimit.InMemory(ratelimit.PerHour(1))
	owners := map[string]string{"header:secret-1": "Acme's nightly import"}
	page := admin.New(limiter, admin.WithKeyLabel(func(key string) string { return owners[key] }))

	for range 3 {
		if _, err := limiter.Allow(context.Background(), ratelimit.Check{Key: "header:secret-1"}); err != nil {
			log.Fatal(err)
		}
	}

	r := httptest.NewRequest("GET", "http://127.0.0.1:9090/?format=json", nil)
	r.RemoteAddr = "127.0.0.1:41000"
	w := httptest.NewRecorder()
	page.ServeHTTP(w, r)
	fmt.Println("the owner is shown:", strings.Contains(w.Body.String(), "Acme's nightly import"))
	fmt.Println("the key is shown:", strings.Contains(w.Body.String(), "secret-1"))
	// Output:
	// the owner is shown: true
	// the key is shown: false
}

package admin_test

import (
	"crypto/subtle"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/admin"
)

func ExampleNew() {
	limiter := ratelimit.InMemory(ratelimit.PerMinute(100))
	resolve := ratelimit.ResolveClientIP(ratelimit.WithTrustedProxies(ratelimit.MustParsePrefixes("10.0.1.0/24")...))

	private := http.NewServeMux()
	private.Handle("/debug/ratelimit/", resolve(admin.New(limiter)))
	go func() { log.Fatal(http.ListenAndServe("127.0.0.1:9090", private)) }()

	log.Fatal(http.ListenAndServe(":8080", resolve(ratelimit.Middleware(limiter)(http.DefaultServeMux))))
}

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

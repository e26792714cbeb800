package ratelimit_test

import (
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/ratelimit/ratelimit"
)

// The middleware logs where its limiter does. Here it warns of a proxy that nobody has named.
func ExampleWithLogger() {
	var logged strings.Builder
	logger := slog.New(slog.NewTextHandler(&logged, nil))
	limiter, err := ratelimit.NewLimiter(ratelimit.Policies{"default": ratelimit.PerMinute(100)}, ratelimit.WithLogger(logger))
	if err != nil {
		log.Fatal(err)
	}
	handler := ratelimit.Middleware(limiter)(http.NotFoundHandler())

	r := httptest.NewRequest("GET", "/", nil)
	r.RemoteAddr = "10.0.1.5:40000"
	r.Header.Set("X-Forwarded-For", "203.0.113.7")
	handler.ServeHTTP(httptest.NewRecorder(), r)
	fmt.Println(strings.Contains(logged.String(), "add it to WithTrustedProxies"))
	// Output: true
}

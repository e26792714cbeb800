package admin_test

import (
	"log"
	"net/http"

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

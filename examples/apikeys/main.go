// Apikeys limits each API key. An IP limit in front slows the guessing of keys,
// and the limit's key is the verified id, so invented secrets get no buckets.
package main

import (
	"context"
	"crypto/sha256"
	"log"
	"net/http"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/examples/internal/demo"
)

// keyID is the context key under which authenticate puts the verified id.
type keyID struct{}

var idsByHash = map[[sha256.Size]byte]string{
	sha256.Sum256([]byte("secret-1")): "key-1",
	sha256.Sum256([]byte("secret-2")): "key-2",
}

func authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, known := idsByHash[sha256.Sum256([]byte(r.Header.Get("X-API-Key")))]
		if !known {
			http.Error(w, "unknown API key", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), keyID{}, id)))
	})
}

func main() {
	limiter, err := ratelimit.NewLimiter(ratelimit.Policies{
		"ip":  ratelimit.PerMinute(20),
		"key": ratelimit.PerMinute(5),
	})
	if err != nil {
		log.Fatal(err)
	}
	byIP := ratelimit.Middleware(limiter, ratelimit.WithPolicy("ip"))
	byKey := ratelimit.Middleware(limiter,
		ratelimit.WithPolicy("key"),
		ratelimit.WithKeyFunc(ratelimit.UserIDKeyFunc(keyID{})))
	handler := byIP(authenticate(byKey(demo.Say("hello"))))

	demo.Serve(handler, `  curl -i -H 'X-API-Key: secret-1' URL  # five a minute; secret-2 has its own five
  curl -i -H 'X-API-Key: a-guess' URL  # 401, and 429 after twenty`)
}

package redisstore_test

import (
	"log"
	"net/http"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/redisstore"
)

func ExampleNew() {
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:6379"})
	limiter, err := ratelimit.NewLimiter(ratelimit.Policies{"default": ratelimit.PerMinute(100)},
		ratelimit.WithStore(redisstore.New(client, "my-service")))
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.ListenAndServe("127.0.0.1:8080", ratelimit.Middleware(limiter)(http.DefaultServeMux)))
}

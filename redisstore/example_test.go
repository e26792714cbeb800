package redisstore_test

import (
	"context"
	"log"
	"net/http"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/redisstore"
)

// Every replica that runs this shares one limit for each client.
func ExampleNew() {
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:6379"}) // or a failover, cluster or ring client
	limiter, err := ratelimit.NewLimiter(ratelimit.Policies{"default": ratelimit.PerMinute(100)},
		ratelimit.WithStore(redisstore.New(client, "my-service")))
	if err != nil {
		log.Fatal(err)
	}

	// New doesn't contact the server, so find a wrong address or password here. The service
	// can start anyway: until Redis answers, each replica limits by itself.
	if err := limiter.Ping(context.Background()); err != nil {
		log.Print("the rate limiter's store doesn't work: ", err)
	}
	log.Fatal(http.ListenAndServe("127.0.0.1:8080", ratelimit.Middleware(limiter)(http.DefaultServeMux)))
}

// All requests count against one key, which would cost each a trip to Redis. With Leased,
// each replica takes that key's tokens in batches, and hands them out from memory.
func Example_busyKey() {
	everyone := ratelimit.PerSecond(10_000)
	everyone.Leased = true

	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:6379"})
	limiter, err := ratelimit.NewLimiter(ratelimit.Policies{"everyone": everyone},
		ratelimit.WithStore(redisstore.New(client, "my-service")))
	if err != nil {
		log.Fatal(err)
	}

	oneKey := func(*http.Request) string { return "all" }
	limit := ratelimit.Middleware(limiter, ratelimit.WithPolicy("everyone"), ratelimit.WithKeyFunc(oneKey))
	log.Fatal(http.ListenAndServe("127.0.0.1:8080", limit(http.DefaultServeMux)))
}

package pgstore_test

import (
	"context"
	"log"
	"net/http"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/pgstore"
)

// Every replica that runs this shares one monthly quota for each client, which survives a crash.
func ExampleNew() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	store, err := pgstore.New(ctx, pool, "my-service")
	if err != nil {
		log.Fatal(err)
	}
	policies := ratelimit.Policies{"default": ratelimit.Monthly(50_000)}
	limiter, err := ratelimit.NewLimiter(policies, ratelimit.WithStore(store))
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.ListenAndServe("127.0.0.1:8080", ratelimit.Middleware(limiter)(http.DefaultServeMux)))
}

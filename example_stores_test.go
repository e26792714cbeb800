package ratelimit_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
)

// Two replicas of a service enforce one limit, because they have the same store.
func ExampleWithStore() {
	store := ratelimit.NewMemoryStore() // stands for a store from redisstore, pgstore or sqlitestore
	policies := ratelimit.Policies{"api": ratelimit.PerHour(100)}

	for _, replica := range []string{"first", "second"} {
		limiter, err := ratelimit.NewLimiter(policies, ratelimit.WithStore(store))
		if err != nil {
			log.Fatal(err)
		}
		d, err := limiter.Allow(context.Background(), ratelimit.Check{Policy: "api", Key: "user-7", Cost: 60})
		fmt.Println(replica, d.Allowed, d.Remaining, err)
	}
	// Output:
	// first true 40 <nil>
	// second false 40 <nil>
}

// A cap on keys bounds the memory that clients can make the limiter use.
func ExampleWithMaxKeys() {
	store := ratelimit.NewMemoryStore(ratelimit.WithMaxKeys(1000))
	limiter, err := ratelimit.NewLimiter(ratelimit.Policies{"default": ratelimit.PerHour(10)}, ratelimit.WithStore(store))
	if err != nil {
		log.Fatal(err)
	}

	for i := range 5000 {
		if _, err := limiter.Allow(context.Background(), ratelimit.Check{Key: fmt.Sprint("visitor-", i)}); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println("within the cap:", store.Size() <= 1000)
	fmt.Println("some were forgotten:", store.Evictions() > 0)
	// Output:
	// within the cap: true
	// some were forgotten: true
}

// An unreachableStore stands for a shared store whose server is down.
type unreachableStore struct{}

func (unreachableStore) Do(context.Context, driver.Action, []driver.Op) error {
	return errors.New("connection refused")
}

// While the store is down, searches are still limited by each process alone, and payouts stop.
func ExampleFailMode() {
	payout := ratelimit.PerHour(1)
	payout.OnStoreError = ratelimit.FailClosed
	policies := ratelimit.Policies{
		"search": ratelimit.PerHour(1), // FailLocal is the default
		"payout": payout,
	}
	limiter, err := ratelimit.NewLimiter(policies, ratelimit.WithStore(unreachableStore{}))
	if err != nil {
		log.Fatal(err)
	}

	for _, policy := range []string{"search", "search", "payout"} {
		d, err := limiter.Allow(context.Background(), ratelimit.Check{Policy: policy, Key: "user-7"})
		fmt.Println(policy, "allowed:", d.Allowed, "unavailable:", errors.Is(err, ratelimit.ErrUnavailable))
	}
	// Output:
	// search allowed: true unavailable: false
	// search allowed: false unavailable: false
	// payout allowed: false unavailable: true
}

// A service finds out at start-up that its store doesn't work. NewLimiter alone doesn't tell.
func ExamplePolicyLimiter_Ping() {
	policies := ratelimit.Policies{"api": ratelimit.PerMinute(100)}
	limiter, err := ratelimit.NewLimiter(policies, ratelimit.WithStore(unreachableStore{}))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(limiter.Ping(context.Background()))
	// Output: ratelimit: store unavailable: connection refused
}

// At shutdown, stop serving first. Then let the limiter pass on what the store hasn't heard yet.
func ExamplePolicyLimiter_Flush() {
	store := ratelimit.NewMemoryStore() // stands for a store from redisstore, pgstore or sqlitestore
	limiter, err := ratelimit.NewLimiter(ratelimit.Policies{"default": ratelimit.PerMinute(100)}, ratelimit.WithStore(store))
	if err != nil {
		log.Fatal(err)
	}
	server := &http.Server{Addr: "127.0.0.1:8080", Handler: ratelimit.Middleware(limiter)(http.DefaultServeMux)}
	go func() {
		if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
			log.Fatal(err)
		}
	}()

	stop := make(chan os.Signal, 1)
	signal.Notify(stop, os.Interrupt, syscall.SIGTERM)
	<-stop

	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if err := server.Shutdown(ctx); err != nil {
		log.Print("stopping the server: ", err)
	}
	if err := limiter.Flush(ctx); err != nil {
		log.Print("some usage didn't reach the store: ", err)
	}
}

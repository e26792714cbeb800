package driver_test

import (
	"context"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
)

// A database stands in for a server that has a clock and transactions.
type database struct {
	now    func() time.Time
	mu     sync.Mutex
	values map[[16]byte][]byte
}

// send decides the calls in one transaction.
func (db *database) send(_ context.Context, calls []*driver.Call) error {
	batch := driver.NewBatch(calls)

	db.mu.Lock()
	defer db.mu.Unlock()

	for i := range batch.Rows {
		row := &batch.Rows[i]
		row.Load(db.values[row.Digest])
	}

	// Read the clock only once the rows are locked: an earlier reading could be stale.
	batch.Apply(db.now().UnixNano())

	for i := range batch.Rows {
		row := &batch.Rows[i]
		if row.Changed {
			// A real store also has the value deleted at row.State.Expires().
			db.values[row.Digest] = row.Encode()
		}
	}
	return nil
}

// This is a whole store for a server: a Batcher, and one function that reads and writes rows.
func ExampleBatcher() {
	db := &database{now: time.Now, values: map[[16]byte][]byte{}}
	store := &driver.Batcher{Send: db.send}

	policies := ratelimit.Policies{"default": ratelimit.PerHour(2)}
	limiter, err := ratelimit.NewLimiter(policies, ratelimit.WithStore(store))
	if err != nil {
		log.Fatal(err)
	}

	for range 3 {
		decision, err := limiter.Allow(context.Background(), ratelimit.Check{Key: "alice"})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(decision.Allowed, decision.Remaining)
	}
	// Output:
	// true 1
	// true 0
	// false 0
}

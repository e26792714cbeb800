package sqlitestore_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/sqlitestore"
)

// A monthly quota carries on where the last run of the program left it.
func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	billingDay := time.Now().UTC()
	run := func(ctx context.Context) {
		db, err := sql.Open("sqlite", filepath.Join(dir, "limits.db")+"?_busy_timeout=5000&_journal_mode=WAL")
		if err != nil {
			log.Fatal(err)
		}
		defer func() { _ = db.Close() }()

		store, err := sqlitestore.New(ctx, db, "my-service")
		if err != nil {
			log.Fatal(err)
		}
		policies := ratelimit.Policies{"reports": ratelimit.Monthly(1000).From(billingDay)}
		limiter, err := ratelimit.NewLimiter(policies, ratelimit.WithStore(store))
		if err != nil {
			log.Fatal(err)
		}

		decision, err := limiter.Allow(ctx, ratelimit.Check{Policy: "reports", Key: "user:7", Cost: 400})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(decision.Allowed, decision.Remaining)
	}

	for range 3 {
		run(context.Background())
	}
	// Output:
	// true 600
	// true 200
	// false 200
}

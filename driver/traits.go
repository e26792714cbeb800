package driver

import (
	"log/slog"
	"time"
)

// Traits are what a store can tell the limiter about itself, through an optional method:
//
//	Traits() driver.Traits
//
// It is called when a limiter is made. Any field may be left out.
type Traits struct {
	// Location is a comparable value, which is equal for stores that reach the same states.
	// It lets the limiter refuse two different policies named "default" in one place.
	Location any

	// ShardOf names the server that holds a key, for a store that has several. The limiter
	// then keeps using the others while one is down. It must return at once, and is called
	// only after a failure, or for a Ping.
	ShardOf func(key string) string

	// Now is the store's clock, if this process can read it. The limiter goes by it for how
	// long it remembers a refusal.
	Now func() time.Time

	// SetLogger is for a store that logs by itself. It is called with the logger of each limiter
	// that was given one, perhaps while the store is serving another.
	SetLogger func(*slog.Logger)
}

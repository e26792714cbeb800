package ratelimit

import (
	"context"

	"github.com/ratelimit/ratelimit/driver"
)

// A Store keeps what each key has spent. [MemoryStore] is the default; the
// redisstore and pgstore modules share limits between processes. To write
// another, read package driver and run package storetest.
type Store interface {
	// Do performs one call atomically, on the store's own clock, and leaves the
	// outcome in ops, which it must not use after it returns. It is called
	// concurrently. It must return within a deadline of its own, and return
	// ctx.Err() when it gives up because of ctx.
	Do(ctx context.Context, action driver.Action, ops []driver.Op) error
}

package shared

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/journal"
)

// probeRule always has room, so that a probe writes. A store that is full or
// read-only still answers reads.
var probeRule = &driver.Rule{
	Name:      "ratelimit-probe",
	Label:     "ratelimit-probe",
	Algorithm: driver.Bucket,
	Limit:     1_000_000,
	Cost:      1,
	Tokens:    1,
	Period:    time.Millisecond,
}

// pingKey is this process's own, so that replicas don't contend for one row.
var pingKey = rand.Text()

func (s *Store) write(ctx context.Context, key string) error {
	return s.driver.Do(ctx, driver.Take, []driver.Op{{Rule: probeRule, Key: key, Cost: 1}})
}

// probe returns an error if the shard that holds the key is down.
func (s *Store) probe(key string) error {
	err := s.write(context.Background(), key)
	if storeIsUp(err) {
		return nil
	}
	return err
}

// Ping writes to the store, whatever the breakers say.
func (s *Store) Ping(ctx context.Context) error {
	err := s.write(ctx, pingKey)
	late := journal.LateReplyOf(err)
	if late == nil {
		return err
	}

	// A first call has to connect, which can take longer than a decision may. Only a second
	// shows whether decisions will be in time.
	replied := make(chan error, 1)
	go func() {
		_, lateErr := late.Wait()
		replied <- lateErr
	}()
	select {
	case <-ctx.Done():
		return err
	case lateErr := <-replied:
		if lateErr != nil {
			return lateErr
		}
		return s.write(ctx, pingKey)
	}
}

package shared

import (
	"context"
	"time"

	"github.com/ratelimit/ratelimit/driver"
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

package shared

import (
	"cmp"
	"context"
	"crypto/rand"
	"strconv"
	"sync"

	"github.com/ratelimit/ratelimit/internal/journal"
)

// pingKey is this process's own, so that replicas don't contend for one row.
var pingKey = rand.Text()

// keysToFindShards is enough to find, all but surely, every shard that has 1% of the keys.
const keysToFindShards = 1024

// Ping writes to each shard of the store, whatever the breakers say.
func (s *Store) Ping(ctx context.Context) error {
	// A store may learn its shards only from its first call.
	err := s.ping(ctx, pingKey)
	if err != nil || s.shardOf == nil {
		return err
	}

	keys := s.keysOfOtherShards()
	errs := make([]error, len(keys))
	var wg sync.WaitGroup
	for i, key := range keys {
		wg.Go(func() { errs[i] = s.ping(ctx, key) })
	}
	wg.Wait()
	return cmp.Or(errs...)
}

func (s *Store) keysOfOtherShards() (keys []string) {
	found := map[string]bool{s.shardOf(pingKey): true}
	for i := range keysToFindShards {
		key := pingKey + strconv.Itoa(i)
		if shard := s.shardOf(key); !found[shard] {
			found[shard] = true
			keys = append(keys, key)
		}
	}
	return keys
}

func (s *Store) ping(ctx context.Context, key string) error {
	err := s.write(ctx, key)
	if journal.FateOf(err) != journal.UnderWay {
		return err
	}

	// A first call has to connect, which can take longer than a decision may. Only a second
	// shows whether decisions will be in time.
	replied := make(chan error, 1)
	go func() {
		_, lateErr := journal.LateReplyOf(err).Wait()
		replied <- lateErr
	}()
	select {
	case <-ctx.Done():
		return err
	case lateErr := <-replied:
		if lateErr != nil {
			return lateErr
		}
		return s.write(ctx, key)
	}
}

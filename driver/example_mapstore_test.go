package driver_test

import (
	"context"
	"fmt"
	"log"
	"maps"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
)

// A mapStore is a ratelimit.Store that keeps its states in a map.
type mapStore struct {
	now    func() time.Time // a field, so that storetest.Run can give it a clock
	mu     sync.Mutex
	states map[[16]byte]driver.State
}

func newMapStore(now func() time.Time) *mapStore {
	return &mapStore{now: now, states: map[[16]byte]driver.State{}}
}

func (s *mapStore) Do(_ context.Context, action driver.Action, ops []driver.Op) error {
	if err := action.Validate(); err != nil {
		return err
	}

	// A key may be a secret and of any length, so keep only a digest of it.
	ids := make([][16]byte, len(ops))
	for i, op := range ops {
		ids[i] = driver.Digest(op.Rule.Name, op.Key)
	}

	s.mu.Lock()
	defer s.mu.Unlock()

	for i, id := range ids {
		ops[i].State = s.states[id]
	}
	driver.Apply(action, ops, s.now().UnixNano())
	for i, id := range ids {
		if ops[i].Changed {
			s.states[id] = ops[i].State
		}
	}
	return nil
}

// sweep forgets the states that no longer affect a decision.
func (s *mapStore) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()

	now := s.now().UnixNano()
	maps.DeleteFunc(s.states, func(_ [16]byte, state driver.State) bool { return state.Expires() <= now })
}

// This is a whole store. It loads and saves states, and leaves every algorithm to Apply.
func Example() {
	store := newMapStore(time.Now)
	limiter, err := ratelimit.NewLimiter(ratelimit.Policies{"api": ratelimit.PerHour(10)}, ratelimit.WithStore(store))
	if err != nil {
		log.Fatal(err)
	}

	for range 3 {
		d, err := limiter.Allow(context.Background(), ratelimit.Check{Policy: "api", Key: "alice", Cost: 4})
		fmt.Println(d.Allowed, d.Remaining, err)
		store.sweep() // a service would do this on a timer
	}
	// Output:
	// true 6 <nil>
	// true 2 <nil>
	// false 2 <nil>
}

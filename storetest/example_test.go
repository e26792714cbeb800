package storetest_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/storetest"
)

// A mapStore is the store under test. It is that of package driver's example, cut to the least.
type mapStore struct {
	now    func() time.Time
	mu     sync.Mutex
	states map[[16]byte]driver.State
}

func (s *mapStore) Do(_ context.Context, action driver.Action, ops []driver.Op) error {
	if err := action.Validate(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()

	for i, op := range ops {
		ops[i].State = s.states[driver.Digest(op.Rule.Name, op.Key)]
	}
	driver.Apply(action, ops, s.now().UnixNano())
	for _, op := range ops {
		if op.Changed {
			s.states[driver.Digest(op.Rule.Name, op.Key)] = op.State
		}
	}
	return nil
}

func TestMapStore(t *testing.T) {
	storetest.Run(t, func(_ *testing.T, now func() time.Time) ratelimit.Store {
		// Each subtest needs an empty store. On a server, give each a namespace of its own.
		return &mapStore{now: now, states: map[[16]byte]driver.State{}}
	})
}

// One test runs the whole suite on a store.
func ExampleRun() {
	// Copy this test into a _test.go file. An example has no *testing.T to call it with.
	_ = TestMapStore
}

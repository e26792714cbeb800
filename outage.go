package ratelimit

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

type sharedStore struct{ store Store }

func (s *sharedStore) do(ctx context.Context, action driver.Action, ops []driver.Op) error {
	sent := slices.Clone(ops)
	if err := s.store.Do(ctx, action, sent); err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	copy(ops, sent)
	return nil
}

func (l *PolicyLimiter) doShared(ctx context.Context, action driver.Action, _ *policySet, _ []Check, ops []driver.Op) ([]driver.Op, trip, error) {
	start := time.Now()
	err := l.shared.do(ctx, action, ops)
	return ops, trip{latency: time.Since(start)}, err
}

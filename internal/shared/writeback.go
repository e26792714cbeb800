package shared

import (
	"context"

	"github.com/ratelimit/ratelimit/driver"
)

// A journalStore is a Store as its journal sees it.
type journalStore struct{ *Store }

func (s journalStore) IsDown(key string) bool { return s.breakers.Outage(key) != nil }

func (s journalStore) WriteBack(action driver.Action, op *driver.Op) error {
	ops := []driver.Op{*op}
	err := s.send(context.Background(), action, ops)
	*op = ops[0]
	return err
}

func (s journalStore) Dropped(why string) {
	s.dropWarning.Do(func() {
		// The journal is locked, and a log handler may be slow or ask a limiter.
		go s.logger().Warn("ratelimit: some of what was spent without the store will never be added to it", "reason", why)
	})
}

package shared

import (
	"context"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/journal"
	"github.com/ratelimit/ratelimit/internal/memory"
)

// usualCorrections is how many can be made without allocating.
const usualCorrections = 2

// Correct changes some charges, wherever each is by now. charges[i] is nil unless
// that charge was made without the store.
//
// What the store can't take now is written back later. So the error is only for a
// correction that may have been lost on its way.
func (s *Store) Correct(ctx context.Context, ops []driver.Op, ids []memory.ID, charges []*journal.Charge) error {
	if err := s.recallLeases(ctx, s.leasesInTheWay(chargesAnotherRule, ops, ids)); err != nil {
		return err
	}
	directOps := make([]driver.Op, 0, usualCorrections)
	directIDs := make([]memory.ID, 0, usualCorrections)
	for i, id := range ids {
		if s.journal.CorrectIfOwed(&ops[i], id, charges[i]) {
			continue
		}
		if s.breakers.Outage(ops[i].Key) != nil {
			s.journal.Correct(ops[i], id, journal.Unsent)
			continue
		}
		directOps = append(directOps, ops[i])
		directIDs = append(directIDs, id)
	}
	if len(directOps) == 0 {
		return nil
	}
	return s.adjust(ctx, directOps, directIDs)
}

func (s *Store) adjust(ctx context.Context, ops []driver.Op, ids []memory.ID) error {
	err := s.ask(ctx, driver.Adjust, ops, ids)
	fate := journal.FateOf(err)
	if fate == journal.Stored {
		return nil
	}

	resolvers := make([]func(journal.Fate), len(ops))
	for i, id := range ids {
		resolvers[i] = s.journal.Correct(ops[i], id, fate)
	}
	if fate == journal.UnderWay {
		go resolveLate(journal.LateReplyOf(err), resolvers)
	}
	if fate == journal.Abandoned {
		return err
	}
	return nil
}

func resolveLate(late *driver.LateError, resolvers []func(journal.Fate)) {
	_, fate, _ := journal.AwaitLateReply(late)
	for _, resolve := range resolvers {
		resolve(fate)
	}
}

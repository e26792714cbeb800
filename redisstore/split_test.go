package redisstore_test

import (
	"context"
	"errors"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/storefixture"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/redisstore"
)

// twoShards is a store on a Ring, with some keys on a healthy shard and some on one that a
// test breaks.
type twoShards struct {
	*redisstore.Store
	rule *driver.Rule

	healthy, faulty         *testserver.Process
	healthyKeys, faultyKeys []string
}

func newTwoShards(t *testing.T) *twoShards {
	t.Parallel()
	shards, client := newRing(t, 2)
	s := &twoShards{Store: redisstore.New(client, "app", brisk), rule: quota("q", 2), healthy: shards[0], faulty: shards[1]}
	s.healthyKeys = keysOn(t, s.Store, s.healthy, 30)
	s.faultyKeys = keysOn(t, s.Store, s.faulty, 30)

	// Each shard gets the script.
	testserver.Eventually(t, 10*time.Second, "both shards answer", func() bool {
		return s.Do(t.Context(), driver.Peek, opsOn(s.rule, s.healthyKeys[0], s.faultyKeys[0])) == nil
	})
	return s
}

func (s *twoShards) hasUsed(t *testing.T, key string, want int64) {
	t.Helper()
	equal(t, "used", used(t, s, s.rule, key), want)
}

func TestASplitTakeThatFailsChargesNothing(t *testing.T) {
	for want, fail := range map[outcome]func(*twoShards){
		notApplied: func(s *twoShards) { s.faulty.Kill() },
		overloaded: func(s *twoShards) { s.faulty.CLI("CONFIG", "SET", "maxmemory", "1") },
		unreadable: func(s *twoShards) {
			s.faulty.CLI("SET", "app:{"+storefixture.Digest("app\x00"+s.faultyKeys[0])+"}:q", "spoilt")
		},
	} {
		t.Run(string(want), func(t *testing.T) {
			s := newTwoShards(t)
			fail(s)
			is(t, "take", final(take(s, s.rule, s.healthyKeys[0], s.faultyKeys[0], s.healthyKeys[1])), want)
			s.hasUsed(t, s.healthyKeys[0], 0)
			s.hasUsed(t, s.healthyKeys[1], 0)
		})
	}
}

func TestASplitTakeWithALatePartIsWholeOrUndone(t *testing.T) {
	for name, c := range map[string]struct {
		keysAfter int
		want      outcome
		used      int64
	}{
		"the last part is late": {keysAfter: 0, want: applied, used: 1},
		"an earlier one is":     {keysAfter: 1, want: notApplied, used: 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := newTwoShards(t)
			keys := append([]string{s.healthyKeys[0], s.faultyKeys[0]}, s.healthyKeys[1:1+c.keysAfter]...)
			s.faulty.Signal(syscall.SIGSTOP)
			err := take(s, s.rule, keys...)
			s.faulty.Signal(syscall.SIGCONT)

			equal(t, "it promises too early", errors.Is(err, driver.ErrNotApplied), false)
			ops, err := lateError(t, err).Wait()
			is(t, "in the end", err, c.want)
			for i := range ops {
				equal(t, "key", ops[i].Key, keys[i])
			}
			for _, key := range keys {
				s.hasUsed(t, key, c.used)
			}
		})
	}
}

// failingAfterOneScript returns a store that splits calls, and whose server runs one script
// and then refuses all until heal is called.
func failingAfterOneScript(t *testing.T) (store *redisstore.Store, heal func()) {
	_, addrs := testserver.Cluster(t, 1)
	client := newClient(t, addrs[0])
	var scripts atomic.Int64
	var healed atomic.Bool
	client.AddHook(hook(func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
		if cmd.Name() == "evalsha" && scripts.Add(1) > 1 && !healed.Load() {
			return replyError("LOADING Redis is loading the dataset in memory")
		}
		return next(ctx, cmd)
	}))
	return redisstore.New(client, "app", brisk), func() { healed.Store(true) }
}

func TestASplitTakePromisesNothingUntilItHasGivenBack(t *testing.T) {
	t.Parallel()
	rule := quota("q", 2)
	t.Run("the server comes back", func(t *testing.T) {
		t.Parallel()
		store, heal := failingAfterOneScript(t)
		err := take(store, rule, "charged", "failed")
		equal(t, "it promises too early", errors.Is(err, driver.ErrNotApplied), false)
		is(t, "at first", err, late)
		heal()
		is(t, "in the end", final(err), notApplied)
		equal(t, "used", used(t, store, rule, "charged"), 0)
	})
	t.Run("it stays away", func(t *testing.T) {
		t.Parallel()
		store, heal := failingAfterOneScript(t)
		is(t, "in the end", final(take(store, rule, "charged", "failed")), maybeApplied)
		heal()
		equal(t, "used", used(t, store, rule, "charged"), 1)
	})
}

func TestARefusedSplitTakeShowsNoCharge(t *testing.T) {
	s := newTwoShards(t)
	for range 2 {
		is(t, "spending", take(s, s.rule, s.faultyKeys[0]), applied)
	}
	ops := opsOn(s.rule, s.healthyKeys[0], s.faultyKeys[0])
	is(t, "take", s.Do(t.Context(), driver.Take, ops), applied)
	equal(t, "the first fits", ops[0].Fits, true)
	equal(t, "the first has used", ops[0].Used, 0)
	equal(t, "the second fits", ops[1].Fits, false)
	s.hasUsed(t, s.healthyKeys[0], 0)
}

func TestASplitAdjustIsCompleted(t *testing.T) {
	s := newTwoShards(t)
	keys := []string{s.healthyKeys[0], s.faultyKeys[0]}
	s.faulty.CLI("CONFIG", "SET", "maxmemory", "1")
	err := s.Do(t.Context(), driver.Adjust, opsOn(s.rule, keys...))
	is(t, "at first", err, late)
	equal(t, "the store is up", errors.Is(err, driver.ErrOverloaded), true)

	s.faulty.CLI("CONFIG", "SET", "maxmemory", "0")
	is(t, "in the end", final(err), applied)
	for _, key := range keys {
		s.hasUsed(t, key, 1)
	}
}

func TestASplitCallReturnsInTimeHoweverManyPartsItHas(t *testing.T) {
	for _, action := range []driver.Action{driver.Take, driver.Peek, driver.Adjust, driver.Reset} {
		t.Run(action.String(), func(t *testing.T) {
			s := newTwoShards(t)
			s.faulty.Signal(syscall.SIGSTOP)
			start := time.Now()
			err := s.Do(t.Context(), action, opsOn(s.rule, append(s.healthyKeys, s.faultyKeys...)...))
			tookUnder(t, "the call", start, 5*briskTimeout)
			if action == driver.Peek {
				is(t, "the call", err, notApplied)
			} else {
				is(t, "the call", err, late)
			}
		})
	}
}

package ratelimit_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
)

const login = "default = 5/15m sliding lockout 15m"

// harmless are the faults that lose nothing, so that every count is exact.
var harmless = []fault{slow, stalled, cutOff, overloaded, refusingLate}

func TestAnOutageAdmitsWhatWasLeftAndRecordsItOnce(t *testing.T) {
	for _, limit := range []string{"1000/month", "1000/day sliding", "1000/day fixed", "1000/100d"} {
		for _, fault := range append(harmless, repliesLost, connectionLost) {
			inBubble(t, fmt.Sprint(limit, " ", fault), func(t *testing.T) {
				p := newPair(t, "default = "+limit)
				spent, half := Check{Key: "spent"}, Check{Key: "half"}
				admitted(t, p.replica, 400, spent)
				admitted(t, p.replica, 400, half)

				p.wire.set(fault)
				equal(t, "admitted", admitted(t, p.replica, 100, half), 100)
				time.Sleep(300 * time.Millisecond)
				equal(t, "admitted", admitted(t, p.replica, 2000, spent), 600)

				p.recover(t)
				equal(t, "left of the spent key", peek(t, p.other, spent).Remaining, 0)
				equal(t, "left of the other", peek(t, p.other, half).Remaining, 500)
			})
		}
	}
}

func TestGoodLoginsNeverCountWhateverTheStoreDoes(t *testing.T) {
	for _, fault := range harmless {
		for _, handlerTime := range []time.Duration{0, 80 * time.Millisecond, 400 * time.Millisecond} {
			inBubble(t, fmt.Sprint(fault, " ", handlerTime), func(t *testing.T) {
				p := newPair(t, login)
				admitted(t, p.replica, 4, Check{})
				p.wire.set(fault)
				for range 5 {
					r := reserve(t, p.replica, Check{})
					equal(t, "allowed", r.Decision.Allowed, true)
					time.Sleep(handlerTime)
					noError(t, r.Refund(t.Context()))
					if fault == stalled {
						p.wire.set(stalled) // A stall lets go of what it holds before that is given up.
					}
				}
				p.recover(t)
				equal(t, "guesses left", admitted(t, p.other, 9, Check{}), 1)
			})
		}
	}
}

func TestALockoutHoldsThroughAnOutage(t *testing.T) {
	for _, fault := range append(harmless, requestsLost, repliesLost, connectionLost) {
		inBubble(t, string(fault), func(t *testing.T) {
			p := newPair(t, login)
			before, during := Check{Key: "locked before"}, Check{Key: "locked during"}
			admitted(t, p.replica, 5, before)
			admitted(t, p.replica, 3, during)

			p.wire.set(fault)
			equal(t, "guesses", admitted(t, p.replica, 9, during), 2)
			lockedAt := time.Now()
			equal(t, "guesses on a locked key", admitted(t, p.replica, 9, before), 0)
			time.Sleep(time.Minute)

			p.recover(t)
			equal(t, "guesses afterwards", admitted(t, p.replica, 9, during), 0)
			time.Sleep(time.Until(lockedAt.Add(14 * time.Minute)))
			equal(t, "locked for the other replica", peek(t, p.other, during).Remaining, 0)
			time.Sleep(5 * time.Minute)
			equal(t, "free in the end", peek(t, p.other, during).Allowed, true)
		})
	}
}

func TestALateChargeForARefusedRequestIsGivenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "default = 10/day fail-closed")
		p.wire.set(slow)
		for range 5 {
			_, err := p.replica.Allow(t.Context(), Check{})
			isError(t, err, ratelimit.ErrUnavailable)
		}
		p.recover(t)
		equal(t, "left", peek(t, p.other, Check{}).Remaining, 10)
	})
}

func TestChargesOnTheirWayAreNotSpentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "default = 10/day")
		p.wire.set(requestsLost)
		equal(t, "the whole limit", allow(t, p.replica, Check{Cost: 10}).Allowed, true)
		p.wire.set(healthy)
		equal(t, "while that may still arrive", admitted(t, p.replica, 9, Check{}), 0)
		p.recover(t)
	})
}

func TestCorrectionsAreWrittenBack(t *testing.T) {
	for _, fault := range harmless {
		inBubble(t, string(fault), func(t *testing.T) {
			p := newPair(t, "default = 1000/month")
			settle := func(r *ratelimit.Reservation, cost int) { noError(t, r.Settle(t.Context(), "", cost)) }
			var early, late []*ratelimit.Reservation
			for range 2 {
				early = append(early, reserve(t, p.replica, Check{Cost: 100}))
			}
			p.wire.set(fault)
			for range 4 {
				late = append(late, reserve(t, p.replica, Check{Cost: 100}))
			}
			settle(early[0], 1)
			settle(early[1], 202)
			settle(late[0], 4)
			settle(late[1], 108)

			p.recover(t)
			settle(late[2], 16)
			settle(late[3], 132)
			equal(t, "left", peek(t, p.other, Check{}).Remaining, 1000-463)
		})
	}
}

func TestOnlyWhatStillCountsIsWrittenBack(t *testing.T) {
	for limit, left := range map[string]int{
		"100/minute fixed": 90, // 30 belong to a window that is over.
		"100/minute":       100,
		"100/hour":         62, // Two have refilled.
		"100/day fixed":    60,
	} {
		inBubble(t, limit, func(t *testing.T) {
			p := newPair(t, "default = "+limit)
			p.wire.set(cutOff)
			admitted(t, p.replica, 30, Check{})
			time.Sleep(70 * time.Second)
			admitted(t, p.replica, 10, Check{})
			time.Sleep(10 * time.Second)
			p.recover(t)
			equal(t, "left", peek(t, p.other, Check{}).Remaining, left)
		})
	}
}

func TestWhatFailsOpenIsRecordedToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "quota = 100/month fail-open; rate = 10/hour fail-open")
		quota, rate := Check{Policy: "quota"}, Check{Policy: "rate"}
		p.wire.set(cutOff)
		equal(t, "admitted", admitted(t, p.replica, 60, quota, rate), 60)
		for range 50 {
			noError(t, reserve(t, p.replica, rate).Settle(t.Context(), "rate", 2))
		}
		equal(t, "limit shown", allow(t, p.replica, quota).Limit, 0)
		noError(t, reserve(t, p.replica, quota).Refund(t.Context()))

		p.recover(t)
		equal(t, "quota left", peek(t, p.other, quota).Remaining, 39)
		d := peek(t, p.other, rate)
		equal(t, "the bucket is empty, with no debt", !d.Allowed && d.RetryAfter <= 6*time.Minute, true)
	})
}

func TestResetForgetsWhatIsOwed(t *testing.T) {
	for _, fault := range harmless {
		inBubble(t, string(fault), func(t *testing.T) {
			p := newPair(t, login)
			p.wire.set(cutOff)
			admitted(t, p.replica, 9, Check{})
			p.wire.set(fault)
			_ = p.replica.Reset(t.Context(), Check{}) // It fails, but for this process.
			p.recover(t)
			equal(t, "left", peek(t, p.other, Check{}).Remaining, 5)
		})
	}
}

func TestTheBacklogIsBoundedAndKeepsTheLargestAmounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var last ratelimit.Backlog
		observe := ratelimit.WithObserver(func(_ context.Context, e ratelimit.Event) { last = e.Backlog })
		p := newPair(t, "default = 1000/month", observe)
		p.wire.set(cutOff)
		flood(t, p.replica, 100, Check{Key: "large", Cost: 900})
		flood(t, p.replica, 70_000, Check{Key: "small", Cost: 2})
		admitted(t, p.replica, 500, Check{Key: "busy"})

		backlog := p.replica.Status().Backlog
		equal(t, "what observers see", last, backlog)
		equal(t, "keys", backlog.Keys, 65_536)
		equal(t, "tokens", backlog.Tokens+int64(backlog.Dropped), 100*900+70_000*2+500)

		p.recover(t)
		mentions(t, p.log, "too many keys are waiting")
		for i := range 100 {
			equal(t, "left of a large one", peek(t, p.other, Check{Key: "large" + strconv.Itoa(i)}).Remaining, 100)
		}
		equal(t, "left of the busy one, whose first token was dropped", peek(t, p.other, Check{Key: "busy"}).Remaining, 501)
	})
}

func TestLongKeysCrowdOutOnlyEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "default = 1000/month")
		p.wire.set(cutOff)
		flood(t, p.replica, 100, Check{Key: "short"})
		before := liveHeap()
		flood(t, p.replica, 100, Check{Key: strings.Repeat("x", 1<<20), Cost: 900})
		if grown := liveHeap() - before; grown > 56<<20 {
			t.Errorf("the heap grew by %d bytes", grown)
		}
		p.recover(t)
		for i := range 100 {
			equal(t, "left", peek(t, p.other, Check{Key: "short" + strconv.Itoa(i)}).Remaining, 999)
		}
	})
}

func TestWhatTheStoreCannotReadIsDroppedAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		captureLog(t)
		store := newSpyStore()
		store.err.Store(&driver.ErrUnreadable)
		l := newLimiter(t, parse(t, "default = 3/day"), ratelimit.WithStore(store))
		equal(t, "admitted", admitted(t, l, 9, Check{}), 3)
		time.Sleep(time.Second)
		equal(t, "backlog", l.Status().Backlog, ratelimit.Backlog{Dropped: 3})
	})
}

// A shardedStore has a wire for each first letter of a key.
type shardedStore map[string]*wire

func (s shardedStore) Traits() driver.Traits {
	return driver.Traits{ShardOf: func(key string) string { return key[:1] }}
}

func (s shardedStore) Do(ctx context.Context, action driver.Action, ops []driver.Op) error {
	return s[ops[0].Key[:1]].Do(ctx, action, ops)
}

func TestOnlyTheKeysOfADeadShardAreDegraded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, server := captureLog(t), ratelimit.NewMemoryStore()
		store := shardedStore{"a": newWire(server), "b": newWire(server)}
		record, events := recordEvents()
		l := newLimiter(t, parse(t, "default = 99/day"), ratelimit.WithStore(store), record)

		store["b"].set(requestsLost)
		flood(t, l, 20, Check{Key: "b"})
		events()
		allow(t, l, Check{Key: "a"})
		allow(t, l, Check{Key: "b"})
		equal(t, "events", events(), "default:allowed default:allowed:degraded")
		mentions(t, l.Status().Err, "b: ")
		mentions(t, log, "shard=b")

		store["b"].set(healthy)
		time.Sleep(3 * time.Second)
		noError(t, l.Status().Err)
	})
}

func TestOneLateWriteBackDoesNotKeepABusyKeyLocal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "default = 100/month fail-open")
		p.wire.set(cutOff)
		allow(t, p.replica, Check{})
		p.wire.set(slow)
		time.AfterFunc(10*time.Millisecond, func() { p.wire.set(healthy) })
		total := 1
		for range 1000 {
			total += admitted(t, p.replica, 1, Check{})
			time.Sleep(time.Millisecond)
		}
		equal(t, "admitted", total, 100)
	})
}

func TestACallWaitsOnlyForWhatWasOwedWhenItCame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "default = 1000000/month")
		var open []*ratelimit.Reservation
		for range 1000 {
			open = append(open, reserve(t, p.replica, Check{Cost: 10}))
		}
		p.wire.set(cutOff)
		allow(t, p.replica, Check{})
		p.wire.set(healthy)
		for i, r := range open {
			time.AfterFunc(time.Duration(i)*time.Millisecond, func() { noError(t, r.Settle(t.Context(), "", 5)) })
		}

		start := time.Now()
		allow(t, p.replica, Check{})
		equal(t, "it was quick", time.Since(start) < 20*time.Millisecond, true)
		p.recover(t)
		equal(t, "left", peek(t, p.other, Check{}).Remaining, 1000000-5002)
	})
}

func TestALostWriteBackDoesNotReopenAKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "default = 1000/month")
		admitted(t, p.replica, 400, Check{})
		p.wire.set(overloaded)
		equal(t, "admitted", admitted(t, p.replica, 1000, Check{}), 600)
		p.wire.set(requestsLost)
		time.Sleep(600 * time.Millisecond)
		p.recover(t)
		equal(t, "admitted afterwards", admitted(t, p.replica, 100, Check{}), 0)
		equal(t, "dropped", p.replica.Status().Backlog.Dropped, 600)

		noError(t, p.other.Reset(t.Context(), Check{}))
		equal(t, "admitted after a reset", admitted(t, p.replica, 2000, Check{}), 1000)
	})
}

func TestALateRefusalIsMirrored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, login)
		admitted(t, p.other, 5, Check{})
		p.wire.set(slow)
		allow(t, p.replica, Check{})
		time.Sleep(time.Second)
		equal(t, "further guesses", admitted(t, p.replica, 9, Check{}), 0)
		p.recover(t)
	})
}

func TestOnlyALockoutThatBeganHereIsWrittenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, login+" fail-open")
		admitted(t, p.replica, 5, Check{})
		noError(t, p.other.Reset(t.Context(), Check{}))
		time.Sleep(time.Second)
		p.wire.set(cutOff)
		allow(t, p.replica, Check{})
		p.recover(t)
		equal(t, "left", peek(t, p.other, Check{}).Remaining, 4)
	})
}

func TestResetFailsIfAWriteBackCouldUndoIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, login)
		p.wire.set(overloaded)
		admitted(t, p.replica, 5, Check{})
		p.wire.set(stalled)
		time.Sleep(520 * time.Millisecond) // The first round of writing back has just begun.
		p.wire.mendForNewBatches()
		isError(t, p.replica.Reset(t.Context(), Check{}), ratelimit.ErrUnavailable)
		p.recover(t)
	})
}

func TestWritingBackSparesAnOverloadedStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "default = 5/month")
		var calls atomic.Int64
		p.wire.Send = func(ctx context.Context, batch []*driver.Call) error {
			calls.Add(int64(len(batch)))
			return p.wire.send(ctx, batch)
		}
		p.wire.set(overloaded)
		flood(t, p.replica, 3000, Check{})
		calls.Store(0)
		time.Sleep(10 * time.Second)
		if got := calls.Load(); got > 10_000 {
			t.Errorf("%d calls in ten seconds with no traffic", got)
		}
		p.recover(t)
	})
}

func TestACallerWhoHangsUpIsNotCharged(t *testing.T) {
	for _, fault := range []fault{healthy, slow} {
		inBubble(t, string(fault), func(t *testing.T) {
			p := newPair(t, login)
			p.wire.set(fault)
			for range 5 {
				ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Microsecond)
				_, err := p.replica.Allow(ctx, Check{})
				isError(t, err, context.DeadlineExceeded)
				cancel()
				time.Sleep(time.Second)
				p.wire.set(healthy)
			}
			p.recover(t)
			equal(t, "left", peek(t, p.other, Check{}).Remaining, 5)
		})
	}
}

func TestAStoreThatCanOnlyBeReadStillSaysWhatIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "default = 1000/month")
		admitted(t, p.replica, 1, Check{})
		admitted(t, p.other, 998, Check{})
		p.wire.set(full)
		equal(t, "admitted", admitted(t, p.replica, 9, Check{}), 1)
		p.recover(t)
	})
}

func TestCallsWithNoReplyAreCountedAsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "open = 1000/month; closed = 1000/month fail-closed")
		p.wire.set(repliesLost)
		noError(t, reserve(t, p.replica, Check{Policy: "open", Cost: 7}).Refund(t.Context()))
		_, err := p.replica.Allow(t.Context(), Check{Policy: "closed", Cost: 900})
		isError(t, err, ratelimit.ErrUnavailable)
		p.recover(t)
		equal(t, "dropped", p.replica.Status().Backlog.Dropped, 907)
	})
}

func TestChargesAndBlocksAreWrittenBack(t *testing.T) {
	for _, fault := range harmless {
		inBubble(t, string(fault), func(t *testing.T) {
			p := newPair(t, "default = 100/month; default.pro = unlimited")
			banned, heavy := Check{Key: "banned"}, Check{Key: "heavy", Cost: 900}
			p.wire.set(fault)
			start := time.Now()
			isError(t, p.replica.Block(t.Context(), time.Hour, banned), ratelimit.ErrUnavailable)
			noError(t, p.replica.Charge(t.Context(), heavy))
			equal(t, "admitted here", admitted(t, p.replica, 3, banned), 0)
			equal(t, "admitted here on another plan", admitted(t, p.replica, 3, Check{Key: "banned", Plan: "pro"}), 0)

			p.recover(t)
			endsAfter := time.Since(start) + peek(t, p.other, banned).RetryAfter
			equal(t, "the block ends on time", endsAfter >= time.Hour && endsAfter < time.Hour+2*time.Second, true)
			equal(t, "used", usageOf(t, p.other, heavy).Used, 900)
		})
	}
}

func TestABlockHoldsWhereAPolicyFailsOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "default = 10/day fail-open")
		noError(t, p.replica.Block(t.Context(), time.Hour, Check{Key: "before"}))
		p.wire.set(cutOff)
		isError(t, p.replica.Block(t.Context(), time.Hour, Check{Key: "during"}), ratelimit.ErrUnavailable)
		for key, want := range map[string]int{"before": 0, "during": 0, "other": 20} {
			equal(t, key, admitted(t, p.replica, 20, Check{Key: key}), want)
		}
	})
}

func TestABlockThatArrivedLateIsNotSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "default = 10/day")
		p.wire.set(slow)
		isError(t, p.replica.Block(t.Context(), time.Hour, Check{}), ratelimit.ErrUnavailable)
		noError(t, p.other.Reset(t.Context(), Check{}))
		p.recover(t)
		equal(t, "admitted", admitted(t, p.replica, 1, Check{}), 1)
	})
}

// Package storetest checks that a [ratelimit.Store] of your own decides exactly as it must.
// To write one, see package [driver].
//
// Call [Run] from a test in the store's package, as its example does. Run moves the store's
// clock by itself, so months pass with no waiting. If the store can't be given a clock and
// talks to no server, call [RunSynctest] instead.
//
// There are three kinds of subtest:
//
//   - A scenario tells one story, such as a bucket that empties and refills, and knows the
//     numbers to expect.
//   - A random sequence does the same things to the store and to a slow, plain model, and
//     compares every decision.
//   - A random pair moves one key between two policies. It checks that the key's usage is
//     never forgiven, and that the key isn't refused for longer than either policy explains.
//
// The random ones have fixed seeds, so a failure can be repeated with go test's -run flag.
// No subtest needs time zone files.
package storetest

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
)

// start is the time at which every test begins. It is a midnight in a leap year, so
// far ahead that no server's own clean-up takes the tests' state for expired.
var start = time.Date(2060, time.January, 30, 0, 0, 0, 0, time.UTC)

// Run tests a store that can be given a clock. newStore must return an empty
// store that takes the time from now, which moves in whole microseconds, and at
// times steps back.
func Run(t *testing.T, newStore func(t *testing.T, now func() time.Time) ratelimit.Store) {
	for _, test := range slices.Concat(allTests(), clockScenarios) {
		t.Run(test.name, func(t *testing.T) {
			var clock manualClock
			test.run(&fixture{
				T:     t,
				store: clockedStore{Store: newStore(t, clock.now), now: clock.now},
				now:   clock.now,
				sleep: clock.advance,
				tick:  time.Microsecond,
			})
		})
	}
}

// RunSynctest tests a store that reads the time package's clock and talks to no
// server. Each test runs in a testing/synctest bubble, with a new, empty store.
func RunSynctest(t *testing.T, newStore func(t *testing.T) ratelimit.Store) {
	for _, test := range allTests() {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(time.Until(start))
				test.run(&fixture{
					T:     t,
					store: newStore(t),
					now:   func() time.Time { return time.Now().UTC() },
					sleep: time.Sleep,
					tick:  time.Nanosecond,
				})
			})
		})
	}
}

// A manualClock stands at start until it is advanced. It is safe for concurrent use.
type manualClock struct {
	elapsed atomic.Int64 // nanoseconds since start
}

func (c *manualClock) now() time.Time {
	return start.Add(time.Duration(c.elapsed.Load()))
}

func (c *manualClock) advance(d time.Duration) {
	c.elapsed.Add(int64(d))
}

// A clockedStore tells the limiter what clock its store is on. The limiter would otherwise
// remember refusals by the real one.
type clockedStore struct {
	ratelimit.Store
	now func() time.Time
}

func (s clockedStore) Traits() driver.Traits { return driver.Traits{Now: s.now} }

// A test is one subtest of the suite.
type test struct {
	name string
	run  func(*fixture)
}

var scenarios = []test{
	{name: "a bucket empties and refills", run: bucketEmptiesAndRefills},
	{name: "extreme rates", run: extremeRates},
	{name: "a sliding window has no edge to burst across", run: slidingWindowHasNoEdge},
	{name: "a sliding window sustains its limit", run: slidingWindowSustainsItsLimit},
	{name: "months follow the calendar", run: monthsFollowTheCalendar},

	{name: "days turn at local midnight", run: daysTurnAtLocalMidnight},
	{name: "hours and parts of a day follow a zone", run: partsOfADayFollowAZone},
	{name: "weeks, months and years follow a zone", run: longWindowsFollowAZone},
	{name: "windows run from a start, and before it", run: windowsRunFromAStart},
	{name: "a window begins with the first request", run: windowBeginsWithTheFirstRequest},
	{name: "a move to windows from the first request ends none early", run: moveToFirstRequestEndsNothingEarly},
	{name: "a fixed window and one from the first request turn together", run: fixedAndFirstRequestTurnTogether},

	{name: "raising, lowering and raising an override gains nothing", run: changingAnOverrideGainsNothing},
	{name: "a denial stores nothing", run: denialStoresNothing},
	{name: "usage above a smaller plan shows in full", run: usageAboveAPlanShowsInFull},
	{name: "Charge records work above the limit", run: chargeRecordsAboveTheLimit},

	{name: "a block ends on time, and keeps what was spent", run: blockEndsOnTime},
	{name: "only Reset ends a block early", run: onlyResetEndsABlock},
	{name: "a block and a lockout last for the longer of the two", run: blockMeetsALockout},

	{name: "keys are any bytes, and policies are apart", run: keysAreAnyBytes},
	{name: "all or nothing", run: allOrNothing},
	{name: "the most checks that a call may have", run: mostChecksInOneCall},
	{name: "refusals don't spend the day's quota", run: refusalsSpendNoQuota},
	{name: "Peek spends nothing and Reset forgets one key", run: peekAndReset},
	{name: "a cost above the limit shows what is left", run: oversizedCostShowsWhatIsLeft},
	{name: "a dry run counts, and never refuses", run: dryRunCountsAndNeverRefuses},

	{name: "Decline charges nothing", run: declineChargesNothing},
	{name: "Decline saves usage that it moves to a new rule", run: declineSavesMovedUsage},

	{name: "usage carries over to a new policy", run: usageCarriesOver},
	{name: "a key that alternates between plans still refills", run: alternatingPlansStillRefill},
	{name: "switching plans gains no quota", run: switchingPlansGainsNoQuota},
	{name: "a lockout outlasts a change of algorithm", run: lockoutOutlastsAChangeOfAlgorithm},
	{name: "a smaller plan forgives nothing", run: smallerPlanForgivesNothing},
	{name: "a downgrade costs at most one refill", run: downgradeCostsOneRefill},
	{name: "a move to an extremely slow rule", run: moveToAnExtremelySlowRule},
	{name: "alternating windows keep draining", run: alternatingWindowsKeepDraining},

	{name: "a lockout starts with the last token and isn't extended", run: lockoutStartsWithTheLastToken},
	{name: "neither a settlement nor another plan slips a lockout", run: nothingSlipsALockout},

	{name: "what is written back starts a lockout, or brings its own", run: writeBackLocks},
	{name: "a late cost leaves a debt", run: lateCostLeavesADebt},
	{name: "a refund applies once, and not to a later window", run: refundAppliesOnce},
	{name: "a refund follows usage to another rule", run: refundFollowsAMove},

	{name: "racing callers get exactly the limit", run: racingCallersGetTheLimit},
	{name: "racing callers get exactly each quota", run: racingCallersGetEachQuota},
	{name: "checks in opposite orders neither deadlock nor leak", run: checksInOppositeOrders},
}

var clockScenarios = []test{
	{name: "a long step back of the clock costs one refill", run: longStepBackCostsOneRefill},
	{name: "a lockout follows a long step back", run: lockoutFollowsALongStepBack},
	{name: "short steps back mint nothing", run: shortStepsBackMintNothing},
}

// allTests returns the scenarios, followed by the random sequences and pairs.
func allTests() []test {
	tests := slices.Clone(scenarios)
	for seed := range uint64(sequenceCount) {
		tests = append(tests, test{
			name: fmt.Sprint("random sequence ", seed),
			run:  func(f *fixture) { runSequence(f, seed) },
		})
	}
	for seed := range uint64(pairSeeds) {
		tests = append(tests, test{
			name: fmt.Sprint("random pairs of rules ", seed),
			run:  func(f *fixture) { runPairs(f, seed) },
		})
	}
	return tests
}

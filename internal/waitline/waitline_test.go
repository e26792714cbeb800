package waitline

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

var tenant, user = Limit{State: 1}, Limit{State: 2}

// lineUp has n waiters join the tenant's line, and the first take its turn.
func lineUp(n int, costs, remaining Costs) (*Lines, []*Waiter) {
	ls := new(Lines)
	waiters := make([]*Waiter, n)
	for i := range waiters {
		waiters[i], _ = ls.Join(Need{Costs: costs, HeldBy: tenant, Remaining: remaining}, math.MaxInt)
	}
	waiters[0].TakeTurn(costs)
	return ls, waiters
}

func countTurns(waiters []*Waiter, costs Costs) (n int) {
	for _, w := range waiters {
		if w.TakeTurn(costs) {
			n++
		}
	}
	return n
}

func TestHowManyAWaveLetsThrough(t *testing.T) {
	alone, both := Costs{tenant: 1}, Costs{tenant: 1, user: 1}
	for name, c := range map[string]struct {
		waiters, want       int
		costs, seenOnComing Costs
		someoneComes        bool
	}{
		"a short, quiet line goes one by one": {waiters: 16, costs: alone, want: 1},
		"a long one":                          {waiters: 17, costs: alone, want: 10},
		"one that callers keep coming to":     {waiters: 16, costs: alone, someoneComes: true, want: 10},
		"with another limit":                  {waiters: 17, costs: both, seenOnComing: Costs{user: 4}, want: 4},
		"with another limit that was used up": {waiters: 17, costs: both, seenOnComing: Costs{user: 0}, want: 1},
	} {
		ls, waiters := lineUp(c.waiters, c.costs, c.seenOnComing)
		if c.someoneComes {
			ls.Approach(c.costs)
		}
		waiters[0].LetThrough(Costs{tenant: 10})
		waiters[0].Leave()
		if got := countTurns(waiters[1:], c.costs); got != c.want {
			t.Errorf("%s: %d may ask, want %d", name, got, c.want)
		}
	}
}

func TestOneOfAWaveWhoIsRefusedWaitsForItsTurnAgain(t *testing.T) {
	costs := Costs{tenant: 1}
	_, waiters := lineUp(20, costs, nil)
	waiters[0].LetThrough(Costs{tenant: 5})
	waiters[0].Leave()

	refusal := Refusal{Op: driver.Op{Rule: new(driver.Rule), Cost: 1}, State: tenant.State, Wait: time.Nanosecond}
	if err := waiters[3].Sleep(context.Background(), refusal); err != nil {
		t.Fatal(err)
	}
	if waiters[3].TakeTurn(costs) {
		t.Error("it may ask ahead of those before it")
	}
}

func TestACrowdHasTheLongestLineAndWhatIsNotYetAskedFor(t *testing.T) {
	ls, _ := lineUp(3, Costs{tenant: 5}, nil)
	ls.Join(Need{Costs: Costs{user: 2}, HeldBy: user}, math.MaxInt)

	crowd := ls.Approach(Costs{tenant: 1, user: 1})
	if crowd.Longest != tenant || crowd.Waiters != 3 || crowd.Owed[tenant] != 10 || crowd.Owed[user] != 2 {
		t.Errorf("got %+v, want the tenant's three, who owe 10 beside the first's, and 2 owed by the user's", crowd)
	}
}

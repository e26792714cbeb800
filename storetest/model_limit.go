package storetest

import (
	"math/big"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit"
)

// A limit is a policy as the model sees it.
type limit struct {
	ratelimit.Policy

	// A bucket regains refillTokens in each refillPeriod. This is Rate as an exact fraction.
	refillTokens int64
	refillPeriod time.Duration

	// These repeat what the policy was told, since it doesn't show them.
	zone               *time.Location // nil if it follows no calendar
	start              time.Time      // zero if it has none
	beginsWithARequest bool
}

func (l limit) in(zone *time.Location) limit {
	l.Policy = l.In(zone)
	l.zone = zone
	return l
}

func (l limit) from(start time.Time) limit {
	l.Policy = l.From(start)
	l.zone = start.Location()
	l.start = start
	return l
}

func (l limit) fromFirstRequest() limit {
	l.Policy = l.FromFirstRequest()
	l.beginsWithARequest = true
	return l
}

func (l limit) isUnlimited() bool { return l.Rate == rate.Inf }

func (l limit) denies() bool { return l.Burst == 0 && !l.isUnlimited() }

func (l limit) counts() bool { return !l.isUnlimited() && !l.denies() }

func (l limit) isBucket() bool {
	return l.Algorithm == ratelimit.AlgorithmBucket
}

// isFixedWindow includes months, which are fixed windows of uneven length.
func (l limit) isFixedWindow() bool {
	return l.Algorithm == ratelimit.AlgorithmFixed || l.Algorithm == ratelimit.AlgorithmMonthly
}

// refillIn returns the tokens that a bucket regains in d.
func (l limit) refillIn(d time.Duration) *big.Rat {
	periods := big.NewRat(int64(d), int64(l.refillPeriod))
	return product(whole(l.refillTokens), periods)
}

package ratelimit

import (
	"context"
	"slices"

	"github.com/ratelimit/ratelimit/internal/journal"
	"github.com/ratelimit/ratelimit/internal/lease"
	"github.com/ratelimit/ratelimit/internal/outcome"
	"github.com/ratelimit/ratelimit/internal/shared"
)

// takeLeased pays for the ops that it can from leases, and asks the shared store about the rest.
// If those are refused, the leases get their tokens back, so the call is still all or nothing.
func (b *backend) takeLeased(ctx context.Context, c *call) error {
	claims, failure := b.shared.TakeFromLeases(ctx, make([]lease.Claim, 0, usualChecks), c.ops, c.ids)
	if !slices.ContainsFunc(claims, func(claim lease.Claim) bool { return !claim.IsPaid() }) {
		return nil
	}

	err := b.takeUnpaid(ctx, c, claims, failure)
	if err != nil || outcome.Refused(c.ops) {
		b.shared.PutBack(claims, c.ops, c.ids)
	}
	return err
}

// takeUnpaid decides the ops that no lease has paid for. The failure is nil unless the store has
// just had one.
//
// For that, those ops are moved to the front and the call is cut short. A second call would be
// plainer, but would move every call's ops to the heap.
func (b *backend) takeUnpaid(ctx context.Context, c *call, claims []lease.Claim, failure *shared.Failure) (err error) {
	places := make([]int, 0, usualChecks) // where each op at the front came from
	for i, claim := range claims {
		if !claim.IsPaid() {
			c.swapOps(len(places), i)
			places = append(places, i)
		}
	}
	c.ops = c.ops[:len(places)]
	c.ids = c.ids[:len(places)]

	if failure == nil {
		err = b.takeFromShared(ctx, c)
	} else {
		err = b.takeAfter(ctx, c, failure)
	}

	c.ops = c.ops[:len(claims)]
	c.ids = c.ids[:len(claims)]
	for front, place := range slices.Backward(places) {
		c.swapOps(front, place)
	}
	if degraded := c.route.degraded; degraded != nil && degraded.localCharges != nil {
		byOp := make([]*journal.Charge, len(c.ops))
		for front, place := range places {
			byOp[place] = degraded.localCharges[front]
		}
		degraded.localCharges = byOp
	}
	return err
}

func (c *call) swapOps(i, j int) {
	c.ops[i], c.ops[j] = c.ops[j], c.ops[i]
	c.ids[i], c.ids[j] = c.ids[j], c.ids[i]
}

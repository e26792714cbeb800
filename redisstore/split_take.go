package redisstore

import (
	"context"
	"slices"

	"github.com/ratelimit/ratelimit/driver"
)

// take charges every part or none. It charges them in turn and gives back on a refusal,
// which can refuse too much for a moment, but never admits too much.
func (c *split) take(ctx context.Context) error {
	for i, p := range c.parts {
		if err := ctx.Err(); err != nil {
			go c.giveBackUnwatched(c.parts[:i])
			return err
		}

		// A charge that has set out is seen through, or we couldn't know what to give back.
		p.err = c.store.doInOneScript(context.WithoutCancel(ctx), driver.Take, p.ops)
		if p.err != nil {
			return c.abandon(ctx, c.parts[:i], p)
		}
		if anyRefuses(p.ops) {
			return c.refuse(ctx, c.parts[:i], c.parts[i+1:])
		}
	}
	return nil
}

// refuse ends a Take that one part has refused. The rest still need an answer, but no charge.
func (c *split) refuse(ctx context.Context, charged, rest []*part) error {
	refunds := refundsOf(charged)
	givingBack := inBackground(func() error { return c.giveBack(refunds) })

	if cause := c.ask(ctx, driver.Decline, rest); cause != nil {
		return c.finishLater(ctx, cause, func() error { return causeIfUndone(cause, givingBack.wait()) })
	}

	// The refusal stands even if the charges do, which is the safe side. An error would
	// have the limiter decide again, and perhaps admit.
	if givingBack.endsWithin(c.store.timeout) && givingBack.wait() == nil {
		showRefunds(charged, refunds)
	}
	return nil
}

// abandon ends a Take of which one part has failed.
func (c *split) abandon(ctx context.Context, charged []*part, failed *part) error {
	cause := failed.err
	if !isLate(cause) && (len(charged) == 0 || !changedNothing(cause)) {
		return cause
	}

	return c.finishLater(ctx, cause, func() error {
		awaitLateReplies([]*part{failed})
		if failed.err != nil && !changedNothing(failed.err) {
			// The limiter won't send this call again, so what was charged had better stay.
			return failed.err
		}
		if failed.err != nil {
			return causeIfUndone(failed.err, c.giveBack(refundsOf(charged)))
		}

		if !anyRefuses(failed.ops) {
			charged = append(slices.Clip(charged), failed)
		}
		if len(charged) == len(c.parts) {
			return nil
		}
		return causeIfUndone(errTooLate, c.giveBack(refundsOf(charged)))
	})
}

// causeIfUndone returns the error of a failed Take. The cause promises that nothing was
// charged, which is true only if the give-back worked.
func causeIfUndone(cause, giveBackErr error) error {
	if giveBackErr != nil {
		return giveBackErr
	}
	return cause
}

// refundsOf returns, for each part, the part that undoes its Take.
func refundsOf(charged []*part) []*part {
	var refunds []*part
	for _, p := range charged {
		refund := new(part)
		for i := range p.ops {
			if p.ops[i].Fits { // a dry run that didn't fit wasn't charged
				refund.ops = append(refund.ops, p.ops[i].Correction(0))
				refund.indexes = append(refund.indexes, p.indexes[i])
			}
		}
		if len(refund.ops) > 0 {
			refunds = append(refunds, refund)
		}
	}
	return refunds
}

// giveBack sends refunds. If it returns an error, some of the charges may stand.
func (c *split) giveBack(refunds []*part) error {
	c.sendAll(context.Background(), driver.Adjust, refunds)
	return c.insist(driver.Adjust, refunds)
}

// giveBackUnwatched undoes the Takes of a caller who has gone.
func (c *split) giveBackUnwatched(charged []*part) {
	_ = c.giveBack(refundsOf(charged)) // there is nobody to tell
}

// showRefunds gives the charged ops the states that their refunds left, since the limiter
// remembers them.
func showRefunds(charged, refunds []*part) {
	refundAt := map[int]*driver.Op{}
	for _, p := range refunds {
		for i, index := range p.indexes {
			refundAt[index] = &p.ops[i]
		}
	}
	for _, p := range charged {
		for i, index := range p.indexes {
			if refund := refundAt[index]; refund != nil {
				p.ops[i].State = refund.State
				p.ops[i].Used = refund.Used
				p.ops[i].Now = refund.Now
			}
		}
	}
}

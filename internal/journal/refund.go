package journal

import (
	"slices"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/outcome"
)

// A refund gives back some tokens of a charge. One of no tokens can still lift the lockout
// that its receipt names.
type refund struct {
	rule    *driver.Rule
	tokens  int64
	receipt driver.Receipt
}

func refundOf(op *driver.Op) refund {
	return refund{rule: op.Rule, tokens: -op.Cost, receipt: op.Receipt}
}

func (r refund) stillCounting(now int64) int64 {
	return outcome.ScaleOf(r.rule).StillCounting(r.tokens, r.receipt.Until-now)
}

// refunds has one refund for each scale, since each is worked out under the rule that made
// its charge.
type refunds []refund

func (list *refunds) add(r refund, now int64) {
	scale := outcome.ScaleOf(r.rule)
	i := slices.IndexFunc(*list, func(other refund) bool { return outcome.ScaleOf(other.rule) == scale })
	if i < 0 {
		*list = append(*list, r)
		return
	}
	sum := &(*list)[i]
	sum.tokens = sum.stillCounting(now) + r.stillCounting(now)
	sum.receipt.Until = max(sum.receipt.Until, r.receipt.Until)
	sum.receipt.LockedUntil = max(sum.receipt.LockedUntil, r.receipt.LockedUntil)
}

// prune removes the refunds that would change nothing, and returns the tokens in the rest.
func (list *refunds) prune(now int64) (tokens int64) {
	*list = slices.DeleteFunc(*list, func(r refund) bool {
		return r.stillCounting(now) == 0 && r.receipt.LockedUntil <= now
	})
	for _, r := range *list {
		tokens += r.stillCounting(now)
	}
	return tokens
}

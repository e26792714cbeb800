package memory

import (
	"testing"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/meter"
)

func TestAMarkHoldsItsLimitRoughly(t *testing.T) {
	for limit := int64(1); limit <= meter.MaxLimit; limit += 1 + limit/50 {
		mark := markOf(&driver.Rule{Limit: limit})
		rough := roughLimit(mark | markRefused)
		if mark == markDryRun || mark&markRefused != 0 || rough > limit || rough < limit-limit/9 {
			t.Errorf("%d has the mark %b, which gives %d", limit, mark, rough)
		}
	}
}

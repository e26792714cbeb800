package driver_test

import (
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/storetest"
)

// This test has a file of its own so that the example is shown as a whole file.
func TestTheExampleMapStoreConforms(t *testing.T) {
	storetest.Run(t, func(_ *testing.T, now func() time.Time) ratelimit.Store {
		return newMapStore(now)
	})
}

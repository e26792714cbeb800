package e2e

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
)

// These limits last ten years, so that nothing refills during the test.
const fleetPolicies = `
	default = 250/3650d fail-closed
	user    = 1000/3650d fail-closed
	tenant  = 400/3650d fail-closed`

const (
	fleetSize  = 3
	fleetUsers = 7

	// These environment variables make the test binary a replica, and give it its store.
	replicaKindVariable = "REPLICA_STORE_KIND"
	replicaAddrVariable = "REPLICA_STORE_ADDR"
)

var oddKeys = [...]string{"", "}{", "\x00\x00", strings.Repeat("k", 16<<10)}

// admissions counts the calls that were allowed.
type admissions struct {
	byOddKey [len(oddKeys)]int64
	tenant   int64
}

func TestThreeProcessesAdmitExactlyTheLimit(t *testing.T) {
	if addr := os.Getenv(replicaAddrVariable); addr != "" {
		actAsReplica(t, target{kind: storeKind(os.Getenv(replicaKindVariable)), addr: addr})
		return
	}

	onEachStore(t, func(t *testing.T, to target) {
		total := runFleet(t, to)
		for i, admitted := range total.byOddKey {
			equal(t, fmt.Sprintf("admitted for %.20q", oddKeys[i]), admitted, 250)
		}
		equal(t, "admitted for the tenant", total.tenant, 400)

		l := newLimiter(t, fleetPolicies, openStore(t, to, patientTimeout))
		spent := 0
		for user := range fleetUsers {
			d, err := l.Peek(t.Context(), userCheck(user))
			noError(t, err)
			spent += d.Limit - d.Remaining
		}
		equal(t, "spent by the users", spent, 400)
	})
}

func userCheck(user int) ratelimit.Check {
	return ratelimit.Check{Policy: "user", Key: strconv.Itoa(user)}
}

// runFleet runs copies of the test binary side by side, and adds up what they print.
func runFleet(t *testing.T, to target) admissions {
	outputs := make([][]byte, fleetSize)
	atOnce(fleetSize, func(i int) {
		cmd := exec.Command(os.Args[0], "-test.run=^TestThreeProcessesAdmitExactlyTheLimit$")
		cmd.Env = append(os.Environ(), replicaKindVariable+"="+string(to.kind), replicaAddrVariable+"="+to.addr)
		output, err := cmd.Output()
		if err != nil {
			t.Errorf("%v\n%s", err, output)
		}
		outputs[i] = output
	})

	var total admissions
	for _, output := range outputs {
		printed := bytes.NewReader(output)
		for i := range oddKeys {
			total.byOddKey[i] += scanCount(t, printed)
		}
		total.tenant += scanCount(t, printed)
	}
	return total
}

func scanCount(t *testing.T, printed *bytes.Reader) int64 {
	var count int64
	_, err := fmt.Fscan(printed, &count)
	noError(t, err)
	return count
}

// actAsReplica is the work of one process. It prints how many calls were allowed for
// each odd key, and then for the tenant.
func actAsReplica(t *testing.T, to target) {
	l := newLimiter(t, fleetPolicies, openStore(t, to, patientTimeout))
	call := func(admitted *atomic.Int64, checks ...ratelimit.Check) {
		d, err := l.Allow(t.Context(), checks...)
		equal(t, "error", err, nil)
		if d.Allowed {
			admitted.Add(1)
		}
	}

	var byOddKey [len(oddKeys)]atomic.Int64
	var byTenant atomic.Int64
	atOnce(100, func(caller int) {
		user := userCheck(caller % fleetUsers)
		tenant := ratelimit.Check{Policy: "tenant", Key: "tenant"}
		for range 2 {
			for i, key := range oddKeys {
				call(&byOddKey[i], ratelimit.Check{Key: key})
			}
			// Opposite orders would deadlock a store that locked keys as it met them.
			if caller%2 == 0 {
				call(&byTenant, tenant, user)
			} else {
				call(&byTenant, user, tenant)
			}
		}
	})

	for i := range byOddKey {
		fmt.Println(byOddKey[i].Load())
	}
	fmt.Println(byTenant.Load())
}

func TestOverloadIsNotAnOutage(t *testing.T) {
	onEachStore(t, func(t *testing.T, to target) {
		l := newLimiter(t, "default = 1000/3650d", openStore(t, to, defaultTimeout))
		var admitted atomic.Int64
		atOnce(20_000, func(i int) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()

			// One client in four hangs up, before or during its call.
			if i%4 == 0 {
				time.AfterFunc(time.Duration(i%1000)*time.Microsecond, cancel)
				_, _ = l.Allow(ctx, ratelimit.Check{Key: "impatient"})
				return
			}
			d, _ := l.Allow(ctx, ratelimit.Check{Key: "shared"})
			if d.Allowed {
				admitted.Add(1)
			}
		})
		equal(t, "admitted", admitted.Load(), 1000)
		equal(t, "degraded", l.degraded.Load(), 0)
	})
}

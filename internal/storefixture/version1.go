package storefixture

import (
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
)

// Clock is the time at which the fixtures are read: 2058-12-31 23:59:45 UTC.
func Clock() time.Time { return time.Date(2058, time.December, 31, 23, 59, 45, 0, time.UTC) }

// Version1RedisDigest is the hash tag of the key "user:7" in the namespace "fixture".
const Version1RedisDigest = "f065eb3cd641921213fffa872e06cd1f"

// Version1 is what format version 1 stored for that key. Every later release must
// read it as it stands: add to it, but never change it.
var Version1 = []Stored{
	{
		Policy:     "bucket",
		Limit:      "7/minute",
		PostgresID: "5c00aac85ffcf7578082f7993414da7d",
		State:      "010000000000070000000393870009fa6941551140000000000000000700000007000000000000000000",
		Remaining:  2,
		ResetAfter: 40 * time.Second,
	},
	{
		Policy:     "fixed",
		Limit:      "100/day fixed",
		PostgresID: "cc5bb6a400d5084eb4120a2cc9ff5c2e",
		State:      "010100000000000000141dd7600009fa69436b2000000000000000003c00000000000000000000000000",
		Remaining:  40,
		ResetAfter: 15 * time.Second,
	},
	{
		Policy:     "sliding",
		Limit:      "100/minute sliding",
		PostgresID: "6f31358bdec9f3e0335d6d434e396600",
		State:      "010200000000000000000393870009fa69436b2000000000000000000a00000050000000000000000000",
		Remaining:  70,
		ResetAfter: 75 * time.Second,
	},
	{
		Policy:     "monthly",
		Limit:      "50000/month",
		PostgresID: "340982b7ae2cf8752d3e314a9a4e8d77",
		State:      "010300000000000000000000000009fa69436b2000000000000000bf6800000000000000000000000000",
		Remaining:  1000,
		ResetAfter: 15 * time.Second,
	},
	{
		Policy:     "locked",
		Limit:      "5/s lockout 15m",
		PostgresID: "922cd10f819266e8e49b73d6eca8d541",
		State:      "0100000000000100000000030d4009fa6930a49b4000000000000000050000000509fa69664984400000",
		Remaining:  0,
		ResetAfter: 10 * time.Minute,
	},
}

// CheckVersion1 checks a store that holds Version1 and takes its time from Clock.
func CheckVersion1(t *testing.T, store ratelimit.Store) {
	t.Helper()
	checkReads(t, store, Version1)
}

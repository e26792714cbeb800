package storefixture

import (
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
)

// Version2 is what format version 2 stored for the key of Version1, after a request of
// writtenCost at the time of Clock. Every later release must read it as it stands: add to
// it, but never change it.
var Version2 = []Stored{
	{
		Policy:     "local",
		Limit:      "100/day fixed in +05:30",
		PostgresID: "cc6519a1adeea186125983dd8cfb4ab5",
		State:      "0204000004a260000015cafea80009fa78c5167a0000000000000000030000000000000000000000000000",
		Remaining:  97,
		ResetAfter: 18*time.Hour + 30*time.Minute + 15*time.Second,
	},
	{
		Policy:     "billing",
		Limit:      "50000/month from 2027-03-15",
		PostgresID: "ac540c23b5dbf6dd661ec830a05113fa",
		State:      "02040000083a6a0002714a3be80009fb82e532600000000000000000030000000000000000000000000000",
		Remaining:  49997,
		ResetAfter: 14*24*time.Hour + 15*time.Second,
	},
	{
		Policy:     "yearly",
		Limit:      "1000/year",
		PostgresID: "44dd814e782a041e9b1c9b6ef5933016",
		State:      "020400000788c0001d3d0a1ec80009fa69436b200000000000000000030000000000000000000000000000",
		Remaining:  997,
		ResetAfter: 15 * time.Second,
	},
	{
		Policy:     "first",
		Limit:      "5/minute fixed from first request",
		PostgresID: "8aeb301889af3dc1ed570bd9ddc74827",
		State:      "020500000000000000000393870009fa694619c54000000000000000030000000000000000000000000000",
		Remaining:  2,
		ResetAfter: time.Minute,
	},
	{
		Policy:     "blocked",
		Limit:      "7/minute",
		BlockedFor: time.Hour,
		PostgresID: "ba9a587dc409b3e976ed13854b7e1128",
		State:      "020000000000070000000393870009fa6942863e4000000000000000030000000709fa6a1919e240000001",
		Remaining:  0,
		ResetAfter: time.Hour,
	},
}

// CheckVersion2 checks a store that holds Version2 and takes its time from Clock.
func CheckVersion2(t *testing.T, store ratelimit.Store) {
	t.Helper()
	checkReads(t, store, Version2)
}

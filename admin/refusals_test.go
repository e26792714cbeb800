package admin

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
)

func TestAFloodOnOnePolicyHidesNobodyOnAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixtureFor(t, "rate = 1/day; login = 1/day lockout 1h; trial = 1/day dry-run", ratelimit.NewMemoryStore())
		f.call(2, "login", "user:locked")
		f.call(2, "trial", "user:tried")
		for i := range 30 {
			f.call(11, "rate", fmt.Sprint("user:flood", i))
		}
		f.shows(f.open(""),
			"login refused 1 in the last 10 to 20 minutes", "user:locked",
			"Up to 100 of them are of keys that aren't listed, of which there are at least 10.",
			"trial dry run: would have refused 1 in the last one to two days")
		f.want("refusals", f.get().Refusals, "301")

		time.Sleep(24 * time.Hour)
		f.shows(f.open(""), "user:tried")
	})
}

func TestAnyListedKeyCanBeLookedUpAndReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, check := range []ratelimit.Check{
			{Policy: "daily", Plan: "Free", Key: "tenant:s3cret"},
			{Policy: "daily.pro", Key: "tenant:s3cret"},
			{Policy: "tokens", Plan: "none", Key: "tenant:s3cret", Override: new(ratelimit.Monthly(2))},
		} {
			f := newFixtureFor(t, "daily.free = 2/day; daily.pro = 2/day; tokens = 9/day; other = 9/day", ratelimit.NewMemoryStore())
			f.check(3, check)
			f.call(1, "other", check.Key)

			found := f.browse("action=lookup&row=" + f.get().MostRefused[0].ID)
			f.shows(found, "0 of 2")
			proposed := f.browse("action=reset&" + found.view())
			done := f.browse("action=confirm&" + proposed.view())
			f.want("admitted afterwards", f.check(3, check), "2")
			all := f.browse("action=lookup&" + done.view())
			f.shows(all, "8 of 9")
			f.want("the key is shown", strings.Contains(found.html+proposed.html+done.html+all.html, "s3cret"), "false")
		}
	})
}

func TestListsAreBounded(t *testing.T) {
	var text strings.Builder
	for i := range 100 {
		fmt.Fprintf(&text, "p%d = deny\n", i)
	}
	f := newFixtureFor(t, text.String(), ratelimit.NewMemoryStore())
	for i := range 100 {
		f.call(1, fmt.Sprint("p", i), strings.Repeat("k", longestKeptKey+1))
	}
	f.want("lists", len(f.get().Lists), fmt.Sprint(maxLists+1))
	f.shows(f.open(""), "Other policies refused 68", "too long to keep")
}

package admin

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
)

const loginAndTokens = "login = 2/day fixed lockout 15m; tokens = 100/day fixed"

func TestOnlyAProperFormResets(t *testing.T) {
	const reset = "action=reset&key=user:42"
	f := newFixture(t, ratelimit.NewMemoryStore())
	f.call(2, "", "user:42")

	const asJSON = "/?format=json"
	f.want("GET", f.send(http.MethodGet, asJSON+"&"+reset, "").Code, "200")
	f.want("PUT", f.send(http.MethodPut, asJSON, reset).Code, "405")
	f.want("in the URL", f.send(http.MethodPost, asJSON+"&"+reset, "").Code, "400")
	f.want("cross-site", f.send(http.MethodPost, asJSON, reset, "Sec-Fetch-Site", "cross-site").Code, "403")
	f.want("another origin", f.send(http.MethodPost, asJSON, reset, "Origin", "https://other.example").Code, "403")
	f.want("an unknown policy", f.send(http.MethodPost, asJSON, reset+"&policy=typo").Code, "400")
	f.want("no key", f.send(http.MethodPost, asJSON, "action=reset").Code, "400")
	f.want("too large", f.send(http.MethodPost, asJSON, reset+"&x="+strings.Repeat("x", maxFormBytes)).Code, "413")
	f.want("an unknown view", f.send(http.MethodPost, asJSON, "action=confirm&view=x").Code, "404")
	f.want("a browser that doesn't confirm", f.browse(reset).status, "200")

	done := f.post(reset + "&policy=default")
	f.want("before", done.Change.Before, "[default: 2 used, 0 left, refused;]")
	f.want("after", done.Lookup.Usage, "[default: 0 used, 2 left;]")
}

func TestAResetIsShownFirstAndHappensOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixtureFor(t, loginAndTokens, ratelimit.NewMemoryStore())
		f.call(2, "login", "s3cret")
		f.call(7, "tokens", "s3cret")

		found := f.browse("action=lookup&key=s3cret")
		f.shows(found, "As of 2000-01-01 00:00:00 UTC", "locked out until 2000-01-01 00:15:00 UTC", "93 of 100")
		proposed := f.browse("action=reset&policy=login&" + found.view())
		f.shows(proposed, "ends their lockouts and blocks. login 2 used locked out until 2000-01-01 00:15:00 UTC Yes, reset")

		time.Sleep(time.Minute)
		done := f.browse("action=confirm&" + proposed.view())
		f.shows(done, "At 2000-01-01 00:01:00 UTC, these were reset", "2 of 2", "93 of 100")

		// It locks again. Then come a reload, the Back button and a second click.
		f.call(2, "login", "s3cret")
		for _, again := range []shown{f.open(done.url), f.open(proposed.url), f.browse("action=confirm&" + proposed.view())} {
			f.shows(again, "At 2000-01-01 00:01:00 UTC, these were reset", "locked out until 2000-01-01 00:16:00 UTC")
			f.want("the key is in the URL or the page", strings.Contains(again.url+found.html, "s3cret"), "false")
		}

		stale := f.browse("action=reset&" + found.view())
		time.Sleep(2 * time.Hour)
		f.want("an old proposal", f.browse("action=confirm&"+stale.view()).status, "404")
	})
}

func TestBlockingAKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixtureFor(t, loginAndTokens, ratelimit.NewMemoryStore())
		tokens := ratelimit.Check{Policy: "tokens", Key: "user:1"}
		proposed := f.browse("action=block&for=1h&" + f.browse("action=lookup&key=user:1").view())
		f.shows(proposed, "Block these for 1h0m0s")
		f.want("admitted before it is confirmed", f.check(1, tokens), "1")

		f.shows(f.browse("action=confirm&"+proposed.view()), "blocked until 2000-01-01 01:00:00 UTC")
		f.want("admitted afterwards", f.check(1, tokens), "0")
		f.want("a bad time", f.post("action=block&key=k&for=soon").Error, `"for" is "soon"; give a time such as "10m" or "24h"`)
	})
}

func TestOnlyTheLatestViewsAreKept(t *testing.T) {
	f := newFixture(t, ratelimit.NewMemoryStore())
	first := f.browse("action=lookup&key=k")
	for range keptViews {
		f.send(http.MethodPost, "/", "action=lookup&key=k")
	}
	gone := f.open(first.url)
	f.want("status", gone.status, "404")
	f.shows(gone, "look the key up again")
}

package admin

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/ratelimit/ratelimit"
)

func TestLookUpAndReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const reset = "action=reset&key=user:42"
		spent := fmt.Sprint([]usage{{Policy: "default", Limit: 2, RetryAfter: 12 * 3600, ResetAfter: 24 * 3600}})
		f := newFixture(t, ratelimit.NewMemoryStore())
		f.call(2, "", "user:42")

		// None of these may reset the key, as the look-up after them shows.
		tooLarge := reset + "&x=" + strings.Repeat("x", maxFormBytes)
		f.want("GET", f.send(http.MethodGet, "/?"+reset, "").Code, "200")
		f.want("PUT", f.send(http.MethodPut, "/", reset).Code, "405")
		f.want("in the URL", f.send(http.MethodPost, "/?"+reset, "").Code, "400")
		f.want("cross-site", f.send(http.MethodPost, "/", reset, "Sec-Fetch-Site", "cross-site").Code, "403")
		f.want("another origin", f.send(http.MethodPost, "/", reset, "Origin", "https://other.example").Code, "403")
		f.want("an unknown policy", f.send(http.MethodPost, "/", reset+"&policy=typo").Code, "400")
		f.want("no key", f.send(http.MethodPost, "/", "action=reset").Code, "400")
		f.want("too large", f.send(http.MethodPost, "/", tooLarge).Code, "413")
		f.want("pasted with spaces", f.post("action=lookup&key=+user:42%0A").Lookup.Usage, spent)

		found := f.post(reset).Lookup
		f.want("the key that was reset", found.Key, "user:42")
		f.want("its usage", found.Usage, spent)
		f.want("it is marked as reset", found.Reset, "true")
		f.want("its note", found.Note, "has been reset. This is how it stood before")

		f.call(2, "", "user:42 ")
		f.want("a key with a space", f.post("action=reset&key=user:42+").Lookup.Usage, spent)

		f.call(2, "", "2001:db8:1:2::/64")
		f.want("by an exact IPv6 address", f.post("action=reset&key=2001:DB8:1:2::5").Lookup.Usage, spent)

		f.want("afterwards", f.post("action=lookup&policy=default&key=user:42").Lookup.Usage, "[]")
	})
}

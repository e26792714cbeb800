package admin

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
)

func TestCountsAndPlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, ratelimit.NewMemoryStore(ratelimit.WithMaxKeys(2)))
		f.call(5, "", "k")
		time.Sleep(25 * time.Second)
		f.call(3, "trial", "k")
		f.call(1, "", "another")

		// Counts print as {allowed refused wouldRefuse}.
		p := f.get()
		f.want("the default policy", p.Policies[0].Text, "2/day")
		f.want("its totals", p.Policies[0].counts, "{3 3 0}")
		f.want("its last steps", p.Policies[0].Recent[steps-3:], "[{2 3 0} {0 0 0} {1 0 0}]")
		f.want("the dry run's totals", p.Policies[1].counts, "{1 0 2}")
		f.want("the store", p.Store, fmt.Sprint(storeStatus{Healthy: true, Keys: 2, Evictions: 1}))
		f.want("refused keys", len(p.MostRefused), "2")

		enforced := ratelimit.Policies{
			"default": ratelimit.Per(2, 24*time.Hour),
			"trial":   ratelimit.Per(1, 24*time.Hour),
		}
		f.want("SetPolicies", f.limiter.SetPolicies(enforced), "<nil>")
		f.call(10, "trial", "k")
		f.want("once enforced", f.get().MostRefused[0].Result, "refused")

		time.Sleep(20 * time.Minute)
		p = f.get()
		f.want("the totals later", p.Policies[0].counts, "{3 3 0}")
		f.want("the steps are empty later", p.Policies[0].Recent == [steps]counts{}, "true")
		f.want("only the dry run's keys are listed later", fmt.Sprint(len(p.MostRefused), " ", p.MostRefused[0].Result), "1 would_refuse")
	})
}

func TestRepliesAreBoundedWhateverThePlans(t *testing.T) {
	var text strings.Builder
	text.WriteString("daily = 5/day\n")
	for i := range 20_000 {
		fmt.Fprintf(&text, "daily.plan%d = 9/day; own%d = 9/day\n", i, i)
	}
	f := newFixtureFor(t, text.String(), ratelimit.NewMemoryStore())
	f.check(10, ratelimit.Check{Policy: "daily", Plan: "plan9999", Key: "user:1"})

	page := f.browse("action=lookup&key=user:1")
	f.shows(page, "daily.plan9999 9/day 9 1", "39901 quieter policies aren't shown", "19996 more plans", "19801 more limits")
	asJSON := f.send(http.MethodPost, "/?format=json", "action=lookup&key=user:1")
	f.want("both are under a megabyte", len(page.html) < 1<<20 && asJSON.Body.Len() < 1<<20, "true")
}

func TestWaitingAndRequestsInFlightAreShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, ratelimit.NewMemoryStore())
		limit := ratelimit.MaxInFlight(1, ratelimit.WithQueue(2, time.Hour), ratelimit.WithLimiter(f.limiter))
		slow := limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(2 * time.Second) }))
		for range 4 {
			go slow.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
			synctest.Wait()
		}
		time.Sleep(3 * time.Second)

		f.shows(f.open("/"), "in-flight 1 at a time kept 1 waiting, for 2s on average 2 1 0", "Waiting for their turn now: 1.")
		p := f.get()
		f.want("in JSON", fmt.Sprint(p.Waiting, p.Policies[1].waits), "1 {1 2}")
		f.want("the refused key", p.MostRefused[0].Label+" "+p.MostRefused[0].Policy, "192.0.2.1 in-flight")
		lookedUp := f.post("action=lookup&row=" + p.MostRefused[0].ID)
		f.want("its look-up shows its other limits", fmt.Sprint(lookedUp.Error, len(lookedUp.Lookup.Usage)), "2")
		time.Sleep(time.Minute)
	})
}

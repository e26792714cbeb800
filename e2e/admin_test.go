package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/admin"
	"github.com/ratelimit/ratelimit/internal/testserver"
)

const pagePolicies = `
	ip        = 300/minute burst 100
	daily     = 50/day fixed
	daily.pro = 100000/day fixed
	login     = 5/15m sliding lockout 15m
	stricter  = 20/minute dry-run`

// openPage shows a new limiter's status page on a phone.
func openPage(t *testing.T, traffic func(l *watchedLimiter)) (browser, *watchedLimiter) {
	l := newLimiter(t, pagePolicies, ratelimit.NewMemoryStore())
	resolve := ratelimit.ResolveClientIP(ratelimit.WithTrustedProxies(ratelimit.MustParsePrefixes("10.0.0.0/8")...))
	server := httptest.NewServer(resolve(admin.New(l.PolicyLimiter)))
	t.Cleanup(server.Close)
	traffic(l)

	b := newBrowser(t)
	b.open(server.URL+"/debug/ratelimit/", phoneWidth)
	return b, l
}

func TestTheStatusPageResetsOnceInABrowser(t *testing.T) {
	// Clients choose their keys, so the page must show this one as text.
	const markup = `user:"><img src=x onerror="document.title='run'"><b>`
	login := ratelimit.Check{Policy: "login", Key: markup}
	daily := ratelimit.Check{Policy: "daily", Key: markup}
	b, l := openPage(t, func(l *watchedLimiter) {
		admits(t, l, 9, login)
		admits(t, l, 20, daily)
	})
	equal(t, "the most refused", b.evaluate(`document.querySelector("#refused code").textContent`), markup)

	b.submit("#refused button")
	mentions(t, b.text("#lookup"), "locked out until ")
	b.submit("#lookup tbody [value=reset]")
	mentions(t, b.text("#change"), markup)
	equal(t, "the question is in view", b.isInView("#change"), true)
	equal(t, "logins before it is confirmed", admits(t, l, 1, login), 0)

	view := b.evaluate(`document.querySelector("#change [name=view]").value`)
	secondClick := "POST /debug/ratelimit/ action=confirm&view=" + view
	b.submit("#change [value=confirm]")
	mentions(t, b.text("#change"), "were reset")
	mentions(t, b.text("#lookup"), "5 of 5")
	equal(t, "logins afterwards", admits(t, l, 9, login), 5)

	mentions(t, newClient(t, "127.0.0.1", b.evaluate("location.host")).do(secondClick).body, "were reset")
	for _, again := range []string{"location.reload()", "history.back()", "history.back()", "history.forward()"} {
		b.navigate(again)
		mentions(t, b.text("#lookup"), markup)
		equal(t, "logins after "+again, admits(t, l, 1, login), 0)
	}
	equal(t, "left under another policy", admits(t, l, 50, daily), 30)
}

func TestTheStatusPageBlocksInABrowser(t *testing.T) {
	pro := ratelimit.Check{Policy: "daily", Plan: "pro", Key: "user:7"}
	b, l := openPage(t, func(l *watchedLimiter) { admits(t, l, 12345, pro) })

	b.typeInto("#key-form [name=key]", pro.Key)
	b.submit("#key-form button")
	equal(t, "the usage", b.text("#lookup td.used"), "12345")
	equal(t, "the lines that it takes", b.linesOf("#lookup td.used"), "1")

	b.submit("#all-limits [value=block]")
	b.submit("#change [value=lookup]")
	mentions(t, b.text("#lookup"), pro.Key)
	equal(t, "admitted after Cancel", admits(t, l, 1, pro), 1)

	b.submit("#all-limits [value=block]")
	mentions(t, b.text("#change"), "in this process?")
	b.submit("#change [value=confirm]")
	mentions(t, b.text("#lookup"), "would be blocked until ") // under the dry run
	equal(t, "admitted afterwards", admits(t, l, 1, pro), 0)
}

func TestTheStatusPageExplainsAnAddressInABrowser(t *testing.T) {
	b, _ := openPage(t, func(*watchedLimiter) {})
	b.evaluate(`document.querySelector("#policies tbody tr:nth-child(3)").scrollIntoView()`)
	equal(t, "the headings stay in view", b.isInView("#policies thead"), true)

	resolve := func(headerExpression string) {
		b.evaluate(`document.querySelector("[name=peer]").value = "10.0.0.1"`)
		b.evaluate(`document.querySelector("[name=header]").value = ` + headerExpression)
		b.submit("#ip-form button")
	}
	resolve(`"</textarea><img src=x>, 10.0.0.2"`)
	mentions(t, b.text("#resolution"), "</textarea><img src=x>\tnot an IP address")
	resolve(`"unknown:80, 198.51.100.77"`)
	mentions(t, b.text("#resolution"), "The client is 198.51.100.77")
	resolve(`"1".repeat(300000)`)
	mentions(t, b.text("[role=alert]"), "256 kB")
	equal(t, "the error is in view", b.isInView("[role=alert]"), true)
	equal(t, "outside assets", b.evaluate(`performance.getEntriesByType("resource").length`), "0")

	if *update {
		page := "file://" + testserver.WriteFile(t, t.TempDir(), "page.html", pageAfterTraffic(t))
		b.saveScreenshot(page, 960, "../docs/admin.png")
		b.saveScreenshot(page, phoneWidth, filepath.Join(os.TempDir(), "admin-phone.png"))
	}
}

// pageAfterTraffic returns the page's HTML after ten minutes of traffic on a fake clock.
func pageAfterTraffic(t *testing.T) string {
	w := httptest.NewRecorder()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2027, time.January, 2, 9, 0, 0, 0, time.UTC)))
		l := newLimiter(t, pagePolicies, ratelimit.NewMemoryStore())
		behindAuth := admin.WithAuth(func(*http.Request) bool { return true })
		page := ratelimit.ResolveClientIP(ratelimit.WithTrustedHops(2))(admin.New(l.PolicyLimiter, behindAuth, admin.WithChecks(proChecks)))
		sendSampleTraffic(t, l.PolicyLimiter)

		posted := httptest.NewRecorder()
		form := httptest.NewRequest(http.MethodPost, "/", nil)
		form.PostForm = url.Values{"action": {"lookup"}, "key": {"user:7"}}
		page.ServeHTTP(posted, form)

		query, _, _ := strings.Cut(posted.Header().Get("Location"), "#")
		r := httptest.NewRequest(http.MethodGet, "/"+query, nil)
		r.RemoteAddr = "10.0.1.5:41000"
		r.Header.Set(xff, "198.51.100.20, 10.0.1.9")
		page.ServeHTTP(w, r)
	})
	return w.Body.String()
}

func proChecks(_ context.Context, key string) ([]ratelimit.Check, error) {
	return []ratelimit.Check{{Policy: "daily", Plan: "pro", Key: key}, {Policy: "login", Key: key}}, nil
}

// sendSampleTraffic takes just under ten minutes, in ticks of a tenth of a second.
func sendSampleTraffic(t *testing.T, l *ratelimit.PolicyLimiter) {
	const end = 6000
	// Each of these clients sends a request every so many ticks, between two ticks.
	clients := []struct {
		check           ratelimit.Check
		every, from, to int
	}{
		{check: ratelimit.Check{Policy: "ip", Key: "203.0.113.7"}, every: 1, from: 3000, to: 4800},
		{check: ratelimit.Check{Policy: "daily", Key: "user:42"}, every: 50, from: 0, to: end},
		{check: ratelimit.Check{Policy: "login", Key: "user:admin"}, every: 40, from: 4000, to: 5200},
		{check: ratelimit.Check{Policy: "stricter", Key: "header:an-api-key"}, every: 15, from: 1000, to: end},
	}

	for tick := range end - 1 {
		time.Sleep(100 * time.Millisecond)

		// A large customer calls from many addresses, at a pace that changes every 70 seconds.
		customerEvery := 2 + (tick/700)%3
		if tick%customerEvery == 0 {
			address := ratelimit.Check{Policy: "ip", Key: fmt.Sprint("198.51.100.", tick%50)}
			customer := ratelimit.Check{Policy: "daily", Plan: "pro", Key: "user:7"}
			_, _ = l.Allow(t.Context(), address, customer)
		}

		for _, c := range clients {
			active := c.from <= tick && tick < c.to
			if active && tick%c.every == 0 {
				_, _ = l.Allow(t.Context(), c.check)
			}
		}
	}
}

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/admin"
	"github.com/ratelimit/ratelimit/internal/testserver"
)

// The size of a small phone's screen, in CSS pixels.
const (
	phoneWidth  = 360
	phoneHeight = 740
)

const pagePolicies = `
	ip        = 300/minute burst 100
	daily     = 50/day fixed
	daily.pro = 100000/day fixed
	login     = 5/15m sliding lockout 15m
	stricter  = 20/minute dry-run`

func TestTheStatusPageInABrowser(t *testing.T) {
	l := newLimiter(t, pagePolicies, ratelimit.NewMemoryStore())
	resolve := ratelimit.ResolveClientIP(ratelimit.WithTrustedProxies(ratelimit.MustParsePrefixes("10.0.0.0/8")...))
	server := httptest.NewServer(resolve(admin.New(l.PolicyLimiter)))
	defer server.Close()

	// Clients choose their keys, so the page must show this one as text.
	const markup = `user:"><img src=x onerror="document.title='run'"><b>`
	locked := ratelimit.Check{Policy: "login", Key: markup}
	for range 9 {
		_, err := l.Allow(t.Context(), locked)
		noError(t, err)
	}

	b := newBrowser(t)
	b.open(server.URL+"/debug/ratelimit/", phoneWidth)
	equal(t, "the most refused", b.evaluate(`document.querySelector("#refused code").textContent`), markup)

	b.submit("#refused button")
	mentions(t, b.text("#lookup"), "0 of 5\trefused for ")

	b.submit("#key-form [value=reset]")
	mentions(t, b.text("#lookup"), markup+" has been reset")
	d, err := l.Peek(t.Context(), locked)
	noError(t, err)
	equal(t, "left after the reset", d.Remaining, 5)

	b.submit("#key-form [value=lookup]")
	mentions(t, b.text("#lookup"), "has nothing spent")

	b.typeInto("[name=peer]", "10.0.0.1")
	b.typeInto("[name=header]", "</textarea><img src=x>, 10.0.0.2")
	b.submit("#ip-form button")
	mentions(t, b.text("#resolution"), "</textarea><img src=x>\tnot an IP address")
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
		page := ratelimit.ResolveClientIP(ratelimit.WithTrustedHops(2))(admin.New(l.PolicyLimiter))
		sendSampleTraffic(t, l.PolicyLimiter)

		r := httptest.NewRequest(http.MethodPost, "/", nil)
		r.RemoteAddr = "10.0.1.5:41000"
		r.PostForm = url.Values{"action": {"lookup"}, "key": {"user:admin"}}
		r.Header.Set(xff, "198.51.100.20, 10.0.1.9")
		page.ServeHTTP(w, r)
	})
	return w.Body.String()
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

// A browser is a headless Chromium or Chrome that can reach only 127.0.0.1.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)

	// chromedp finds the program, and turns the sandbox off only for root.
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.UserDataDir(testserver.Dir(t)),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)

	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return browser{t: t, ctx: ctx}
}

func (b browser) open(page string, width int64) {
	b.t.Helper()
	noError(b.t, chromedp.Do(b.ctx, chromedp.EmulateViewport(width, phoneHeight), chromedp.Navigate(page)))
}

// evaluate returns the value of a JavaScript expression, as a string.
func (b browser) evaluate(expression string) string {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	noError(b.t, err)
	return result
}

func (b browser) text(selector string) string {
	b.t.Helper()
	return b.evaluate(`document.querySelector("` + selector + `").innerText`)
}

func (b browser) typeInto(selector, text string) {
	b.t.Helper()
	noError(b.t, chromedp.Do(b.ctx, chromedp.SendKeys(chromedp.CSS(selector), text)))
}

// submit clicks a button, and checks that the page which follows fits a phone and has
// run none of a client's markup.
func (b browser) submit(button string) {
	b.t.Helper()
	_, err := chromedp.RunResponse(b.ctx, chromedp.Click(chromedp.CSS(button)))
	noError(b.t, err)

	equal(b.t, "the title", b.evaluate(`document.title`), "Rate limits")
	equal(b.t, "images", b.evaluate(`document.images.length`), "0")
	equal(b.t, "fits a phone", b.evaluate(fmt.Sprint(`document.documentElement.scrollWidth <= `, phoneWidth)), "true")
}

func (b browser) saveScreenshot(page string, width int64, path string) {
	b.t.Helper()
	b.open(page, width)
	png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	noError(b.t, err)
	noError(b.t, os.WriteFile(path, png, 0o644))
}

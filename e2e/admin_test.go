package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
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

func newBrowser(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	// chromedp finds Chromium or Chrome, and turns the sandbox off only for root.
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:], chromedp.UserDataDir(testserver.Dir(t)),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return ctx
}

const pagePolicies = "ip = 300/minute burst 100; daily = 50/day fixed; daily.pro = 100000/day fixed; login = 5/15m sliding lockout 15m; stricter = 20/minute dry-run"

func TestTheStatusPageInABrowser(t *testing.T) {
	const markup = `user:"><img src=x onerror="document.title='run'"><b>`
	l := newLimiter(t, pagePolicies, ratelimit.NewMemoryStore())
	server := httptest.NewServer(ratelimit.ResolveClientIP(ratelimit.WithTrustedProxies(ratelimit.MustParsePrefixes("10.0.0.0/8")...))(admin.New(l.PolicyLimiter)))
	defer server.Close()
	locked := ratelimit.Check{Policy: "login", Key: markup}
	for range 9 {
		_, err := l.Allow(t.Context(), locked)
		noError(t, err)
	}

	browser := newBrowser(t)
	evaluate := func(expression string) string {
		result, err := chromedp.Run(browser, chromedp.Evaluate[string]("String("+expression+")"))
		noError(t, err)
		return result
	}
	click := func(button, shown string) string {
		_, err := chromedp.RunResponse(browser, chromedp.Click(chromedp.CSS(button)))
		noError(t, err)
		equal(t, "markup took effect", evaluate(`[document.title, document.images.length]`), "Rate limits,0")
		equal(t, "fits a phone", evaluate(`document.documentElement.scrollWidth <= 360`), "true")
		return evaluate(`document.querySelector("` + shown + `").innerText`)
	}
	noError(t, chromedp.Do(browser, chromedp.EmulateViewport(360, 740), chromedp.Navigate(server.URL+"/debug/ratelimit/")))
	equal(t, "the most refused", evaluate(`document.querySelector("#refused code").textContent`), markup)
	mentions(t, click("#refused button", "#lookup"), "0 of 5\trefused for ")
	mentions(t, click("#key-form [value=reset]", "#lookup"), markup+" has been reset")
	d, err := l.Peek(t.Context(), locked)
	noError(t, err)
	equal(t, "left after the reset", d.Remaining, 5)
	mentions(t, click("#key-form [value=lookup]", "#lookup"), "has nothing spent")

	noError(t, chromedp.Do(browser, chromedp.SendKeys(chromedp.CSS("[name=peer]"), "10.0.0.1"),
		chromedp.SendKeys(chromedp.CSS("[name=header]"), "</textarea><img src=x>, 10.0.0.2")))
	mentions(t, click("#ip-form button", "#resolution"), "</textarea><img src=x>\tnot an IP address")
	equal(t, "outside assets", evaluate(`performance.getEntriesByType("resource").length`), "0")
	if *update {
		screenshots(browser, t)
	}
}

// screenshots shows the page after ten minutes of traffic on a fake clock.
func screenshots(browser context.Context, t *testing.T) {
	w := httptest.NewRecorder()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2027, time.January, 2, 9, 0, 0, 0, time.UTC)))
		l := newLimiter(t, pagePolicies, ratelimit.NewMemoryStore())
		page := ratelimit.ResolveClientIP(ratelimit.WithTrustedHops(2))(admin.New(l.PolicyLimiter))
		for tick := range 5999 {
			time.Sleep(100 * time.Millisecond)
			send := func(every, from, to int, checks ...ratelimit.Check) {
				if tick%every == 0 && from <= tick && tick < to {
					_, _ = l.Allow(t.Context(), checks...)
				}
			}
			send(2+tick/700%3, 0, 6000, ratelimit.Check{Policy: "ip", Key: fmt.Sprint("198.51.100.", tick%50)}, ratelimit.Check{Policy: "daily", Plan: "pro", Key: "user:7"})
			send(1, 3000, 4800, ratelimit.Check{Policy: "ip", Key: "203.0.113.7"})
			send(50, 0, 6000, ratelimit.Check{Policy: "daily", Key: "user:42"})
			send(40, 4000, 5200, ratelimit.Check{Policy: "login", Key: "user:admin"})
			send(15, 1000, 6000, ratelimit.Check{Policy: "stricter", Key: "header:an-api-key"})
		}
		r := httptest.NewRequest(http.MethodPost, "/", nil)
		r.RemoteAddr, r.PostForm = "10.0.1.5:41000", map[string][]string{"action": {"lookup"}, "key": {"user:admin"}}
		r.Header.Set("X-Forwarded-For", "198.51.100.20, 10.0.1.9")
		page.ServeHTTP(w, r)
	})
	file := testserver.WriteFile(t, t.TempDir(), "page.html", w.Body.String())
	for path, width := range map[string]int64{"../docs/admin.png": 960, filepath.Join(os.TempDir(), "admin-phone.png"): 360} {
		noError(t, chromedp.Do(browser, chromedp.EmulateViewport(width, 740), chromedp.Navigate("file://"+file)))
		png, err := chromedp.Run(browser, chromedp.FullScreenshot(100))
		noError(t, err)
		noError(t, os.WriteFile(path, png, 0o644))
	}
}

package e2e

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/ratelimit/ratelimit/internal/testserver"
)

// The size of a small phone's screen, in CSS pixels.
const (
	phoneWidth  = 360
	phoneHeight = 740
)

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

func (b browser) isInView(selector string) bool {
	b.t.Helper()
	const isInView = `(box => box.top > -1 && box.bottom <= innerHeight)(document.querySelector(%q).getBoundingClientRect())`
	return b.evaluate(fmt.Sprintf(isInView, selector)) == "true"
}

// linesOf returns the number of lines over which an element's text is laid out.
func (b browser) linesOf(selector string) string {
	b.t.Helper()
	b.evaluate(fmt.Sprintf(`getSelection().selectAllChildren(document.querySelector(%q))`, selector))
	return b.evaluate(`getSelection().getRangeAt(0).getClientRects().length`)
}

// navigate runs a statement such as "history.back()", and waits until it has loaded a page.
func (b browser) navigate(statement string) {
	b.t.Helper()
	const hasArrived = `!window.isOld && document.readyState == "complete"`
	// A page may come back from the browser's cache with its variables.
	b.evaluate(`window.isOld = true, onpageshow = () => { window.isOld = false }, ` + statement)
	testserver.Eventually(b.t, 20*time.Second, statement, func() bool {
		arrived, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](hasArrived))
		return err == nil && arrived // There is an error while one page replaces another.
	})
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

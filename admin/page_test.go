package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
)

// A downStore always fails, with an error that has markup in it.
type downStore struct{}

func (downStore) Do(context.Context, driver.Action, []driver.Op) error {
	return errors.New("no <route>")
}

func TestAStoreThatIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, downStore{})
		down := storeStatus{Shared: true, Error: "ratelimit: store unavailable: no <route>"}
		f.want("the store, with no traffic", f.get().Store, fmt.Sprint(down))

		f.call(5, "", "a")
		f.call(2, "", "b")
		f.shows(f.open(""), "shared, and failing", "Waiting to be written back: 2 tokens of 1 keys. Dropped: 2.")

		proposed := f.browse("action=reset&key=k")
		f.shows(proposed, "Reset these?", "not known")
		done := f.browse("action=confirm&" + proposed.view())
		f.want("the status of a reset", done.status, "503")
		f.shows(done, "reset in this process's memory only", "didn't go through in full")
		f.want("its error is escaped", strings.Contains(done.html, "no &lt;route&gt;"), "true")
	})
}

func FuzzFormsStayText(f *testing.F) {
	f.Add(`"></textarea>`, "10.0.0.1", "Name: value\n::1")
	f.Fuzz(func(t *testing.T, key, peer, header string) {
		const markup = "<script>"
		key = "user:" + key + markup
		page := newFixture(t, ratelimit.NewMemoryStore())
		page.call(3, "", key)

		forms := []string{
			resolveForm(peer, header+markup),
			"action=lookup&key=" + url.QueryEscape(key),
			"action=reset&key=" + url.QueryEscape(key) + "&policy=" + url.QueryEscape(header+markup),
			"action=block&key=" + url.QueryEscape(key) + "&for=" + url.QueryEscape(peer+markup),
		}
		for _, form := range forms {
			shown := page.browse(form)
			if shown.status == http.StatusInternalServerError {
				t.Errorf("%q: the page failed: %s", form, shown.html)
			}
			if strings.Contains(shown.html, markup) {
				t.Errorf("%q: the markup is in the page, unescaped", form)
			}
		}
	})
}

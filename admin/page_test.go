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
		f.call(5, "", "k")

		down := storeStatus{Shared: true, Error: "ratelimit: store unavailable: no <route>", Keys: 1}
		f.want("the store", f.get().Store, fmt.Sprint(down))

		w := f.send(http.MethodPost, "/", "action=reset&key=k")
		f.want("the status of a reset", w.Code, "503")
		f.want("its error is shown, escaped", strings.Contains(w.Body.String(), "no &lt;route&gt;"), "true")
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
		}
		for _, form := range forms {
			w := page.send(http.MethodPost, "/", form)
			if w.Code == http.StatusInternalServerError {
				t.Errorf("%q: the page failed: %s", form, w.Body)
			}
			if strings.Contains(w.Body.String(), markup) {
				t.Errorf("%q: the markup is in the page, unescaped", form)
			}
		}
	})
}

package ratelimit_test

import (
	"runtime"
	"testing"
	"weak"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
)

// A locatedStore is one of many values that reach the same states.
type locatedStore struct {
	*spyStore
	location *string
}

func (s locatedStore) Traits() driver.Traits { return driver.Traits{Location: s.location} }

func TestTwoDifferentDefaultsCannotShareAStore(t *testing.T) {
	memory := ratelimit.NewMemoryStore()
	spy := newSpyStore()
	location := new("one server")
	for name, open := range map[string]func() ratelimit.Store{
		"memory":       func() ratelimit.Store { return memory },
		"one value":    func() ratelimit.Store { return spy },
		"one location": func() ratelimit.Store { return locatedStore{newSpyStore(), location} },
	} {
		t.Run(name, func(t *testing.T) {
			tryToAdd := func(text string) error {
				_, err := ratelimit.NewLimiter(parse(t, text), ratelimit.WithStore(open()))
				return err
			}
			site := newLimiter(t, parse(t, "default = 100/minute"), ratelimit.WithStore(open()))

			err := tryToAdd("default = 5/15m")
			mentions(t, err, "a name of its own, or use SetPolicies")
			mentions(t, err, "(100/minute)")
			noError(t, tryToAdd("login = 5/15m"))

			noError(t, site.SetPolicies(parse(t, "default = 200/minute")))
			noError(t, tryToAdd("default = 200/minute"))
			runtime.KeepAlive(site)
		})
	}
}

func TestALimiterThatIsGoneLetsGoOfItsStore(t *testing.T) {
	ref := func() weak.Pointer[spyStore] {
		store := newSpyStore()
		newLimiter(t, parse(t, "default = 100/minute"), ratelimit.WithStore(store))
		runtime.GC()
		newLimiter(t, parse(t, "default = 5/15m"), ratelimit.WithStore(store))
		return weak.Make(store)
	}()
	// Clean-ups run in the background, after a collection.
	for tries := 0; ref.Value() != nil; tries++ {
		if tries == 1000 {
			t.Fatal("the store is never collected")
		}
		runtime.GC()
	}
}

func TestAReloadThatMakesTwoDefaultsDifferIsLogged(t *testing.T) {
	log := captureLog(t)
	store := ratelimit.WithStore(ratelimit.NewMemoryStore())
	login, site := newLimiter(t, parse(t, "default = 5/hour"), store), newLimiter(t, parse(t, "site = 9/s"), store)
	noError(t, site.SetPolicies(parse(t, "default = 5/hour")))
	equal(t, "lines while they agree", log.Lines(), 0)

	noError(t, site.SetPolicies(parse(t, "default = 100/s")))
	mentions(t, log, "a name of its own")
	noError(t, login.SetPolicies(parse(t, "default = 100/s")))
	equal(t, "lines", log.Lines(), 1)
	runtime.KeepAlive(site)
}

package ratelimit_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
)

const failModes = "local = 3/hour; open = 3/hour fail-open; closed = 3/hour fail-closed; trial = 3/hour dry-run fail-closed; free = unlimited fail-closed"

func checksOf(policies string) (checks []Check) {
	for policy := range strings.FieldsSeq(policies) {
		checks = append(checks, Check{Policy: policy, Key: "s3cret"})
	}
	return checks
}

func TestTheStrictestFailModeDecides(t *testing.T) {
	down := errors.New("no route for s3cret")
	for _, c := range []struct {
		err      error
		policies string
		admitted int
		event    string // of the last call
	}{
		{down, "local", 3, "local:refused:degraded"},
		{down, "open", 10, "open:allowed:degraded"},
		{down, "closed", 0, "closed:refused:degraded"},
		{down, "open local", 3, "open:refused:degraded local:refused:degraded"},
		{down, "open closed trial", 0, "open:refused:degraded closed:refused:degraded"},
		{down, "trial", 10, "trial:would_refuse:degraded"},
		{down, "open trial free", 10, "open:allowed:degraded trial:allowed:degraded free:allowed:degraded"},
		{down, "free", 10, "free:allowed:degraded"},
		{driver.ErrOverloaded, "open", 3, "open:refused:degraded"},
		{driver.ErrOverloaded, "closed", 0, "closed:refused:degraded"},
		{driver.ErrUnreadable, "open", 3, "open:refused:degraded"},
		{driver.ErrUnsupported, "open", 3, "open:refused:degraded"},
	} {
		inBubble(t, fmt.Sprint(c.policies, ": ", c.err), func(t *testing.T) {
			log, store := captureLog(t), newSpyStore()
			record, events := recordEvents()
			l, total := newLimiter(t, parse(t, failModes), ratelimit.WithStore(store), record), 0
			store.err.Store(&c.err)
			for range 10 {
				events()
				d, err := l.Allow(t.Context(), checksOf(c.policies)...)
				equal(t, "ErrUnavailable", errors.Is(err, ratelimit.ErrUnavailable), c.admitted == 0)
				if d.Allowed {
					total++
				}
			}
			synctest.Wait()
			equal(t, "admitted", total, c.admitted)
			equal(t, "events", events(), c.event)
			equal(t, "logged once", strings.Count(log.String(), `msg="ratelimit: the store`), 1)
			equal(t, "the key is logged", strings.Contains(log.String(), "s3cret"), false)
			equal(t, "the breaker opens", l.Status().Err != nil, errors.Is(c.err, down))
		})
	}
}

func TestAnOutageFromStartToEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, store := captureLog(t), newSpyStore()
		l, check := newLimiter(t, parse(t, "default = 10/day fixed"), ratelimit.WithStore(store)), Check{Key: "k"}
		shared := reserve(t, l, check)
		equal(t, "before", admitted(t, l, 3, check), 3)

		store.err.Store(&driver.ErrNotApplied)
		local := reserve(t, l, check)
		equal(t, "what was left", admitted(t, l, 100, check), 5)
		_, err := l.Peek(t.Context(), check)
		isError(t, err, ratelimit.ErrUnavailable)
		isError(t, l.Ping(t.Context()), ratelimit.ErrUnavailable)
		noError(t, shared.Refund(t.Context()))
		time.Sleep(time.Minute)
		isError(t, l.Status().Err, ratelimit.ErrUnavailable)
		isError(t, l.Reset(t.Context(), Check{Key: "other"}), ratelimit.ErrUnavailable)
		equal(t, "backlog", l.Status().Backlog, ratelimit.Backlog{Keys: 1, Tokens: 7})

		store.err.Store(nil)
		time.Sleep(time.Second)
		noError(t, l.Ping(t.Context()))
		equal(t, "status", l.Status(), ratelimit.Status{Shared: true, Keys: 1})
		noError(t, local.Refund(t.Context()))
		equal(t, "shared again, with both refunds", admitted(t, l, 100, check), 2)
		equal(t, "lines logged", log.Lines(), 2)
		mentions(t, log, "the store is back")

		store.err.Store(&driver.ErrNotApplied)
		time.Sleep(time.Second)
		equal(t, "a second outage gives no second allowance", admitted(t, l, 100, check), 0)
	})
}

func TestACancelledCallIsNeitherAnOutageNorFree(t *testing.T) {
	log, store := captureLog(t), newSpyStore()
	record, events := recordEvents()
	l := newLimiter(t, parse(t, failModes), ratelimit.WithStore(store), record)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for range 10 {
		d, err := l.Allow(ctx, checksOf("open")...)
		isError(t, err, context.Canceled)
		equal(t, "allowed", d.Allowed, false)
	}
	equal(t, "log and events", log.String()+events(), "")
	noError(t, reserve(t, l, checksOf("open")...).Refund(ctx))
	equal(t, "remaining", peek(t, l, checksOf("open")...).Remaining, 3)
}

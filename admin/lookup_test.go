package admin

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/ratelimit/ratelimit"
)

const plans = "daily = 50/day fixed; daily.pro = 100000/day fixed; tenant = 500/day fixed; trial = 1/day dry-run"

func checksOfPro(_ context.Context, key string) ([]ratelimit.Check, error) {
	if key == "user:broken" {
		return nil, errors.New("no database")
	}
	return []ratelimit.Check{{Policy: "daily", Plan: "pro", Key: key}, {Policy: "tenant", Key: "user:acme"}}, nil
}

func TestALookUpGivesNoVerdictThatMayBeFalse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixtureFor(t, plans, ratelimit.NewMemoryStore())
		f.check(60, ratelimit.Check{Policy: "daily", Plan: "pro", Key: "user:1"}, ratelimit.Check{Policy: "trial", Key: "user:1"})
		f.want("with no policy", f.post("action=lookup&key=user:1").Lookup.Usage,
			"[daily: 60 used; tenant: 0 used, 500 left; trial: 1 used, 0 left, refused, dry run;]")
		f.want("under a plan", f.post("action=lookup&key=user:1&policy=Daily.Pro").Lookup.Usage, "[daily.pro: 60 used, 99940 left;]")
		f.shows(f.browse("action=lookup&key=user:1"), "60 depends on the key's limit", "would be refused for 24h0m0s")

		f.check(600, ratelimit.Check{Policy: "tenant", Key: "user:2", Override: new(ratelimit.Monthly(9000))})
		f.want("once overrides are in use", f.post("action=lookup&key=user:2&policy=tenant").Lookup.Usage, "[tenant: 600 used;]")
	})
}

func TestAServiceSaysWhichChecksApply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixtureFor(t, plans, ratelimit.NewMemoryStore(), WithChecks(checksOfPro))
		checks, _ := checksOfPro(t.Context(), "user:1")
		f.check(60, checks...)
		const tenant = "tenant user:acme: 60 used, 440 left;"
		f.want("a customer", f.post("action=lookup&key=user:1").Lookup.Usage, "[daily.pro: 60 used, 99940 left; "+tenant+"]")
		f.want("one with nothing spent", f.post("action=lookup&key=user:2").Lookup.Usage, "[daily.pro: 0 used, 100000 left; "+tenant+"]")
		f.want("a failure", f.post("action=lookup&key=user:broken").Error, "the service couldn't say which checks apply: no database")

		f.want("a reset spares the tenant", f.post("action=reset&key=user:1").Lookup.Usage, "[daily.pro: 0 used, 100000 left; "+tenant+"]")
		f.want("unless it is named", f.post("action=reset&key=user:1&policy=tenant").Lookup.Usage, "[tenant user:acme: 0 used, 500 left;]")
	})
}

func TestPlansWithNoPlainPolicy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixtureFor(t, "daily.free = 2/day; daily.pro = 9/day; api.read = 2/day; api.write = 2/day", ratelimit.NewMemoryStore())
		free := ratelimit.Check{Policy: "daily", Plan: "free", Key: "user:1"}
		f.check(3, free)
		f.call(2, "api.read", "user:1")
		f.call(1, "api.write", "user:1")
		f.want("usage", f.post("action=lookup&key=user:1").Lookup.Usage,
			"[api.read: 2 used, 0 left, refused; api.write: 1 used, 1 left; daily: 2 used;]")

		f.post("action=reset&key=user:1&policy=daily")
		f.post("action=reset&key=user:1&policy=api.read")
		f.want("afterwards", f.post("action=lookup&key=user:1").Lookup.Usage,
			"[api.read: 0 used, 2 left; api.write: 1 used, 1 left; daily.free: 0 used, 2 left; daily.pro: 0 used, 9 left;]")

		f.post("action=block&for=1h&key=user:1")
		f.want("admitted after a block of a key that shows no plan", f.check(1, free), "0")
	})
}

func TestAKeyIsFoundAsItWasPasted(t *testing.T) {
	f := newFixture(t, ratelimit.NewMemoryStore())
	for key, pasted := range map[string]string{
		"user:42":           "+user:42%0A",
		"user:43 ":          "user:43+",
		"2001:db8:1:2::/64": "2001:DB8:1:2::5",
	} {
		f.call(1, "", key)
		f.want(pasted, f.post("action=lookup&policy=default&key="+pasted).Lookup.Usage, "[default: 1 used, 1 left;]")
	}
}

func TestTheServicesChecksOutrankAnOldPlan(t *testing.T) {
	f := newFixtureFor(t, plans+"; daily.free = 1/day fixed", ratelimit.NewMemoryStore(), WithChecks(checksOfPro))
	f.check(2, ratelimit.Check{Policy: "daily", Plan: "free", Key: "user:1"})
	const upgraded = "[daily.pro: 1 used, 99999 left;]"
	f.want("from the list", f.post("action=lookup&row="+f.get().MostRefused[0].ID).Lookup.Usage, upgraded)
	f.want("by the plan's name", f.post("action=lookup&key=user:1&policy=daily.free").Lookup.Usage, upgraded)
}

func TestATenantUnderTheSameNameIsSpared(t *testing.T) {
	checks := []ratelimit.Check{{Policy: "daily", Key: "user:1"}, {Policy: "daily", Plan: "pro", Key: "user:acme"}}
	f := newFixtureFor(t, plans, ratelimit.NewMemoryStore(), WithChecks(func(context.Context, string) ([]ratelimit.Check, error) {
		return checks, nil
	}))
	f.check(5, checks...)
	f.want("after a reset", f.post("action=reset&key=user:1&policy=daily").Lookup.Usage,
		"[daily: 0 used, 50 left; daily.pro user:acme: 5 used, 99995 left;]")

	f.check(1, checks...)
	tenantsRow := usage{limit: limitOf(checks[1])}.ID()
	f.want("after a reset of the tenant's row", f.post("action=reset&key=user:1&limit="+tenantsRow).Lookup.Usage,
		"[daily: 1 used, 49 left; daily.pro user:acme: 0 used, 100000 left;]")
}

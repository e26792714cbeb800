package redisstore_test

import (
	"encoding/hex"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/storefixture"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/redisstore"
)

func TestKeysExpireAndHideTheCallersKey(t *testing.T) {
	client := newClient(t, testserver.Redis(t).Addr)
	ctx := t.Context()
	const policies = "fast = 1000000/s; hour = 2/hour; locked = 1/s lockout 1d; sliding = 5/hour sliding; month = 5/month"
	l := newLimiter(policies, redisstore.New(client, "shop", patient))
	for _, name := range []string{"hour", "locked", "sliding", "month"} {
		d := must(l.Allow(ctx, ratelimit.Check{Policy: name, Key: "s3cret"}))
		ttl := must(client.PTTL(ctx, "shop:{"+storefixture.Digest("shop\x00s3cret")+"}:"+name).Result())
		equal(t, fmt.Sprint(name, " lives ", ttl, " for ", d.ResetAfter), (ttl-d.ResetAfter).Abs() < time.Second, true)
	}
	must(l.Allow(ctx, ratelimit.Check{Policy: "fast"}))
	testserver.Eventually(t, 5*time.Second, "a brief key goes", func() bool {
		return len(client.Keys(ctx, "*").Val()) == 4
	})

	other := newLimiter(policies, redisstore.New(client, "blog", patient))
	equal(t, "another namespace", must(other.Peek(ctx, ratelimit.Check{Policy: "hour", Key: "s3cret"})).Remaining, 2)
}

func TestAKeyExpiresWithItsWindowOrBlock(t *testing.T) {
	client := newClient(t, testserver.Redis(t).Addr)
	ctx := t.Context()
	const policies = `local = 5/week fixed in +05:30; billing = 5/month from 2027-03-31; year = 5/year
		first = 5/hour fixed from first request; brief = 5/s; staff = 5/s; staff.free = unlimited; banned = deny`
	l := newLimiter(policies, redisstore.New(client, "shop", patient))
	wantExpiry := func(c ratelimit.Check, atLeast time.Duration) {
		t.Helper()
		before := must(l.Usage(ctx, c))[0].ResetAfter
		ttl := must(client.PTTL(ctx, "shop:{"+storefixture.Digest("shop\x00"+c.Key)+"}:"+c.Policy).Result())
		after := must(l.Usage(ctx, c))[0].ResetAfter
		if ttl < max(after, atLeast) || ttl > before+time.Second {
			t.Errorf("%+v lives %v, and resets after %v", c, ttl, before)
		}
	}

	for _, name := range []string{"local", "billing", "year", "first"} {
		allowed := ratelimit.Check{Policy: name, Key: "allowed"}
		must(l.Allow(ctx, allowed))
		wantExpiry(allowed, 0)

		charged := ratelimit.Check{Policy: name, Key: "charged", Cost: 9}
		equal(t, "Charge", l.Charge(ctx, charged), nil)
		wantExpiry(charged, 0)

		equal(t, "Block", l.Block(ctx, time.Millisecond, allowed), nil)
		wantExpiry(allowed, 0)
	}

	for _, c := range []ratelimit.Check{{Policy: "local"}, {Policy: "brief"}, {Policy: "staff", Plan: "free"}, {Policy: "banned"}} {
		equal(t, "Block", l.Block(ctx, time.Hour, c), nil)
		wantExpiry(c, 59*time.Minute)
	}

	must(client.FlushAll(ctx).Result())
	must(l.Allow(ctx, ratelimit.Check{Policy: "banned"}, ratelimit.Check{Policy: "year"}))
	must(l.Allow(ctx, ratelimit.Check{Policy: "staff", Plan: "free"}))
	equal(t, "keys after a denial and an unlimited plan", must(client.DBSize(ctx).Result()), 0)

	equal(t, "Block", l.Block(ctx, 20*time.Millisecond, ratelimit.Check{Policy: "year"}), nil)
	testserver.Eventually(t, 5*time.Second, "the key of a brief block goes", func() bool {
		return len(client.Keys(ctx, "*").Val()) == 0
	})
}

func TestFormatVersions1And2(t *testing.T) {
	client := newClient(t, testserver.Redis(t).Addr)
	for _, c := range slices.Concat(storefixture.Version1, storefixture.Version2) {
		key := "fixture:{" + storefixture.Version1RedisDigest + "}:" + c.Policy
		must(client.Set(t.Context(), key, must(hex.DecodeString(c.State)), time.Hour).Result())
	}
	store := redisstore.New(client, "fixture", patient, redisstore.WithClock(storefixture.Clock))
	storefixture.CheckVersion1(t, store)
	storefixture.CheckVersion2(t, store)
}

func TestWhatIsWritten(t *testing.T) {
	client := newClient(t, testserver.Redis(t).Addr)
	store := redisstore.New(client, "app", patient, redisstore.WithClock(storefixture.Clock))
	storefixture.CheckWrites(t, store, func() []byte {
		return must(client.Get(t.Context(), "app:{"+storefixture.Digest("app\x00k")+"}:written").Bytes())
	})
}

func TestUnreadableStateIsReportedAndLimited(t *testing.T) {
	client := newClient(t, testserver.Redis(t).Addr)
	ctx := t.Context()
	key := "app:{" + storefixture.Digest("app\x00k") + "}:default"
	spoilers := []func(){
		func() { must(client.LPush(ctx, key, "a list").Result()) },
		func() { must(client.Set(ctx, key, "", 0).Result()) },
	}
	for _, value := range storefixture.Unreadable() {
		spoilers = append(spoilers, func() { must(client.Set(ctx, key, value, 0).Result()) })
	}
	for _, spoil := range spoilers {
		client.Del(ctx, key)
		spoil()
		storefixture.CheckUnreadable(t, redisstore.New(client, "app", patient))
	}
}

// No release writes this state, but both decoders accept it, so they must agree on what follows.
func TestABlockWithNoEndDoesNotTurnALockoutIntoABlock(t *testing.T) {
	client := newClient(t, testserver.Redis(t).Addr)
	rule := &driver.Rule{Name: "login", Algorithm: driver.Fixed, Limit: 2, Cost: 1, Period: time.Hour, Lockout: time.Hour}
	inGo := []driver.Op{{Rule: rule, Key: "k", Cost: 1}}
	now := storefixture.Clock().UnixNano()
	driver.Apply(driver.Take, inGo, now)

	const version2, blocked = 2, 1
	flagged := append(must(inGo[0].State.MarshalBinary()), blocked)
	flagged[0] = version2
	equal(t, "decoding", inGo[0].State.UnmarshalBinary(flagged), nil)
	key := "app:{" + storefixture.Digest("app\x00k") + "}:login"
	must(client.Set(t.Context(), key, flagged, 0).Result())

	driver.Apply(driver.Take, inGo, now)
	store := redisstore.New(client, "app", patient, redisstore.WithClock(storefixture.Clock))
	equal(t, "Take", store.Do(t.Context(), driver.Take, []driver.Op{{Rule: rule, Key: "k", Cost: 1}}), nil)
	equal(t, "the stored state", client.Get(t.Context(), key).Val(), string(must(inGo[0].State.MarshalBinary())))
}

package redisstore_test

import (
	"encoding/hex"
	"fmt"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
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

func TestFormatVersion1(t *testing.T) {
	client := newClient(t, testserver.Redis(t).Addr)
	for _, c := range storefixture.Version1 {
		key := "fixture:{" + storefixture.Version1RedisDigest + "}:" + c.Policy
		must(client.Set(t.Context(), key, must(hex.DecodeString(c.State)), time.Hour).Result())
	}
	storefixture.CheckVersion1(t, redisstore.New(client, "fixture", patient, redisstore.WithClock(storefixture.Clock)))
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

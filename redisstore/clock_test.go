package redisstore_test

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/redisstore"
)

// stoppedClock goes before the script, and answers its TIME with some seconds.
const stoppedClock = `local server = redis
local redis = { pcall = function(command, ...)
  if command == 'TIME' then return { %d, 0 } end
  return server.pcall(command, ...)
end }
`

// setServerClock has each script that the client sends see the time that now returns.
func setServerClock(client *redis.Client, now func() time.Time) {
	script := string(must(os.ReadFile("script.lua")))
	client.AddHook(hook(func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
		if name := cmd.Name(); name == "evalsha" || name == "eval" {
			cmd.Args()[0] = "eval"
			cmd.Args()[1] = fmt.Sprintf(stoppedClock, now().Unix()) + script
		}
		return next(ctx, cmd)
	}))
}

func TestACalendarFollowsAServerWhoseClockIsFarOff(t *testing.T) {
	const day = 24 * time.Hour
	client := newClient(t, testserver.Redis(t).Addr)
	var serverTime atomic.Pointer[time.Time]
	var scripts atomic.Int64
	setServerClock(client, func() time.Time {
		scripts.Add(1)
		return *serverTime.Load()
	})
	l := newLimiter("day = 2/day fixed in +05:30 fail-closed; hour = 9/hour fixed in +05:30 fail-closed",
		redisstore.New(client, "app", patient))

	for _, lead := range []time.Duration{5 * day, -5 * day, 400 * day} {
		// It is 17:40 in the zone.
		serverTime.Store(new(time.Now().Add(lead).Truncate(day).Add(12*time.Hour + 10*time.Minute)))
		scripts.Store(0)
		daily := ratelimit.Check{Policy: "day", Key: lead.String()}
		hourly := ratelimit.Check{Policy: "hour", Key: lead.String()}

		equal(t, "the first request", must(l.Allow(t.Context(), daily, hourly)).Remaining, 1)
		equal(t, "its scripts", scripts.Load(), 2)
		equal(t, "the second request", must(l.Allow(t.Context(), daily, hourly)).Remaining, 0)
		equal(t, "scripts, once the server's time is known", scripts.Load(), 3)
		equal(t, "the wait", must(l.Allow(t.Context(), daily)).RetryAfter, 6*time.Hour+20*time.Minute)

		usage := must(l.Usage(t.Context(), hourly))[0]
		equal(t, "used of the hour", usage.Used, 2)
		equal(t, "left of the hour", usage.ResetAfter, 20*time.Minute)
	}
}

func TestAServerWhoseClockKeepsJumpingIsAskedOnlyTwice(t *testing.T) {
	client := newClient(t, testserver.Redis(t).Addr)
	var scripts atomic.Int64
	setServerClock(client, func() time.Time { return time.Now().AddDate(int(scripts.Add(1)), 0, 0) })
	store := redisstore.New(client, "app", patient)
	l := newLimiter("default = 2/day fixed in +05:30 fail-closed", store)

	_, err := l.Allow(t.Context(), ratelimit.Check{})
	is(t, "the call", err, notApplied)
	equal(t, "scripts", scripts.Load(), 2)
	equal(t, "keys", must(client.DBSize(t.Context()).Result()), 0)
}

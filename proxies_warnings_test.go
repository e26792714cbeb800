package ratelimit_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
)

func TestAWrongProxySetUpIsLoggedAtAPace(t *testing.T) {
	ipAndPath := ratelimit.WithKeyFunc(ratelimit.CompositeKeyFunc(ratelimit.IPKeyFunc, ratelimit.PathKeyFunc))
	defaults := ratelimit.WithIPv6Prefix(64) // an option that changes nothing

	tests := map[string]struct {
		r    *http.Request
		opt  ratelimit.Option
		want string // part of the warning, or "" if there should be none
	}{
		"an untrusted proxy": {
			r:    request("127.0.0.1:1", xff, "203.0.113.7"),
			opt:  defaults,
			want: "add it to WithTrustedProxies",
		},
		"with a key function": {
			r:    request("[fd12::1]:1", "X-Real-IP", "203.0.113.7"),
			opt:  ipAndPath,
			want: "add it to WithTrustedProxies",
		},
		"a unix socket": {
			r:    overUnixSocket(request("@")),
			opt:  defaults,
			want: "WithTrustedUnixSocket",
		},
		"a walk that fell back": {
			r:    request("10.0.0.1:1", xff, "junk"),
			opt:  trusting("10.0.0.1"),
			want: "not an IP address",
		},
		"a public forger": {
			r:    request(alice, xff, "192.0.2.66"),
			opt:  defaults,
			want: "",
		},
		"a local client": {
			r:    request("127.0.0.1:1"),
			opt:  defaults,
			want: "",
		},
		"a key that copes": {
			r:    request("[::1]:1", xff, "203.0.113.7"),
			opt:  ratelimit.WithKeyFunc(ratelimit.TrustedProxyKeyFunc),
			want: "",
		},
	}
	for name, c := range tests {
		inBubble(t, name, func(t *testing.T) {
			log := captureLog(t)
			h := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(1)), c.opt)(okHandler)
			statuses(h, c.r, 5)
			time.Sleep(time.Hour)
			statuses(h, c.r, 5)

			wantLines := 2 // one for each run of requests
			if c.want == "" {
				wantLines = 0
			}
			mentions(t, log, c.want)
			equal(t, "lines", log.Lines(), wantLines)
		})
	}
}

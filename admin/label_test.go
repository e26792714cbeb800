package admin

import (
	"net/http"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit"
)

func TestOnlyAddressesAndUsersAreShown(t *testing.T) {
	named := WithKeyLabel(func(key string) string {
		if key == "header:known" {
			return "Acme"
		}
		return ""
	})
	tests := []struct {
		key   string
		label string
		exact bool
	}{
		{key: "203.0.113.7", label: "203.0.113.7", exact: true},
		{key: "ip:2001:db8::/64", label: "ip:2001:db8::/64", exact: true},
		{key: "user:42", label: "user:42", exact: true},
		{key: "user:\u202e\xff", label: `"user:\u202e\xff"`},
		{key: "user:" + strings.Repeat("x", 9000), label: "user:" + strings.Repeat("x", 195) + "…"},
		{key: "header:known", label: "Acme"},
		{key: "s3cret", label: "fingerprint 1ec1c26b50d5"},
		{key: "ip:::1%s3cret", label: "fingerprint 3819a0fbe50a"},
		{key: "203.0.113.7:/reset/s3cret", label: "fingerprint 7c13afe0391c"},
	}
	for _, test := range tests {
		f := newFixture(t, ratelimit.NewMemoryStore(), named)
		f.call(3, "", test.key)

		top := f.get().MostRefused[0]
		if top.Label != test.label || top.Exact != test.exact {
			t.Errorf("%.20q: got %q (exact: %v), want %q (exact: %v)",
				test.key, top.Label, top.Exact, test.label, test.exact)
		}
		if html := f.send(http.MethodGet, "/", "").Body.String(); strings.Contains(html, "s3cret") {
			t.Errorf("%.20q: the secret is in the page", test.key)
		}
	}
}

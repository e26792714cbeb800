package ratelimit_test

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"testing"

	"github.com/ratelimit/ratelimit"
)

type (
	userKey  struct{}
	userName string
	account  struct{ id int }
)

func (a *account) String() string { return fmt.Sprint("acct-", a.id) }

func TestUserIDKeyFunc(t *testing.T) {
	const byAddress = "ip:203.0.113.7"
	tests := []struct {
		value any
		want  string
		warns bool
	}{
		{value: "ada", want: "user:ada"},
		{value: userName("ada"), want: "user:ada"},
		{value: new("ada"), want: "user:ada"},
		{value: 0, want: "user:0"},
		{value: int64(-7), want: "user:-7"},
		{value: new(uint8(7)), want: "user:7"},
		{value: [2]byte{1, 2}, want: "user:[1 2]"},
		{value: &account{id: 7}, want: "user:acct-7"},
		{value: new(netip.IPv6Loopback()), want: "user:::1"},
		{value: nil, want: byAddress},
		{value: net.IP(nil), want: byAddress},
		{value: "", want: byAddress},
		{value: (*account)(nil), want: byAddress},
		{value: struct{ p *int }{p: new(1)}, want: byAddress, warns: true},
		{value: [1]*int{new(1)}, want: byAddress, warns: true},
		{value: map[string]int{}, want: byAddress, warns: true},
	}
	for _, c := range tests {
		log := captureLog(t)
		r := request(alice).WithContext(context.WithValue(t.Context(), userKey{}, c.value))
		equal(t, fmt.Sprintf("%T", c.value), ratelimit.UserIDKeyFunc(userKey{})(r), c.want)
		equal(t, fmt.Sprintf("%T warns", c.value), log.Lines() == 1, c.warns)
	}

	mentions(t, panicOf(func() { ratelimit.UserIDKeyFunc(nil) }), "context.WithValue")
}

func TestANumericIDFromJSONIsKeyedAsItWasWritten(t *testing.T) {
	type claim struct{}
	for id, want := range map[any]string{
		float64(1234567): "user:1234567", float32(1234567): "user:1234567", new(1e15): "user:1000000000000000", 1.5: "user:1.5",
	} {
		r := request(alice).WithContext(context.WithValue(t.Context(), claim{}, id))
		equal(t, "key", ratelimit.UserIDKeyFunc(claim{})(r), want)
	}
}

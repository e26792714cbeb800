package driver

import (
	"fmt"
	"strings"
	"testing"
)

func TestDigestIsWhatStoresHold(t *testing.T) {
	const want = "f065eb3cd641921213fffa872e06cd1f"
	if got := fmt.Sprintf("%x", Digest("fixture", "user:7")); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestCheckNamespace(t *testing.T) {
	for _, good := range []string{"a", " z|~", strings.Repeat("a", 128)} {
		if err := CheckNamespace(good); err != nil {
			t.Error(err)
		}
	}
	for _, bad := range []string{"", "{", "}", "a\n", "\x00", "\x7f", "\xff", "é", strings.Repeat("a", 129)} {
		if CheckNamespace(bad) == nil {
			t.Errorf("%q passed", bad)
		}
	}
}

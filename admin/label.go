package admin

import (
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/clientip"
)

const (
	// maxShownBytes is how much of a client's text is kept or shown.
	maxShownBytes = 200

	// maxExaminedBytes bounds the work that a long text can cause. It is well above
	// maxShownBytes, so a character that this limit cuts in two is never shown.
	maxExaminedBytes = 2 * maxShownBytes

	// maxAddressBytes is more than the length of any IP address or network.
	maxAddressBytes = 64
)

// describeKey returns the text that stands for a key on the page, and reports whether
// that text is exactly the key.
func (h *handler) describeKey(key string) (label string, exact bool) {
	label = h.label(key)
	if label == "" {
		if mayBeSecret(key) {
			return "fingerprint " + ratelimit.Event{Key: key}.Fingerprint(), false
		}
		label = key
	}
	label = printable(label)
	return label, label == key
}

// mayBeSecret reports whether key is anything other than a user's ID or an address.
func mayBeSecret(key string) bool {
	if strings.HasPrefix(key, "user:") {
		return false
	}
	return !isAddressKey(strings.TrimPrefix(key, "ip:"))
}

// isAddressKey reports whether key is an IP address, a network, or the key of peers that have no address.
func isAddressKey(key string) bool {
	if key == clientip.NoAddressKey {
		return true
	}
	if len(key) > maxAddressBytes {
		return false
	}
	// An IPv6 zone, which follows a "%", can be any text, and so can be a secret.
	if strings.Contains(key, "%") {
		return false
	}
	_, addrErr := netip.ParseAddr(key)
	_, prefixErr := netip.ParsePrefix(key)
	return addrErr == nil || prefixErr == nil
}

// printable returns a short copy of a client's text, quoted if it would not show as it is.
func printable(text string) string {
	text = text[:min(len(text), maxExaminedBytes)]
	if needsQuotes(text) {
		text = strconv.Quote(text)
	}

	if len(text) > maxShownBytes {
		// ToValidUTF8 drops the last character if the cut falls inside it.
		return strings.ToValidUTF8(text[:maxShownBytes], "") + "…"
	}
	// Without a copy, keeping the text would keep any larger string that it is part of.
	return strings.Clone(text)
}

// needsQuotes reports whether text has anything that a reader could not see.
func needsQuotes(text string) bool {
	hasOuterSpace := text != strings.TrimSpace(text)
	hasUnprintable := strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) })
	return hasOuterSpace || hasUnprintable || !utf8.ValidString(text)
}

package ratelimit

import (
	"slices"
	"strconv"
	"strings"
)

// withoutKeys returns the text of an error, which may quote the keys it was about.
func withoutKeys(err error, keys []string) string {
	// Longest first, or a key that starts with another would be only half hidden.
	keys = slices.SortedFunc(slices.Values(keys), func(a, b string) int { return len(b) - len(a) })
	text := err.Error()
	for _, key := range keys {
		if key != "" {
			fingerprint := "key_" + Event{Key: key}.Fingerprint()
			text = replaceKey(replaceKey(text, strconv.Quote(key), fingerprint), key, fingerprint)
		}
	}
	return text
}

// replaceKey leaves a short key alone inside a word, where it stands by chance.
func replaceKey(text, key, replacement string) string {
	inWord := func(c byte) bool { return c == '_' || c-'0' <= 9 || c|0x20-'a' < 26 }
	pieces := strings.Split(text, key)
	var out strings.Builder
	for i, before := range pieces[:len(pieces)-1] {
		out.WriteString(before)
		if after := pieces[i+1]; len(key) < 6 && (before != "" && inWord(before[len(before)-1]) || after != "" && inWord(after[0])) {
			out.WriteString(key)
		} else {
			out.WriteString(replacement)
		}
	}
	return out.String() + pieces[len(pieces)-1]
}

// Package redact keeps keys, which may be secrets, out of logs.
package redact

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
)

const (
	fingerprintBytes = 6

	// A key shorter than this may stand inside a word of an error by chance.
	shortKey = 6
)

// Fingerprint returns the first 12 hex digits of the key's SHA-256.
func Fingerprint(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:fingerprintBytes])
}

// Error returns the text of err, with a fingerprint in place of each key that it quotes.
func Error(err error, keys []string) string {
	// The longest go first, or a key that starts with another would be only half hidden.
	keys = slices.Clone(keys)
	slices.SortFunc(keys, func(a, b string) int { return cmp.Compare(len(b), len(a)) })

	text := err.Error()
	for _, key := range keys {
		if key == "" || len(key) > len(text) {
			continue
		}
		replacement := "key_" + Fingerprint(key)
		text = replaceKey(text, strconv.Quote(key), replacement)
		text = replaceKey(text, key, replacement)
	}
	return text
}

// replaceKey is strings.ReplaceAll, but leaves a short key alone inside a word.
func replaceKey(text, key, replacement string) string {
	pieces := strings.Split(text, key)
	var out strings.Builder
	out.WriteString(pieces[0])
	for i := 1; i < len(pieces); i++ {
		insideWord := endsInWord(pieces[i-1]) || startsInWord(pieces[i])
		if len(key) < shortKey && insideWord {
			out.WriteString(key)
		} else {
			out.WriteString(replacement)
		}
		out.WriteString(pieces[i])
	}
	return out.String()
}

func startsInWord(s string) bool { return s != "" && isWordByte(s[0]) }

func endsInWord(s string) bool { return s != "" && isWordByte(s[len(s)-1]) }

func isWordByte(c byte) bool {
	return c == '_' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

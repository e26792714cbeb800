package ratelimit

import (
	"fmt"
	"net/netip"
	"strings"
	"unicode"

	"github.com/ratelimit/ratelimit/internal/clientip"
	"github.com/ratelimit/ratelimit/internal/textfile"
)

// PrivateNetworks returns the private (RFC 1918 and RFC 4193) and loopback
// ranges. Trusting them all lets any client inside them forge its address.
func PrivateNetworks() []netip.Prefix {
	return MustParsePrefixes("10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 127.0.0.0/8 fc00::/7 ::1")
}

// ParsePrefixes reads CIDR ranges and bare addresses. Each value may be a whole
// list, such as an environment variable or a file: commas, semicolons, white space
// and quotes separate entries, and "#" starts a comment.
func ParsePrefixes(values ...string) ([]netip.Prefix, error) {
	var prefixes []netip.Prefix
	for _, value := range values {
		for number, line := range textfile.Lines(value) {
			for entry := range strings.FieldsFuncSeq(line, separatesPrefixes) {
				prefix, err := parsePrefix(entry)
				if err != nil {
					return nil, fmt.Errorf("ratelimit: line %d: %.64q: %w", number, entry, err)
				}
				prefixes = append(prefixes, prefix)
			}
		}
	}
	return prefixes, nil
}

// MustParsePrefixes is [ParsePrefixes], but panics on a bad entry.
func MustParsePrefixes(values ...string) []netip.Prefix {
	prefixes, err := ParsePrefixes(values...)
	if err != nil {
		panic(err.Error())
	}
	return prefixes
}

func separatesPrefixes(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`,;"'`, r) }

// parsePrefix reads a range or one address. Text that is neither leaves an invalid
// prefix, whose error comes from Normalize.
func parsePrefix(entry string) (netip.Prefix, error) {
	host, bits, isRange := strings.Cut(entry, "/")
	if !isRange {
		addr, _ := clientip.Parse(host)
		return clientip.Normalize(netip.PrefixFrom(addr, addr.BitLen()))
	}
	host = strings.Trim(host, "[]")
	host, _, _ = strings.Cut(host, "%") // Drop a zone.
	prefix, _ := netip.ParsePrefix(host + "/" + bits)
	return clientip.Normalize(prefix)
}

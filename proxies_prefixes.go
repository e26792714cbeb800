package ratelimit

import (
	"fmt"
	"net/netip"

	"github.com/ratelimit/ratelimit/internal/prefixlist"
)

// PrivateNetworks returns the private (RFC 1918 and RFC 4193) and loopback
// ranges. Trusting them all lets any client inside them forge its address.
func PrivateNetworks() []netip.Prefix {
	return MustParsePrefixes("10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 127.0.0.0/8 fc00::/7 ::1")
}

// ParsePrefixes reads CIDR ranges, bare addresses, and addresses with a netmask. Each value
// may be a whole list, such as an environment variable or a file: commas, semicolons, white
// space and quotes separate entries, and one list in JSON, YAML, TOML or Helm's form is read too.
//
// "#" and "//" start a comment. So does ";", at the start of a line or before a word.
func ParsePrefixes(values ...string) ([]netip.Prefix, error) {
	var prefixes []netip.Prefix
	for _, value := range values {
		list, err := prefixlist.Parse(value)
		if err != nil {
			return nil, fmt.Errorf("ratelimit: %w", err)
		}
		prefixes = append(prefixes, list...)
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

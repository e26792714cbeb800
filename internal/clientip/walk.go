package clientip

import (
	"net/netip"
	"strings"
)

// A Visitor is shown each entry that a walk reads, from the right. Its addr is the
// zero Addr if the entry holds no address.
type Visitor func(entry string, addr netip.Addr, trusted bool)

// walk looks for the client in the lines of a header that lists hops. It changes c
// from the peer to the client if it finds one.
//
// It starts at the right, where our own proxies wrote, and stops at the first entry
// that is not a trusted proxy. The client could have forged anything left of that.
func (res *Resolver) walk(c *Client, lines []string, visit Visitor) Stop {
	entries := list{lines: lines}
	parse := Parse
	if res.Header == Forwarded {
		entries.hasQuotes = true
		parse = parseForwarded
	}

	for hop := 1; ; hop++ {
		entry := entries.previous()
		if entry == "" {
			return res.ranOutAt(hop)
		}

		addr, text := parse(entry)
		trusted := addr.IsValid() && res.trustsEntry(addr, hop)
		if visit != nil {
			visit(entry, addr, trusted)
		}
		if trusted {
			continue
		}
		if !addr.IsValid() {
			return BadEntry
		}

		c.Addr = addr
		c.text = text
		if res.Hops > 0 {
			return CountedHops
		}
		return UntrustedEntry
	}
}

// trustsEntry reports whether an entry is one of our own proxies. The rightmost
// entry is hop 1.
func (res *Resolver) trustsEntry(addr netip.Addr, hop int) bool {
	if res.Hops > 0 {
		return hop < res.Hops
	}
	return res.Proxies.Contains(addr)
}

// ranOutAt returns the Stop of a walk that found no entry for the given hop.
func (res *Resolver) ranOutAt(hop int) Stop {
	switch {
	case hop == 1:
		return NoEntries
	case res.Hops > 0:
		return TooFewEntries
	default:
		return AllTrusted
	}
}

// readSingle is walk for a header that holds one address, such as X-Real-IP.
//
// It takes the last line, because a proxy that adds a line instead of replacing the
// header leaves the client's own line before it.
func (res *Resolver) readSingle(c *Client, lines []string, visit Visitor) Stop {
	if len(lines) == 0 {
		return NoEntries
	}

	entry := trim(lines[len(lines)-1])
	addr, text := Parse(res.withoutBarePort(entry))
	if visit != nil {
		visit(entry, addr, false)
	}
	if !addr.IsValid() {
		return BadEntry
	}

	c.Addr = addr
	c.text = text
	return SingleHeader
}

// withoutBarePort is for CloudFront, whose header always ends in a port and has no brackets
// around IPv6. A short port would pass for the address's last group.
func (res *Resolver) withoutBarePort(entry string) string {
	colon := strings.LastIndexByte(entry, ':')
	if res.Header != cloudFrontViewerAddress || colon < 0 || !isEmptyOrPort(entry[colon:]) {
		return entry
	}
	return entry[:colon]
}

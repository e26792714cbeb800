package clientip

import "fmt"

// A Stop is the reason why the search for a client ended where it did.
type Stop uint8

// The stops. FellBack depends on their order.
const (
	// These stops found the client.
	UntrustedPeer Stop = iota
	UntrustedEntry
	CountedHops
	SingleHeader

	// These found none, so the trusted peer counts as the client.
	NoEntries
	BadEntry
	AllTrusted
	TooFewEntries
)

// FellBack reports whether no client was found, so that the result is a proxy.
func (s Stop) FellBack() bool {
	return s >= NoEntries
}

// String explains the stop in words, for logs and the status page.
func (s Stop) String() string {
	switch s {
	case UntrustedPeer:
		return "the peer is not a trusted proxy, so no header is read"
	case UntrustedEntry:
		return "this is the first address from the right that is not a trusted proxy"
	case CountedHops:
		return "this entry is as many from the right as there are trusted hops"
	case SingleHeader:
		return "a trusted proxy gave this address"
	case NoEntries:
		return "the trusted proxy sent no address"
	case BadEntry:
		return "an entry is not an IP address"
	case AllTrusted:
		return "every entry is a trusted proxy"
	case TooFewEntries:
		return "there are fewer entries than trusted hops"
	default:
		return fmt.Sprintf("Stop(%d)", uint8(s))
	}
}

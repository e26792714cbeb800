package admin

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"strings"

	"github.com/ratelimit/ratelimit/internal/clientip"
)

// maxShownHops is how many trusted hops are listed. The hop that ends the walk is always shown.
const maxShownHops = 50

// A resolution explains how the client of one request was found.
type resolution struct {
	Pasted     bool   `json:"pasted"` // the request is from the form, and is not the viewer's own
	Configured bool   `json:"has_trust_options"`
	Header     string `json:"header"`
	Hops       []hop  `json:"hops"` // the peer, then the header's entries from the right
	Omitted    int    `json:"omitted_hops,omitempty"`
	Client     string `json:"client"`
	Key        string `json:"key"`
	Why        string `json:"why"`
	FellBack   bool   `json:"fell_back"` // no client was found, so a proxy counts as the client
	Ignored    bool   `json:"forwarding_headers_ignored"`
}

// A hop is the peer or an entry of the forwarding header, and what it was taken for.
type hop struct {
	Text    string `json:"text"`
	Verdict string `json:"verdict"`
}

func newHop(text string, addr netip.Addr, trusted bool) hop {
	var verdict string
	switch {
	case trusted:
		verdict = "trusted proxy"
	case addr.IsValid():
		verdict = "client"
	default:
		verdict = "not an IP address"
	}
	return hop{Text: printable(text), Verdict: verdict}
}

// resolverOf returns the client IP options of the layer above the page, which the
// viewer's request has passed through. If there is no such layer, they trust nothing.
func resolverOf(viewer *http.Request) *clientip.Resolver {
	return clientip.Of(viewer, new(clientip.Client)).Resolver
}

// explainClientIP finds the client of r, and records each step on the way.
func explainClientIP(resolver *clientip.Resolver, r *http.Request) resolution {
	hops := make([]hop, 1) // The first is for the peer, whose verdict is known only afterwards.
	omitted := 0
	recordHop := func(entry string, addr netip.Addr, trusted bool) {
		if trusted && len(hops) >= maxShownHops {
			omitted++
			return
		}
		hops = append(hops, newHop(entry, addr, trusted))
	}
	var client clientip.Client
	resolver.ResolveRequest(&client, r, recordHop)

	peer := r.RemoteAddr
	if client.UnixPeer {
		peer = "a unix socket"
	}
	peerTrusted := client.Stop != clientip.UntrustedPeer
	hops[0] = newHop(peer, client.Addr, peerTrusted) // An untrusted peer is itself the client.

	return resolution{
		Configured: resolver.Trusts(),
		Header:     resolver.HeaderName(),
		Hops:       hops,
		Omitted:    omitted,
		Client:     client.String(),
		Key:        client.Key(),
		Why:        client.Stop.String(),
		FellBack:   client.Stop.FellBack(),
		Ignored:    !peerTrusted && resolver.IsForwarded(r.Header),
	}
}

// explainPasted is explainClientIP for a request that the viewer described in the form.
func explainPasted(resolver *clientip.Resolver, peer, headerText string) (resolution, error) {
	r, err := requestFromPeer(peer)
	if err != nil {
		return resolution{}, err
	}
	r.Header = parsePastedHeader(headerText, resolver.HeaderName())

	explained := explainClientIP(resolver, r)
	explained.Pasted = true
	return explained, nil
}

// requestFromPeer returns a request that seems to come from peer, which is an address or "unix".
func requestFromPeer(peer string) (*http.Request, error) {
	r := &http.Request{RemoteAddr: peer}
	if strings.EqualFold(peer, "unix") {
		// This is how net/http marks a request that arrived on a unix socket.
		ctx := context.WithValue(context.Background(), http.LocalAddrContextKey, new(net.UnixAddr))
		return r.WithContext(ctx), nil
	}
	if addr, _ := clientip.Parse(peer); !addr.IsValid() {
		return nil, fmt.Errorf(`the peer %.64q is not an IP address or "unix"`, peer)
	}
	return r, nil
}

// namedLine matches "Name: value". The name must have a letter that is not a hex
// digit, or the start of an IPv6 address such as "fd12::7" would pass for one.
var namedLine = regexp.MustCompile(`^([\w-]*[g-zG-Z][\w-]*)\s*:(.*)`)

// parsePastedHeader reads each line of text as "Name: value", or else as a value of
// the header called defaultName.
func parsePastedHeader(text, defaultName string) http.Header {
	header := http.Header{}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		if match := namedLine.FindStringSubmatch(line); match != nil {
			name, value := match[1], match[2]
			header.Add(name, value)
		} else {
			header.Add(defaultName, line)
		}
	}
	return header
}

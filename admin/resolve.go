package admin

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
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
	// IgnoredLines are some of the pasted lines that aren't the header.
	IgnoredLines []string `json:"ignored_lines,omitempty"`
	MoreIgnored  int      `json:"more_ignored_lines,omitempty"`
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
func explainClientIP(resolver *clientip.Resolver, r *http.Request) *resolution {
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

	return &resolution{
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
func explainPasted(resolver *clientip.Resolver, peer, headerText string) (*resolution, error) {
	r, err := requestFromPeer(peer)
	if err != nil {
		return nil, err
	}
	values, ignored := splitPaste(headerText, resolver.HeaderName())
	r.Header = http.Header{resolver.HeaderName(): values}

	explained := explainClientIP(resolver, r)
	explained.Pasted = true
	for _, line := range ignored[:min(len(ignored), shownIgnored)] {
		// Another header, such as Authorization, may hold a secret.
		name, _, _ := strings.Cut(line, ":")
		explained.IgnoredLines = append(explained.IgnoredLines, printable(name))
	}
	explained.MoreIgnored = len(ignored) - len(explained.IgnoredLines)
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

// shownIgnored is how many ignored lines of a paste are quoted.
const shownIgnored = 10

// splitPaste returns the values of one header in pasted text, and the lines that are none.
//
// If any line starts with the header's name, or with that of one which holds secrets, the text is
// a request's headers. Otherwise each line is a value,
// whatever it looks like: a client can send "unknown:80, 198.51.100.77".
func splitPaste(text, name string) (values, ignored []string) {
	var others []string
	isHeaders := false
	for line := range strings.Lines(text) {
		line = strings.Trim(line, " \t\r\n") // This is all that net/http trims.
		before, value, hasColon := strings.Cut(line, ":")
		// curl -v puts "> " before each header that it sends.
		lineName := http.CanonicalHeaderKey(strings.Trim(before, "> \t"))
		if hasColon && lineName == name {
			values = append(values, strings.Trim(value, " \t"))
		} else if line != "" {
			others = append(others, line)
		}
		isHeaders = isHeaders || hasColon && (lineName == name || lineName == "Authorization" || lineName == "Cookie")
	}
	if !isHeaders {
		return others, nil
	}
	return values, others
}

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

const maxShownHops = 50

type resolution struct {
	Pasted     bool   `json:"pasted"`
	Configured bool   `json:"has_trust_options"`
	Header     string `json:"header"`
	Hops       []hop  `json:"hops"` // the peer, then the header's entries from the right
	Omitted    int    `json:"omitted_hops,omitempty"`
	Client     string `json:"client"`
	Key        string `json:"key"`
	Why        string `json:"why"`
	FellBack   bool   `json:"fell_back"`
	Ignored    bool   `json:"forwarding_headers_ignored"`
}

type hop struct {
	Text    string `json:"text"`
	Verdict string `json:"verdict"`
}

func newHop(text string, isAddress, trusted bool) hop {
	switch {
	case trusted:
		return hop{printable(text), "trusted proxy"}
	case isAddress:
		return hop{printable(text), "client"}
	}
	return hop{printable(text), "not an IP address"}
}

func resolverOf(viewer *http.Request) *clientip.Resolver {
	return clientip.Of(viewer, new(clientip.Client)).Resolver
}

// addressKey returns the key of a client with this address, or else the text as it is.
func addressKey(viewer *http.Request, text string) string {
	client := clientip.Client{Resolver: resolverOf(viewer)}
	if client.Addr, _ = clientip.Parse(text); !client.Addr.IsValid() {
		return text
	}
	return client.Key()
}

// explain runs the resolver that stands above the page on a request.
func explain(viewer, r *http.Request) resolution {
	resolver := resolverOf(viewer)
	res := resolution{Pasted: r != viewer, Configured: resolver.Trusts(), Header: resolver.HeaderName(), Hops: make([]hop, 1)}
	var client clientip.Client
	resolver.ResolveRequest(&client, r, func(entry string, addr netip.Addr, trusted bool) {
		if len(res.Hops) < maxShownHops || !trusted {
			res.Hops = append(res.Hops, newHop(entry, addr.IsValid(), trusted))
		} else {
			res.Omitted++
		}
	})
	peer, trusted := r.RemoteAddr, client.Stop != clientip.UntrustedPeer
	if client.UnixPeer {
		peer = "a unix socket"
	}
	res.Hops[0] = newHop(peer, client.Addr.IsValid(), trusted)
	res.Client, res.Key, res.Why, res.FellBack = client.String(), client.Key(), client.Stop.String(), client.Stop.FellBack()
	res.Ignored = !trusted && resolver.IsForwarded(r.Header)
	return res
}

// A name is told from the start of an IPv6 address by a letter that is no hex digit.
var namedLine = regexp.MustCompile(`^([\w-]*[g-zG-Z][\w-]*)\s*:(.*)`)

// pastedRequest reads each line of text as "Name: value", or else as a value of the
// header that the resolver reads.
func pastedRequest(viewer *http.Request, peer, text string) (*http.Request, error) {
	r := &http.Request{RemoteAddr: peer, Header: http.Header{}}
	if strings.EqualFold(peer, "unix") {
		r = r.WithContext(context.WithValue(context.Background(), http.LocalAddrContextKey, new(net.UnixAddr)))
	} else if addr, _ := clientip.Parse(peer); !addr.IsValid() {
		return nil, fmt.Errorf(`the peer %.64q is not an IP address or "unix"`, peer)
	}
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		if named := namedLine.FindStringSubmatch(line); named != nil {
			r.Header.Add(named[1], named[2])
		} else {
			r.Header.Add(resolverOf(viewer).HeaderName(), line)
		}
	}
	return r, nil
}

package clientip

import (
	"net"
	"net/http"
	"net/netip"
)

// A Client is a request's peer or, after [Resolver.ResolveRequest], whoever is behind
// that peer. It is filled in place, because copying it would cost as much as parsing it.
type Client struct {
	Addr     netip.Addr // the zero Addr if there is none
	text     string     // Addr's canonical form if the request held it, or else ""
	Resolver *Resolver  // the options under which Addr was found
	Stop     Stop       // why the search for the client ended at Addr
	UnixPeer bool       // whether the request came over a unix socket
}

// String returns the exact address, or "" if there is none.
func (c *Client) String() string {
	if c.text != "" || !c.Addr.IsValid() {
		return c.text
	}
	return c.Addr.String()
}

// setPeer fills in the zero Client c with whoever opened the connection.
func (c *Client) setPeer(r *http.Request) {
	localAddr := r.Context().Value(http.LocalAddrContextKey)
	_, c.UnixPeer = localAddr.(*net.UnixAddr)
	if c.UnixPeer {
		// A peer on a unix socket chooses its own name, and could pose as a trusted
		// proxy by choosing "10.0.0.1:80". So it gets no address.
		return
	}
	c.Addr, c.text = Parse(r.RemoteAddr)
}

package grpclimit

import (
	"cmp"
	"net"
	"net/http"
	"net/netip"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
)

// asRequest returns the call as net/http would present it.
func (c *call) asRequest(method string) *http.Request {
	c.url.Path = method
	c.requestCtx = requestContext{Context: c.ctx, call: c}
	r := http.Request{
		Method:     http.MethodPost,
		URL:        &c.url,
		RequestURI: method,
		Proto:      "HTTP/2.0",
		ProtoMajor: 2,
		Body:       http.NoBody,
	}
	r.Header, r.Host = headerOf(c.catcher.incoming(c.ctx))

	if p, ok := peer.FromContext(c.ctx); ok {
		c.requestCtx.localAddr = localAddrOf(p)
		r.RemoteAddr = formatAddr(p.Addr)
		if info, isTLS := p.AuthInfo.(credentials.TLSInfo); isTLS {
			r.TLS = new(info.State)
		}
	}
	c.request = *r.WithContext(&c.requestCtx)
	return &c.request
}

// localAddrOf returns the address by which the middleware knows a unix socket. It must
// know, since a peer there chooses its own name, and could choose "10.0.0.1:80".
func localAddrOf(p *peer.Peer) net.Addr {
	if _, isUnix := p.Addr.(*net.UnixAddr); isUnix {
		return cmp.Or(p.LocalAddr, p.Addr)
	}
	return p.LocalAddr
}

// formatAddr is addr.String, with one allocation for a TCP address in place of three.
func formatAddr(addr net.Addr) string {
	switch addr := addr.(type) {
	case nil:
		return ""
	case *net.TCPAddr:
		tcp := addr.AddrPort()
		return netip.AddrPortFrom(tcp.Addr().Unmap(), tcp.Port()).String()
	default:
		return addr.String()
	}
}

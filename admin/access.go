package admin

import (
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"strings"

	"github.com/ratelimit/ratelimit/internal/clientip"
)

// admit reports whether a request may use the page, and answers it if not.
func (h *handler) admit(w http.ResponseWriter, r *http.Request) bool {
	refusal := "The function given to admin.WithAuth refused this request."
	allow := h.allow
	if allow == nil {
		refusal = "This page serves only a loopback or private peer that sent no forwarding header. " +
			"A browser must reach it by an IP address, a local name or HTTPS, and HTTP/1.0 is taken for a proxy. " +
			"To let others in, such as those behind your proxy, give admin.New the option admin.WithAuth."
		allow = isDirectAndNearby
	}
	if allow(r) {
		return true
	}
	w.Header().Set("Cache-Control", "no-store")
	http.Error(w, refusal, http.StatusForbidden)
	return false
}

// isDirectAndNearby is the default. A proxy is nearby too, and would let everyone in.
func isDirectAndNearby(r *http.Request) bool {
	// nginx with a bare proxy_pass adds no header. Before 1.29.7 it speaks HTTP/1.0, as no browser does.
	if resolverOf(r).IsForwarded(r.Header) || !r.ProtoAtLeast(1, 1) || mayBeAnotherSite(r) {
		return false
	}
	for name := range r.Header {
		if isAddedByProxies(name) {
			return false
		}
	}

	peer := clientip.PeerOf(r)
	return peer.UnixPeer || peer.Addr.IsLoopback() || peer.Addr.IsPrivate()
}

// isAddedByProxies goes by the shape of a name, since each platform has its own, such as
// X-Azure-ClientIP, X-Original-For and X-Envoy-External-Address.
func isAddedByProxies(header string) bool {
	name := strings.ToLower(header)
	for _, ending := range []string{"-ip", "clientip", "-for", "-address"} {
		if strings.HasSuffix(name, ending) {
			return true
		}
	}
	return name == "via" || strings.Contains(name, "forwarded")
}

// mayBeAnotherSite reports whether a browser has come by a name that a stranger could own. Their
// site can point its name at a private address, and its scripts then count as this page's own.
// Over HTTPS, they would lack the certificate.
func mayBeAnotherSite(r *http.Request) bool {
	// No script can keep its browser from sending these.
	isBrowser := r.Header["Accept-Language"] != nil || r.Header["Origin"] != nil
	if !isBrowser || r.TLS != nil {
		return false
	}

	host := (&url.URL{Host: r.Host}).Hostname()
	if _, err := netip.ParseAddr(host); err == nil {
		return false
	}
	name := strings.ToLower(strings.TrimSuffix(host, "."))
	switch path.Ext(name) {
	case "", ".localhost", ".local", ".internal":
		return false
	default:
		return true
	}
}

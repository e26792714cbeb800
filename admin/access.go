package admin

import (
	"net/http"
	"strings"

	"github.com/ratelimit/ratelimit/internal/clientip"
)

// admit reports whether a request may use the page, and answers it if not.
func (h *handler) admit(w http.ResponseWriter, r *http.Request) bool {
	refusal := "The function given to admin.WithAuth refused this request."
	allow := h.allow
	if allow == nil {
		refusal = "This page serves only a loopback or private peer that sent no forwarding header. " +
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
	if resolverOf(r).IsForwarded(r.Header) {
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

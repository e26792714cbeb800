package main

import (
	"log/slog"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/ratelimit/ratelimit"
)

// forwardTo tells the upstream who the client is, and keeps the limiter's headers
// whole: ReverseProxy would append the upstream's values to them, and clears them
// when it relays a 1xx. So they are taken aside, and put on the final response.
func forwardTo(target *url.URL) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ours := w.Header().Clone()
		clear(w.Header())
		proxy := httputil.ReverseProxy{
			Rewrite: func(p *httputil.ProxyRequest) {
				p.SetURL(target)
				p.SetXForwarded()
				p.Out.Header.Set("X-Forwarded-For", ratelimit.GetClientIP(r))
				p.Out.Header.Set("X-Real-IP", ratelimit.GetClientIP(r))
			},
			ModifyResponse: func(response *http.Response) error {
				record(r, response.StatusCode)
				// The upstream's own refusal must not promise our spare tokens.
				if response.StatusCode != http.StatusTooManyRequests {
					maps.Copy(response.Header, ours)
				}
				return nil
			},
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
				slog.Error("forwarding", "error", err)
				record(r, http.StatusBadGateway)
				maps.Copy(w.Header(), ours)
				w.WriteHeader(http.StatusBadGateway)
			},
		}
		proxy.ServeHTTP(w, r)
	})
}

//go:build unix

package testserver

import (
	"fmt"
	"net/http"
	"strings"
	"time"
)

// Nginx starts nginx with these directives in its http block. They must listen on addr.
func Nginx(t T, addr, directives string) *Process {
	t.Helper()
	dir := Dir(t)
	config := WriteFile(t, dir, "nginx.conf", fmt.Sprintf(`
		daemon off; master_process off; pid nginx.pid; error_log stderr;
		events {}
		http {
			access_log off;
			client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
			%s
		}`, directives))
	return Start(t, dir, addr, "nginx", "-e", "stderr", "-p", dir, "-c", config)
}

// caddyOptions keep Caddy on loopback, with no admin endpoint and no certificates to fetch.
const caddyOptions = `{
	admin off
	auto_https off
	default_bind 127.0.0.1
}
`

// Caddy starts Caddy with the site blocks of a Caddyfile. They must name the port of addr.
func Caddy(t T, addr, sites string) *Process {
	t.Helper()
	dir := Dir(t)
	config := WriteFile(t, dir, "Caddyfile", caddyOptions+sites)

	// Without these variables, Caddy would overwrite the state that it keeps in the user's home.
	return Start(t, dir, addr, "env", "XDG_CONFIG_HOME="+dir, "XDG_DATA_HOME="+dir,
		Find(t, "caddy"), "run", "--config", config)
}

// traefikOptions keep Traefik from contacting anything. Its API is off unless it is named.
const traefikOptions = `
global: {checkNewVersion: false, sendAnonymousUsage: false}
log: {level: WARN}
entryPoints:
  web:
    address: %q
    forwardedHeaders: {trustedIPs: [%s]}
ping: {manualRouting: true}
providers:
  file: {directory: %q}
`

// traefikPingRoute is loaded together with a test's routes, so it tells when they are ready.
const traefikPingRoute = `
http:
  routers:
    ping: {rule: 'Path("/traefik-is-ready")', service: ping@internal}
`

// Traefik starts Traefik on addr with a dynamic configuration in YAML. It believes the
// forwarding headers of the trusted peers.
func Traefik(t T, addr, routes string, trusted ...string) *Process {
	t.Helper()
	routesDir := Dir(t)
	WriteFile(t, routesDir, "routes.yml", routes)
	WriteFile(t, routesDir, "ping.yml", traefikPingRoute)
	dir := Dir(t)
	config := WriteFile(t, dir, "traefik.yml", fmt.Sprintf(traefikOptions, addr, strings.Join(trusted, ", "), routesDir))

	// Traefik listens before it has read its routes, and answers 404 until then.
	p := newProcess(t, dir, addr, []string{"traefik", "--configFile", config})
	p.ready = func() bool { return answersOK("http://" + addr + "/traefik-is-ready") }
	p.Start()
	return p
}

func answersOK(url string) bool {
	client := http.Client{Timeout: time.Second}
	response, err := client.Get(url)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode == http.StatusOK
}

//go:build unix

// Package testserver runs real servers on loopback for this repository's tests and
// benchmarks. A missing server fails the test: "make test" installs them.
package testserver

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"
)

// A T is the part of testing.TB that a server needs.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// Dir returns a temporary folder with a path short enough for a unix socket.
func Dir(t T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "ratelimit-")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// WriteFile writes a file in dir, and returns its path.
func WriteFile(t T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// usedAddrs is the set of addresses that FreeAddr has returned.
var usedAddrs sync.Map

// FreeAddr returns a loopback address that nothing listens on, and that it has not
// returned before.
func FreeAddr(t T) string {
	t.Helper()
	for {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		addr := listener.Addr().String()
		must(t, listener.Close())

		_, used := usedAddrs.LoadOrStore(addr, true)
		if !used {
			return addr
		}
	}
}

// Port returns the port of an address.
func Port(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

// Find returns the path of a program. Debian keeps some outside a user's PATH, and so does
// .ci/install-servers with the one that it takes from conda-forge.
func Find(t T, name string) string {
	t.Helper()
	inPostgres, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name)
	fromConda := filepath.Join(os.Getenv("HOME"), ".cache/ratelimit-servers/bin", name)
	candidates := append([]string{name, "/usr/sbin/" + name, fromConda}, inPostgres...)
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	t.Fatalf(`%q is not installed; run "make servers"`, name)
	return ""
}

// Eventually polls a server's state, and fails unless done is true within limit.
func Eventually(t T, limit time.Duration, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for !done() {
		if time.Now().After(deadline) {
			t.Fatalf("not within %v: %s", limit, what)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

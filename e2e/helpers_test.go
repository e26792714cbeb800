package e2e

import (
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit/internal/testserver"
)

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func mentions(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("no %q in:\n%s", want, text)
	}
}

// A client sends requests to one server from one loopback address.
type client struct {
	t    *testing.T
	http *http.Client
	base string
}

func newClient(t *testing.T, from, serverAddr string) client {
	transport := &http.Transport{DialContext: (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}).DialContext}
	t.Cleanup(transport.CloseIdleConnections)
	return client{t, &http.Client{Transport: transport}, "http://" + serverAddr}
}

type response struct {
	status int
	header http.Header
	body   string
}

// do sends a request such as "POST /login user=ada", with headers as pairs of name
// and value.
func (c client) do(line string, headers ...string) response {
	c.t.Helper()
	parts := append(strings.SplitN(line, " ", 3), "")
	r, err := http.NewRequest(parts[0], c.base+parts[1], strings.NewReader(parts[2]))
	noError(c.t, err)
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	resp, err := c.http.Do(r)
	noError(c.t, err)
	body, err := io.ReadAll(resp.Body)
	noError(c.t, err)
	noError(c.t, resp.Body.Close())
	return response{resp.StatusCode, resp.Header, strings.TrimSpace(string(body))}
}

// tally sends a request n times, and sums up the runs of statuses, as "3x200 1x429".
func (c client) tally(n int, line string, headers ...string) string {
	c.t.Helper()
	var runs []string
	for count, last := 0, 0; n > 0; n-- {
		if status := c.do(line, headers...).status; status != last {
			runs, count, last = append(runs, ""), 0, status
		}
		count++
		runs[len(runs)-1] = strconv.Itoa(count) + "x" + strconv.Itoa(last)
	}
	return strings.Join(runs, " ")
}

func build(t *testing.T, dir string) (program string) {
	t.Helper()
	program = filepath.Join(t.TempDir(), "program")
	cmd := exec.Command("go", "build", "-race", "-o", program, ".")
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return program
}

// runExample starts a program of ../examples on a free port.
func runExample(t *testing.T, name string, args ...string) (client, *testserver.Process) {
	t.Helper()
	addr := testserver.FreeAddr(t)
	command := append([]string{build(t, "../examples/"+name), "-addr", addr}, args...)
	process := testserver.Start(t, testserver.Dir(t), addr, command...)
	t.Cleanup(func() {
		if output := process.Output(); strings.Contains(output, "DATA RACE") {
			t.Error(output)
		}
	})
	return newClient(t, "127.0.0.1", addr), process
}

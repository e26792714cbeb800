package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
)

const xff = "X-Forwarded-For"

// A client sends requests to one server from one loopback address.
type client struct {
	t    *testing.T
	http *http.Client
	base string
}

func newClient(t *testing.T, from, serverAddr string) client {
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
	transport := &http.Transport{DialContext: dialer.DialContext}
	t.Cleanup(transport.CloseIdleConnections)
	return client{t: t, http: &http.Client{Transport: transport}, base: "http://" + serverAddr}
}

type response struct {
	status int
	header http.Header
	body   string
}

// do sends a request such as "POST /login user=ada", with headers as pairs of name
// and value.
func (c client) do(request string, headers ...string) response {
	c.t.Helper()
	method, rest, _ := strings.Cut(request, " ")
	path, form, _ := strings.Cut(rest, " ")
	r, err := http.NewRequest(method, c.base+path, strings.NewReader(form))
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
	return response{status: resp.StatusCode, header: resp.Header, body: strings.TrimSpace(string(body))}
}

// tally sends a request n times, and sums up the runs of statuses, as "3x200 1x429".
func (c client) tally(n int, request string, headers ...string) string {
	c.t.Helper()
	type run struct{ status, count int }
	var runs []run
	for range n {
		status := c.do(request, headers...).status
		if len(runs) == 0 || runs[len(runs)-1].status != status {
			runs = append(runs, run{status: status})
		}
		runs[len(runs)-1].count++
	}

	var words []string
	for _, r := range runs {
		words = append(words, fmt.Sprintf("%dx%d", r.count, r.status))
	}
	return strings.Join(words, " ")
}

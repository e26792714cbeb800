package ratelimit

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
)

const (
	problemJSON  = "application/problem+json"
	cacheControl = "Cache-Control"
	noStore      = "no-store"

	// A refusal's body is these two, with the policy's name between them.
	refusalStart = `{"type":"https://iana.org/assignments/http-problem-types#quota-exceeded",` +
		`"title":"Too Many Requests","status":429,"violated-policies":[`
	refusalEnd = "]}\n"
)

// Refuse writes the default refusal: a 429 with Retry-After and a problem+json
// body that names the policy, which no cache may store. It is for handlers that call
// Allow themselves. If a middleware has set limit headers, they are changed to describe d.
func Refuse(w http.ResponseWriter, _ *http.Request, d Decision) {
	d.Allowed = false
	var h limitHeaders
	h.describeRefusal(w.Header(), familiesIn(w.Header()), &d, 0)
	writeRefusal(w, &h, &d)
}

// refuse answers a request that d, which was decided at the given time or 0, refuses.
func (c *config) refuse(w http.ResponseWriter, r *http.Request, d *Decision, decidedAt int64) {
	responseHeader := w.Header()
	families := c.headers
	if families != HeadersNone {
		// An outer layer's headers must not go on promising spare tokens.
		families |= familiesIn(responseHeader)
	}
	var h limitHeaders
	h.describeRefusal(responseHeader, families, d, decidedAt)
	if c.headerFunc != nil {
		c.headerFunc(responseHeader, *d)
	}

	if c.onRefusal != nil {
		c.onRefusal(w, r, *d)
		return
	}
	writeRefusal(w, &h, d)
}

// A refusalBuffer has room for the body of a refusal. Writing one to an interface
// would allocate it, so they are pooled.
type refusalBuffer [320]byte

var refusalBuffers = sync.Pool{New: func() any { return new(refusalBuffer) }}

// writeRefusal completes a response whose limit headers h has set.
func writeRefusal(w http.ResponseWriter, h *limitHeaders, d *Decision) {
	h.Set("Content-Type", problemJSON)
	w.WriteHeader(http.StatusTooManyRequests)

	buffer := refusalBuffers.Get().(*refusalBuffer)
	body := append(buffer[:0], refusalStart...)
	body = appendQuotedName(body, d.Policy)
	body = append(body, refusalEnd...)
	_, _ = w.Write(body) // This fails only if the client has gone.
	refusalBuffers.Put(buffer)
}

// writeProblem answers with a status, and says nothing about its cause.
func writeProblem(w http.ResponseWriter, status int) {
	forbidCaching(w.Header())
	w.Header().Set("Content-Type", problemJSON)
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, "{\"title\":%q,\"status\":%d}\n", http.StatusText(status), status)
}

// forbidCaching prepares the headers of an answer that is the limiter's, not the handler's.
func forbidCaching(responseHeader http.Header) {
	dropHeadersOfOtherResponse(responseHeader)
	responseHeader.Set(cacheControl, noStore)
}

// dropHeadersOfOtherResponse removes what an outer layer set for the response that it
// expected. Content-Encoding stays, since the layer that sets it also compresses.
func dropHeadersOfOtherResponse(responseHeader http.Header) {
	if len(responseHeader) == 0 {
		return
	}
	for name := range responseHeader {
		if describesBody(name) || allowsCaching(name) {
			delete(responseHeader, name)
		}
	}
}

func describesBody(name string) bool {
	switch name {
	case "Content-Length", "Content-Range", "Content-Disposition", "Etag", "Last-Modified":
		return true
	}
	return false
}

// allowsCaching reports whether some cache obeys a header in place of Cache-Control. It
// would serve one client's refusal to others.
func allowsCaching(name string) bool {
	switch name {
	case "Expires", "X-Accel-Expires", "Surrogate-Control", "Edge-Control":
		return true
	}
	return strings.HasSuffix(name, "-Cache-Control") // as in CDN-Cache-Control
}

package ratelimit

import (
	"fmt"
	"net/http"
	"sync"
)

const (
	problemJSON = "application/problem+json"

	// A refusal's body is these two, with the policy's name between them.
	refusalStart = `{"type":"https://iana.org/assignments/http-problem-types#quota-exceeded",` +
		`"title":"Too Many Requests","status":429,"violated-policies":[`
	refusalEnd = "]}\n"
)

// Refuse writes the default refusal: a 429 with Retry-After and a problem+json
// body that names the policy. It is for handlers that call Allow themselves. If a
// middleware has set limit headers, they are changed to describe d.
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
	w.Header().Set("Content-Type", problemJSON)
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, "{\"title\":%q,\"status\":%d}\n", http.StatusText(status), status)
}

package ratelimit

import (
	"cmp"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unsafe"
)

// Headers is a set of header families that describe a limit; combine them with |.
// Of stacked middlewares, the one that refused, or else has the least remaining,
// is shown. A refusal has Retry-After whatever the families.
type Headers uint8

const (
	// HeadersX is X-RateLimit-Limit, -Remaining and -Reset, in Unix seconds.
	HeadersX Headers = 1 << iota
	// HeadersSplit is RateLimit-Limit, -Remaining and -Reset, in seconds from now.
	HeadersSplit
	// HeadersIETF is RateLimit and RateLimit-Policy, as in
	// draft-ietf-httpapi-ratelimit-headers.
	HeadersIETF
	// HeadersNone sends no family.
	HeadersNone Headers = 0

	allHeaders = HeadersX | HeadersSplit | HeadersIETF
)

// The names are canonical, so they index an http.Header as they are.
const (
	xLimit, xRemaining, xReset             = "X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset"
	splitLimit, splitRemaining, splitReset = "Ratelimit-Limit", "Ratelimit-Remaining", "Ratelimit-Reset"
	ietfLimit, ietfPolicy                  = "Ratelimit", "Ratelimit-Policy"
)

// maxFieldInteger is the largest integer of a structured field.
const maxFieldInteger = 999_999_999_999_999

// A headerSpace backs the values of one response's headers. Headers cost more than
// the decision does, and most of that is allocation, so there are three sizes.
type (
	headerSpace struct {
		values [3]string
		text   [32]byte
	}
	refusalSpace struct {
		values [5]string
		text   [32]byte
	}
	largeSpace struct {
		values [10]string
		text   [160]byte
	}
)

// A headerWriter sets headers from a space, and grows past it if it must.
type headerWriter struct {
	header http.Header
	values []string
	text   []byte // of the value being built
}

// open prepares to describe d, in spare if that isn't nil and is large enough.
func (h *headerWriter) open(header http.Header, families Headers, d *Decision, spare *headerSpace) {
	switch h.header = header; {
	case families > HeadersSplit:
		space := new(largeSpace)
		h.values, h.text = space.values[:0], space.text[:0]
	case !d.Allowed:
		space := new(refusalSpace)
		h.values, h.text = space.values[:0], space.text[:0]
	default:
		if spare == nil {
			spare = new(headerSpace)
		}
		h.values, h.text = spare.values[:0], spare.text[:0]
	}
}

func (h *headerWriter) set(name, value string) {
	values := append(h.values, value)
	// The capacity is cut so that a later Header.Add can't overwrite a neighbour.
	h.header[name], h.values = values[:1:1], values[1:]
}

// setText sets a header to the text built so far.
func (h *headerWriter) setText(name string) {
	// The one use of unsafe. It is sound because text moves past these bytes, so
	// nothing can write to them again, and a space is never reused.
	value := unsafe.String(unsafe.SliceData(h.text), len(h.text))
	h.text = h.text[len(h.text):]
	h.set(name, value)
}

// smallNumbers is "   0   1" and so on to "9999". Most limits need no formatting.
var smallNumbers = func() string {
	text := make([]byte, 0, 4*10_000)
	for n := range int64(10_000) {
		text = strconv.AppendInt(append(text, "   "[:4-countDigits(n)]...), n, 10)
	}
	return string(text)
}()

// countDigits takes a small number.
func countDigits(n int64) int64 { return 1 + min(n/10, 1) + min(n/100, 1) + min(n/1000, 1) }

func (h *headerWriter) setInt(name string, n int64) {
	if 0 <= n && n < 10_000 {
		h.set(name, smallNumbers[4*n+4-countDigits(n):4*n+4])
		return
	}
	h.text = strconv.AppendInt(h.text, n, 10)
	h.setText(name)
}

// describe sets the families for d, which was made at Unix nanosecond now, or just
// now if that is 0.
func (h *headerWriter) describe(families Headers, d *Decision, now int64) {
	if d.Limit <= 0 || d.Oversized {
		return
	}
	remaining := int64(max(0, d.Remaining))
	replaces := len(h.header) == 0 || !d.Allowed
	if families&HeadersX != 0 && (replaces || remaining < h.shown(xRemaining)) {
		if now == 0 {
			now = time.Now().UnixNano()
		}
		h.setInt(xLimit, int64(d.Limit))
		h.setInt(xRemaining, remaining)
		h.setInt(xReset, now/1e9+seconds(time.Duration(now%1e9)+min(d.ResetAfter, math.MaxInt64-time.Second)))
	}
	if families&HeadersSplit != 0 && (replaces || remaining < h.shown(splitRemaining)) {
		h.setInt(splitLimit, int64(d.Limit))
		h.setInt(splitRemaining, remaining)
		h.setInt(splitReset, seconds(d.ResetAfter))
	}
	if families&HeadersIETF != 0 && (replaces || remaining < h.shown(ietfLimit)) {
		h.describeIETF(d, remaining)
	}
}

func familiesIn(header http.Header) (families Headers) {
	if len(header) == 0 {
		return HeadersNone
	}
	for i, name := range [...]string{xLimit, splitLimit, ietfLimit} {
		if header[name] != nil {
			families |= HeadersX << i
		}
	}
	return families
}

// shown returns the remaining tokens that an outer middleware put in a header.
func (h *headerWriter) shown(name string) int64 {
	values := h.header[name]
	if len(values) == 0 {
		return math.MaxInt64
	}
	number := values[0]
	if i := strings.LastIndex(number, ";r="); i >= 0 {
		number, _, _ = strings.Cut(number[i+len(";r="):], ";")
	}
	n, err := strconv.ParseInt(number, 10, 64)
	if err != nil {
		return math.MaxInt64
	}
	return n
}

func (h *headerWriter) describeIETF(d *Decision, remaining int64) {
	quota, window := int64(d.Limit), seconds(d.Window)
	if d.Window > 0 && d.Window%time.Second != 0 { // w is whole seconds, so scale q to match
		quota = int64(min(maxFieldInteger, float64(quota)*float64(window)*1e9/float64(d.Window)))
	}
	h.text = appendQuotedName(h.text, d.Policy)
	h.appendParameter(";q=", quota)
	if window > 0 {
		h.appendParameter(";w=", window)
	}
	h.setText(ietfPolicy)

	// Draft 12 renamed r and t to a and w. Clients ignore the pair they don't know.
	pace := max(1, seconds(cmp.Or(d.RetryAfter, d.Pace, d.ResetAfter)))
	h.text = appendQuotedName(h.text, d.Policy)
	h.appendParameter(";a=", remaining)
	h.appendParameter(";w=", pace)
	h.appendParameter(";r=", remaining)
	h.appendParameter(";t=", pace)
	h.setText(ietfLimit)
}

func (h *headerWriter) appendParameter(name string, n int64) {
	h.text = strconv.AppendInt(append(h.text, name...), min(n, maxFieldInteger), 10)
}

// appendQuotedName writes a policy's name as a string that is valid both in JSON
// and in a structured field, whatever a Limiter put in it.
func appendQuotedName(b []byte, name string) []byte {
	if name == "" {
		name = defaultPolicy
	}
	b = append(b, '"')
	for _, c := range []byte(name) {
		if c == '"' || c == '\\' {
			b = append(b, '\\')
		} else if isUnprintable(rune(c)) {
			c = '?'
		}
		b = append(b, c)
	}
	return append(b, '"')
}

// seconds rounds up, so that a client who waits as told is not early.
func seconds(d time.Duration) int64 {
	if d <= 0 {
		return 0
	}
	return int64((d-1)/time.Second) + 1
}

package ratelimit

import (
	"cmp"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/internal/header"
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

// The names are in canonical form, so they index an http.Header as they are.
const (
	xLimit     = "X-Ratelimit-Limit"
	xRemaining = "X-Ratelimit-Remaining"
	xReset     = "X-Ratelimit-Reset"

	splitLimit     = "Ratelimit-Limit"
	splitRemaining = "Ratelimit-Remaining"
	splitReset     = "Ratelimit-Reset"

	ietfLimit  = "Ratelimit"
	ietfPolicy = "Ratelimit-Policy"
)

var headerFamilies = [...]struct {
	family  Headers
	name    string
	headers []string
}{
	{family: HeadersX, name: "HeadersX", headers: []string{xLimit, xRemaining, xReset}},
	{family: HeadersSplit, name: "HeadersSplit", headers: []string{splitLimit, splitRemaining, splitReset}},
	{family: HeadersIETF, name: "HeadersIETF", headers: []string{ietfLimit, ietfPolicy}},
}

// String returns the names of the families, such as "HeadersX|HeadersIETF".
func (families Headers) String() string {
	if families == HeadersNone {
		return "HeadersNone"
	}
	if families&^allHeaders != 0 {
		return "Headers(" + strconv.Itoa(int(families)) + ")"
	}
	var names []string
	for _, f := range headerFamilies {
		if families.has(f.family) {
			names = append(names, f.name)
		}
	}
	return strings.Join(names, "|")
}

// Write sets the headers that the middleware would for d, and Retry-After if d is a refusal.
// It is for a handler that calls Allow itself; see also [Refuse].
func (families Headers) Write(h http.Header, d Decision) {
	var writer limitHeaders
	writer.Header = h
	writer.OpenLarge()
	cameWithError := d == Decision{}
	if d.Allowed && d.Limit > 0 {
		writer.setFamilies(families, &d, 0)
	} else if !d.Allowed && !cameWithError {
		writer.setRefusal(families, &d, 0)
	}
}

func (families Headers) has(family Headers) bool { return families&family != 0 }

// areSmall reports whether the families come to at most three numbers.
func (families Headers) areSmall() bool {
	return families == HeadersNone || families == HeadersX || families == HeadersSplit
}

// familiesIn returns the families that a response already has.
func familiesIn(responseHeader http.Header) (families Headers) {
	if len(responseHeader) == 0 {
		return HeadersNone
	}
	for _, f := range headerFamilies {
		if responseHeader[f.headers[0]] != nil {
			families |= f.family
		}
	}
	return families
}

// describe sets the headers of an allowed request, in space if that isn't nil. The
// decision was made at the given Unix nanosecond, or just now if that is 0.
func (c *config) describe(w http.ResponseWriter, d *Decision, decidedAt int64, space *header.Space) {
	if c.headers == HeadersNone || d.Limit <= 0 {
		return
	}
	var h limitHeaders
	h.Header = w.Header()
	if c.headers.areSmall() {
		h.OpenSmall(space)
	} else {
		h.OpenLarge()
	}
	h.setFamilies(c.headers, d, decidedAt)
}

// limitHeaders writes the headers that describe one decision.
type limitHeaders struct{ header.Writer }

// describeRefusal sets the headers that any refusal has, and leaves room for more.
func (h *limitHeaders) describeRefusal(responseHeader http.Header, families Headers, d *Decision, decidedAt int64) {
	h.Header = responseHeader
	if families.areSmall() {
		h.OpenMedium()
	} else {
		h.OpenLarge()
	}
	dropHeadersOfOtherResponse(responseHeader)
	h.Set(cacheControl, noStore)
	h.setRefusal(families, d, decidedAt)
}

func (h *limitHeaders) setRefusal(families Headers, d *Decision, decidedAt int64) {
	if d.Limit > 0 {
		h.setFamilies(families, d, decidedAt)
	} else {
		h.deleteFamilies(families) // An outer layer's would promise spare tokens.
	}
	if d.Oversized {
		return // No wait would help.
	}
	// Some clients retry at once on 0.
	h.SetInt("Retry-After", max(1, seconds(d.RetryAfter)))
}

func (h *limitHeaders) deleteFamilies(families Headers) {
	for _, f := range headerFamilies {
		if families.has(f.family) {
			for _, name := range f.headers {
				delete(h.Header, name)
			}
		}
	}
}

// setFamilies sets each family, unless an outer layer shows less remaining in it.
func (h *limitHeaders) setFamilies(families Headers, d *Decision, decidedAt int64) {
	remaining := int64(max(0, d.Remaining))
	always := !d.Allowed || len(h.Header) == 0

	if families.has(HeadersX) && (always || remaining < h.remainingIn(xRemaining)) {
		h.SetInt(xLimit, int64(d.Limit))
		h.SetInt(xRemaining, remaining)
		h.SetInt(xReset, unixSecondsAfter(decidedAt, d.ResetAfter))
	}
	if families.has(HeadersSplit) && (always || remaining < h.remainingIn(splitRemaining)) {
		h.SetInt(splitLimit, int64(d.Limit))
		h.SetInt(splitRemaining, remaining)
		h.SetInt(splitReset, seconds(d.ResetAfter))
	}
	if families.has(HeadersIETF) && (always || remaining < h.remainingIn(ietfLimit)) {
		h.setIETFPolicy(d)
		h.setIETFLimit(d, remaining)
	}
}

// remainingIn returns the remaining tokens that an outer layer put in a header, or the
// largest number if it put none.
func (h *limitHeaders) remainingIn(name string) int64 {
	values := h.Header[name]
	if len(values) == 0 {
		return math.MaxInt64
	}
	number := values[0]
	// In the IETF's header, the number is a parameter.
	if i := strings.LastIndex(number, ";r="); i >= 0 {
		number, _, _ = strings.Cut(number[i+len(";r="):], ";")
	}
	n, err := strconv.ParseInt(number, 10, 64)
	if err != nil {
		return math.MaxInt64
	}
	return n
}

// maxFieldInteger is the largest integer of a structured field (RFC 9651).
const maxFieldInteger = 999_999_999_999_999

func (h *limitHeaders) setIETFPolicy(d *Decision) {
	quota := int64(d.Limit)
	window := seconds(d.Window)
	// The window is sent in whole seconds, so the quota is scaled to match.
	if d.Window > 0 && d.Window%time.Second != 0 {
		scaled := float64(quota) * float64(window) * float64(time.Second) / float64(d.Window)
		quota = int64(min(scaled, maxFieldInteger))
	}

	text := appendQuotedName(h.Text(), d.Policy)
	text = appendParameter(text, ";q=", quota)
	if window > 0 {
		text = appendParameter(text, ";w=", window)
	}
	h.SetText(ietfPolicy, text)
}

func (h *limitHeaders) setIETFLimit(d *Decision, remaining int64) {
	pace := max(1, seconds(cmp.Or(d.RetryAfter, d.Pace, d.ResetAfter)))

	// Draft 12 renamed r and t to a and w. Clients ignore the pair that they don't know.
	text := appendQuotedName(h.Text(), d.Policy)
	text = appendParameter(text, ";a=", remaining)
	text = appendParameter(text, ";w=", pace)
	text = appendParameter(text, ";r=", remaining)
	text = appendParameter(text, ";t=", pace)
	h.SetText(ietfLimit, text)
}

func appendParameter(text []byte, name string, n int64) []byte {
	text = append(text, name...)
	return strconv.AppendInt(text, min(n, maxFieldInteger), 10)
}

// appendQuotedName writes a policy's name as a string that is valid both in JSON
// and in a structured field, whatever a Limiter put in it.
func appendQuotedName(text []byte, name string) []byte {
	if name == "" {
		name = defaultPolicy
	}
	text = append(text, '"')
	for _, c := range []byte(name) {
		switch {
		case c == '"' || c == '\\':
			text = append(text, '\\', c)
		case isUnprintable(rune(c)):
			text = append(text, '?')
		default:
			text = append(text, c)
		}
	}
	return append(text, '"')
}

// seconds rounds up, so that a client who waits as told is not early.
func seconds(d time.Duration) int64 {
	if d <= 0 {
		return 0
	}
	return int64((d-1)/time.Second) + 1
}

// unixSecondsAfter returns the time that is d after a Unix nanosecond, or after now if
// that is 0. The whole seconds are added apart, so that no d can overflow the sum.
func unixSecondsAfter(start int64, d time.Duration) int64 {
	if start == 0 {
		start = time.Now().UnixNano()
	}
	whole := start / int64(time.Second)
	part := time.Duration(start) % time.Second
	return whole + seconds(part+min(d, math.MaxInt64-time.Second))
}

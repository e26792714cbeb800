package readahead

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestSomeHTTP1BodiesAreLeftAlone(t *testing.T) {
	for name, change := range map[string]func(*http.Request){
		"long":         func(r *http.Request) { r.ContentLength = longestBody + 1 },
		"chunked":      func(r *http.Request) { r.ContentLength = -1 },
		"not sent yet": func(r *http.Request) { r.Header.Set("Expect", "100-continue") },
		"an upgrade":   func(r *http.Request) { r.Header.Set("Upgrade", "tcp") },
	} {
		r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader("hello"))
		change(r)
		if Start(r) != nil {
			t.Errorf("%s: the body is being read", name)
		}
	}
}

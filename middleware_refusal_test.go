package ratelimit_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"github.com/ratelimit/ratelimit"
)

func TestTheRefusalIsAProblemDocument(t *testing.T) {
	for name, want := range map[string]string{"api": "api", `a"b\`: `a"b\`, "\r\né": "????", "": "default"} {
		w := httptest.NewRecorder()
		ratelimit.Refuse(w, request(alice), Decision{Policy: name})
		var problem struct {
			Type     string
			Status   int
			Policies []string `json:"violated-policies"`
		}
		noError(t, json.Unmarshal(w.Body.Bytes(), &problem))
		equal(t, "body", fmt.Sprint(problem), "{https://iana.org/assignments/http-problem-types#quota-exceeded 429 ["+want+"]}")
		equal(t, "head", fmt.Sprint(w.Code, w.Header()), "429 map[Cache-Control:[no-store] Content-Type:[application/problem+json] Retry-After:[1]]")
	}
}

func TestARefusalHandlerWritesTheBody(t *testing.T) {
	h := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(1)),
		ratelimit.WithRefusalHandler(func(w http.ResponseWriter, _ *http.Request, d Decision) {
			http.Error(w, d.Policy, http.StatusTeapot)
		}))(okHandler)
	serve(h, request(alice))
	w := serve(h, request(alice))
	equal(t, "response", fmt.Sprint(w.Code, " ", w.Header().Get("Retry-After"), " ", w.Body), "418 3600 default\n")
}

func TestOurOwnAnswersAreCompleteAndNeverCached(t *testing.T) {
	captureLog(t)
	spent := ratelimit.InMemory(ratelimit.PerHour(1))
	allow(t, spent, Check{Key: "203.0.113.7"})
	failing := limiterFunc(func(context.Context, ...Check) (Decision, error) { return Decision{}, ratelimit.ErrUnavailable })
	checking := func(check Check) ratelimit.Option {
		return ratelimit.WithChecks(func(*http.Request) []Check { return []Check{check} })
	}
	ownRefusal := ratelimit.WithRefusalHandler(func(w http.ResponseWriter, _ *http.Request, _ Decision) { w.WriteHeader(http.StatusTeapot) })
	ownError := ratelimit.WithErrorHandler(func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusTeapot) })

	for name, h := range map[string]http.Handler{
		"429":               ratelimit.Middleware(spent)(okHandler),
		"oversized":         ratelimit.Middleware(spent, checking(Check{Cost: 2}))(okHandler),
		"500":               ratelimit.Middleware(spent, checking(Check{Policy: "typo"}))(okHandler),
		"503":               ratelimit.Middleware(failing)(okHandler),
		"a refusal handler": ratelimit.Middleware(spent, ownRefusal)(okHandler),
		"an error handler":  ratelimit.Middleware(failing, ownError)(okHandler),
		"Refuse":            http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { ratelimit.Refuse(w, r, Decision{}) }),
	} {
		stale := []string{"Content-Length", "ETag", "Expires", "X-Accel-Expires", "CDN-Cache-Control", "Surrogate-Control"}
		w := httptest.NewRecorder()
		w.Header().Set("Cache-Control", "public, max-age=600")
		w.Header().Set("Access-Control-Allow-Origin", "*")
		for _, header := range stale {
			w.Header().Set(header, "5")
		}

		h.ServeHTTP(w, request(alice))
		equal(t, name, fmt.Sprint(w.Header().Values("Cache-Control")), "[no-store]")
		equal(t, name+": CORS", w.Header().Get("Access-Control-Allow-Origin"), "*")
		for _, header := range stale {
			equal(t, name+": "+header, w.Header().Get(header), "")
		}
	}
}

func TestACostAboveTheLimitStillDescribesTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := ratelimit.InMemory(ratelimit.PerMinute(10))
		allow(t, l, Check{Key: "k", Cost: 3})
		h := ratelimit.Middleware(l, ratelimit.WithChecks(func(*http.Request) []Check { return []Check{{Key: "k", Cost: 11}} }))
		w := serve(h(okHandler), request(alice))
		equal(t, "status, and headers with no Retry-After", fmt.Sprint(w.Code, " ", limitHeaders(w.Header())), "429 10 7 946684818")
	})
}

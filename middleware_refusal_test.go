package ratelimit_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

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
		equal(t, "head", fmt.Sprint(w.Code, w.Header()), "429 map[Content-Type:[application/problem+json] Retry-After:[1]]")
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

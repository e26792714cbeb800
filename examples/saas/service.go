package main

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/examples/internal/demo"
)

// This file stands for the service itself. It knows nothing of limits.

var (
	healthz = demo.Say("ok")
	hello   = demo.Say("hello")
)

func loginName(r *http.Request) string {
	return strings.ToLower(strings.TrimSpace(r.PostFormValue("user")))
}

func login(w http.ResponseWriter, r *http.Request) {
	if loginName(r) != "admin" || r.PostFormValue("password") != "right" {
		http.Error(w, "wrong user or password", http.StatusUnauthorized)
		return
	}
	demo.Reply(w, "welcome")
}

// complete pretends to run a language model, and returns the tokens that it used.
func complete(w http.ResponseWriter, r *http.Request) int {
	asked, _ := strconv.Atoi(r.FormValue("tokens"))
	used := min(max(asked, 10), 100_000)
	demo.Reply(w, "used %d tokens", used)
	return used
}

func export(w http.ResponseWriter, r *http.Request) {
	select {
	case <-time.After(2 * time.Second):
		demo.Reply(w, "exported")
	case <-r.Context().Done():
	}
}

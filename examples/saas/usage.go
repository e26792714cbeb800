package main

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"time"

	"github.com/ratelimit/ratelimit"
)

// A quota is one line of a customer's account page.
type quota struct {
	Limit     int       `json:"limit"`
	Unlimited bool      `json:"unlimited,omitempty"`
	Used      int       `json:"used"`
	Remaining int       `json:"remaining"`
	ResetsAt  time.Time `json:"resets_at,omitzero"` // left out while nothing is spent
}

// showUsage answers with the user's quotas, by name. It spends none of them.
func showUsage(limiter *ratelimit.PolicyLimiter) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		checks := userOf(r).checks("daily", "monthly", "tokens")
		usages, err := limiter.Usage(r.Context(), checks...)
		if err != nil {
			slog.Error("reading usage", "error", err)
			http.Error(w, "try again later", http.StatusServiceUnavailable)
			return
		}

		quotas := map[string]quota{}
		for i, usage := range usages {
			quotas[checks[i].Policy] = quotaOf(usage)
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(quotas) // This fails only if the client has gone.
	})
}

func quotaOf(usage ratelimit.Usage) quota {
	q := quota{Limit: usage.Limit, Unlimited: usage.Unlimited, Used: usage.Used, Remaining: usage.Remaining}
	if usage.ResetAfter > 0 {
		q.ResetsAt = time.Now().Add(usage.ResetAfter).Round(time.Second).UTC()
	}
	return q
}

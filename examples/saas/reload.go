package main

import (
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/ratelimit/ratelimit"
)

func readPolicies(path string) (ratelimit.Policies, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	policies, err := ratelimit.ParsePolicies(string(text))
	for _, needed := range []string{"ip", "rate", "daily", "tenant", "tokens", "login", "stricter"} {
		if _, present := policies[needed]; err == nil && !present {
			err = fmt.Errorf("the policy %q is missing", needed)
		}
	}
	return policies, err
}

func reloadOnHangUp(limiter *ratelimit.PolicyLimiter, path string) {
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	go func() {
		for range hangUps {
			policies, err := readPolicies(path)
			if err == nil {
				err = limiter.SetPolicies(policies)
			}
			if err != nil {
				slog.Error("the old policies stay in force", "error", err)
			} else {
				slog.Info("policies reloaded")
			}
		}
	}()
}

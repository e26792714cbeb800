package main

import (
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/ratelimit/ratelimit"
)

// readPolicies reads the policy file.
func readPolicies(path string) (ratelimit.Policies, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return ratelimit.ParsePolicies(string(text))
}

func reload(limiter *ratelimit.PolicyLimiter, path string) error {
	policies, err := readPolicies(path)
	if err != nil {
		return err
	}
	return limiter.SetPolicies(policies)
}

// reloadOnHangUp reads the policy file again at each SIGHUP.
func reloadOnHangUp(limiter *ratelimit.PolicyLimiter, path string) {
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	go func() {
		for range hangUps {
			if err := reload(limiter, path); err != nil {
				slog.Error("the old policies stay in force", "error", err)
			} else {
				slog.Info("policies reloaded")
			}
		}
	}()
}

package main

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"strings"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/admin"
)

// statusPage returns a page that knows each customer's plan, monthly limit and tenant.
func statusPage(limiter *ratelimit.PolicyLimiter, table customers) http.Handler {
	return admin.New(limiter, admin.WithChecks(table.checksOfKey), admin.WithKeyLabel(tenantLabel))
}

// checksOfKey returns the checks that withLimits makes for a key, on any route.
func (c customers) checksOfKey(ctx context.Context, key string) ([]ratelimit.Check, error) {
	if strings.HasPrefix(key, "tenant:") {
		return []ratelimit.Check{{Policy: "tenant", Key: key}}, nil
	}
	id, isUser := strings.CutPrefix(key, "user:")
	if !isUser {
		return []ratelimit.Check{{Policy: "ip", Key: key}}, nil
	}

	u, err := c.byID(ctx, id)
	if errors.Is(err, sql.ErrNoRows) {
		// Logins are counted by the name that was typed, which is no customer's ID.
		return []ratelimit.Check{{Policy: "login", Key: key}}, nil
	}
	if err != nil {
		return nil, err
	}
	return checksFor(u, []string{"tokens"}), nil
}

// tenantLabel shows a tenant's key as it is. The page would take it for a secret.
func tenantLabel(key string) string {
	if strings.HasPrefix(key, "tenant:") {
		return key
	}
	return ""
}

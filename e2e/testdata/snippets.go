// Package snippets is what the code in the docs takes for granted.
package snippets

import (
	"context"
	"net/http"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ratelimit/ratelimit"
)

type (
	userKey struct{}
	user    struct{ ID, Plan, Tenant string }
)

var (
	pool         *pgxpool.Pool
	ctx          context.Context
	w            http.ResponseWriter
	r            *http.Request
	mux          *http.ServeMux
	api, login   http.Handler
	limiter      *ratelimit.PolicyLimiter
	store        ratelimit.Store
	policies     ratelimit.Policies
	authenticate func(http.Handler) http.Handler
	userOf       func(*http.Request) user
	complete     func(http.ResponseWriter, *http.Request) int
)

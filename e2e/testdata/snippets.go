// Package snippets is what the code in the docs takes for granted.
package snippets

import (
	"context"
	"errors"
	"flag"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit"
)

type (
	userKey struct{}
	user    struct{ ID, Plan, Tenant string }
)

var (
	ctx          context.Context
	w            http.ResponseWriter
	r            *http.Request
	mux          *http.ServeMux
	api, login   http.Handler
	limiter      *ratelimit.PolicyLimiter
	policies     ratelimit.Policies
	authenticate func(http.Handler) http.Handler
	userOf       func(*http.Request) user
	complete     func(http.ResponseWriter, *http.Request) int
)

// Package snippets is what the code in the docs takes for granted.
package snippets

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"
	"github.com/coder/websocket"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel"
	"golang.org/x/time/rate"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/admin"
	"github.com/ratelimit/ratelimit/grpclimit"
	"github.com/ratelimit/ratelimit/otellimit"
	"github.com/ratelimit/ratelimit/pgstore"
	"github.com/ratelimit/ratelimit/promlimit"
	"github.com/ratelimit/ratelimit/redisstore"
	"github.com/ratelimit/ratelimit/sqlitestore"
)

type (
	userKey struct{}
	user    struct {
		ID, Plan, Tenant string
		Credits          int
		SignedUp         time.Time
	}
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
	userByKey    func(context.Context, string) (user, error)
	complete     func(http.ResponseWriter, *http.Request) int
	checks       []ratelimit.Check
	decision     ratelimit.Decision
	proxies      []netip.Prefix
	id           string
	used         int
	paris        *time.Location
	signedUp     time.Time
)

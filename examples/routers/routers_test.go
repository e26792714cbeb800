package routers

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/hashicorp/go-retryablehttp"
	"github.com/labstack/echo/v4"

	"github.com/ratelimit/ratelimit"
)

type middleware = func(http.Handler) http.Handler

// Each router has one route, which fails in its own idiom unless logIn returns true.
var routers = map[string]func(limit middleware, logIn func(*http.Request) bool) http.Handler{
	"chi": func(limit middleware, logIn func(*http.Request) bool) http.Handler {
		router := chi.NewRouter()
		Chi(router, limit)
		router.Get("/", func(w http.ResponseWriter, r *http.Request) {
			if !logIn(r) {
				w.WriteHeader(http.StatusUnauthorized)
			}
		})
		return router
	},
	"gin": func(limit middleware, logIn func(*http.Request) bool) http.Handler {
		gin.SetMode(gin.TestMode)
		router := gin.New()
		router.Use(Gin(limit))
		router.GET("/", func(c *gin.Context) {
			if !logIn(c.Request) {
				c.JSON(http.StatusUnauthorized, "no")
			}
		})
		return router
	},
	"gin, with errors answered outside": func(limit middleware, logIn func(*http.Request) bool) http.Handler {
		gin.SetMode(gin.TestMode)
		router := gin.New()
		router.Use(func(c *gin.Context) {
			c.Next()
			if len(c.Errors) > 0 {
				c.JSON(http.StatusUnauthorized, "no")
			}
		}, Gin(limit))
		router.GET("/", func(c *gin.Context) {
			if !logIn(c.Request) {
				_ = c.Error(http.ErrNoCookie)
			}
		})
		return router
	},
	"echo": func(limit middleware, logIn func(*http.Request) bool) http.Handler {
		router := echo.New()
		router.Use(Echo(limit))
		router.GET("/", func(c echo.Context) error {
			if !logIn(c.Request()) {
				return echo.ErrUnauthorized
			}
			return c.NoContent(http.StatusOK)
		})
		return router
	},
}

func TestRouters(t *testing.T) {
	for name, newRouter := range routers {
		var statuses, clients []any
		router := newRouter(
			ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(2)), ratelimit.WithTrustedHops(1),
				ratelimit.WithRefundIf(func(status int) bool { return status == http.StatusOK })),
			func(r *http.Request) bool {
				clients = append(clients, ratelimit.GetClientIP(r))
				return r.URL.RawQuery == "right"
			})
		for _, password := range []string{"right", "wrong", "wrong", "right"} {
			w := httptest.NewRecorder()
			r := httptest.NewRequest(http.MethodGet, "/?"+password, nil)
			r.Header.Set("X-Forwarded-For", "192.0.2.66, 203.0.113.7")
			router.ServeHTTP(w, r)
			statuses = append(statuses, w.Code)
		}
		const want = "[200 401 401 429] [203.0.113.7 203.0.113.7 203.0.113.7]"
		if got := fmt.Sprint(statuses, clients); got != want {
			t.Errorf("%s: the statuses, and the clients that the handler saw: %s", name, got)
		}
	}
}

// inProcess is a transport with no network, so that the client can wait on a fake clock.
type inProcess struct{ http.Handler }

func (h inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(r.Method, r.URL.String(), nil))
	return w.Result(), nil
}

func TestAClientThatObeysRetryAfterIsNotRefusedTwice(t *testing.T) {
	for _, text := range []string{"7/minute", "5/100ms", "3/10s fixed", "7/minute sliding cost 2", "2/s lockout 90s"} {
		synctest.Test(t, func(t *testing.T) {
			var policy ratelimit.Policy
			if err := policy.UnmarshalText([]byte(text)); err != nil {
				t.Fatal(err)
			}

			retries := 0
			client := retryablehttp.NewClient()
			client.Logger = nil
			client.RetryMax = 1
			client.RetryWaitMin = time.Millisecond
			client.RequestLogHook = func(_ retryablehttp.Logger, _ *http.Request, attempt int) { retries += attempt }
			limit := ratelimit.Middleware(ratelimit.InMemory(policy))
			client.HTTPClient.Transport = inProcess{Handler: limit(http.NotFoundHandler())}

			for range 50 {
				if _, err := client.Get("http://api.example/"); err != nil {
					t.Fatalf("%s: %v", text, err)
				}
				time.Sleep(3 * time.Millisecond)
			}
			if retries == 0 {
				t.Errorf("%s: the client was never refused, so nothing was shown", text)
			}
		})
	}
}

func TestGinRefundsAClientThatHangsUpAfterTheStatus(t *testing.T) {
	limit := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(1)),
		ratelimit.WithRefundIf(func(status int) bool { return status == http.StatusOK }))
	var hangUp context.CancelFunc
	router := gin.New()
	router.Use(Gin(limit))
	router.GET("/:status", func(c *gin.Context) {
		status, _ := strconv.Atoi(c.Param("status"))
		c.String(status, "answer")
		hangUp()
	})

	var got []int
	for _, target := range []string{"/200", "/200", "/401", "/200"} {
		var ctx context.Context
		ctx, hangUp = context.WithCancel(t.Context())
		w := httptest.NewRecorder()
		router.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, target, nil))
		hangUp()
		got = append(got, w.Code)
	}
	if want := []int{200, 200, 401, 429}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

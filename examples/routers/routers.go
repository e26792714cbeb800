// Package routers shows the middleware under chi, gin and echo. Copy what you need.
package routers

import (
	"net/http"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/labstack/echo/v4"
)

// Chi takes net/http middleware as it is. Leave out chi's RealIP, which believes
// any client's headers.
func Chi(router chi.Router, limit func(http.Handler) http.Handler) { router.Use(limit) }

// Gin adapts the middleware for router.Use. Use ratelimit.GetClientIP, not
// c.ClientIP, which by default believes any client's headers.
func Gin(limit func(http.Handler) http.Handler) gin.HandlerFunc {
	return func(c *gin.Context) {
		passed := false
		limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			passed = true
			c.Request = r // r carries the resolved client
			own := c.Writer
			c.Writer = &ginWriter{ResponseWriter: own, limiter: w}
			c.Next()
			c.Writer = own

			// An outer layer will answer the error later, and WithRefundIf must not see a 200 now.
			if hasUnansweredError(c) {
				c.Status(http.StatusInternalServerError)
			}
		})).ServeHTTP(c.Writer, c.Request)
		if !passed {
			c.Abort() // or gin would run the handlers all the same
		}
	}
}

// hasUnansweredError reports whether a handler recorded an error but set no response.
func hasUnansweredError(c *gin.Context) bool {
	return len(c.Errors) > 0 && !c.Writer.Written() && c.Writer.Status() == http.StatusOK
}

// Echo adapts the middleware for router.Use. With echo.WrapMiddleware, an error that
// a handler returns is written too late for WithRefundIf, which would see a 200.
func Echo(limit func(http.Handler) http.Handler) echo.MiddlewareFunc {
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return echo.WrapMiddleware(limit)(func(c echo.Context) error {
			err := next(c)
			if err != nil {
				c.Error(err) // echo won't answer a second time
			}
			return err
		})
	}
}

// A ginWriter sends the body through the middleware's writer. WithRefundIf then knows when
// the status went out, and still refunds a client who hangs up after reading it.
type ginWriter struct {
	gin.ResponseWriter
	limiter http.ResponseWriter
}

func (w *ginWriter) Write(b []byte) (int, error) {
	w.limiter.WriteHeader(w.Status()) // gin only notes a status until the body starts
	return w.limiter.Write(b)
}

func (w *ginWriter) WriteString(s string) (int, error) { return w.Write([]byte(s)) }

// Unwrap lets http.ResponseController reach the connection.
func (w *ginWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

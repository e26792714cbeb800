package e2e

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/testserver"
)

func echoMessages(limiter ratelimit.Limiter) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		check := ratelimit.Check{Policy: "messages", Key: ratelimit.IPKeyFunc(r)}
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return // Accept has answered.
		}
		defer func() { _ = conn.CloseNow() }()

		ctx := context.WithoutCancel(r.Context()) // The socket outlives a deadline on the request.
		for {
			kind, message, err := conn.Read(ctx)
			if err != nil {
				return
			}
			d, err := limiter.Allow(ctx, check)
			if err != nil && !d.Oversized {
				slog.Error("limiting a message", "error", err)
				_ = conn.Close(websocket.StatusInternalError, "")
				return
			}
			if !d.Allowed {
				_ = conn.Close(websocket.StatusTryAgainLater, "rate limit exceeded")
				return
			}
			if err := conn.Write(ctx, kind, message); err != nil { // Your own work goes here.
				return
			}
		}
	}
}

// echoUnchecked is echoMessages without the recipe.
func echoUnchecked(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	for err == nil {
		var message []byte
		_, message, err = conn.Read(context.Background())
		if err == nil {
			err = conn.Write(context.Background(), websocket.MessageText, message)
		}
	}
	_ = conn.CloseNow()
}

func (c client) openSocket() *websocket.Conn {
	c.t.Helper()
	conn, _, err := websocket.Dial(c.t.Context(), c.base, &websocket.DialOptions{HTTPClient: c.http})
	noError(c.t, err)
	c.t.Cleanup(func() { _ = conn.CloseNow() })
	return conn
}

// echoesOf sends up to n messages. It returns how many came back, and how the server closed the
// socket if it did.
func echoesOf(t *testing.T, conn *websocket.Conn, n int) (int, websocket.CloseError) {
	t.Helper()
	for echoes := range n {
		noError(t, conn.Write(t.Context(), websocket.MessageText, []byte("hello")))
		_, echo, err := conn.Read(t.Context())
		if closed, ok := errors.AsType[websocket.CloseError](err); ok {
			return echoes, closed
		}
		noError(t, err)
		equal(t, "the echo", string(echo), "hello")
	}
	return n, websocket.CloseError{}
}

func TestWebSocketRecipe(t *testing.T) {
	onlyMiddleware := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(5)))(http.HandlerFunc(echoUnchecked))
	echoes, _ := echoesOf(t, newClient(t, "127.0.0.2", serveOnLoopback(t, onlyMiddleware)).openSocket(), 100)
	equal(t, "without the recipe", echoes, 100)

	limiter := newLimiter(t, "default = 100/hour\nmessages = 5/hour", ratelimit.NewMemoryStore()).PolicyLimiter
	addr := serveOnLoopback(t, ratelimit.Middleware(limiter)(echoMessages(limiter)))
	refused := websocket.CloseError{Code: websocket.StatusTryAgainLater, Reason: "rate limit exceeded"}
	sockets := []struct {
		name, from   string
		sent, echoes int
		closed       websocket.CloseError
	}{
		{name: "within the limit", from: "127.0.0.2", sent: 3, echoes: 3},
		{name: "a second socket", from: "127.0.0.2", sent: 100, echoes: 2, closed: refused},
		{name: "after reconnecting", from: "127.0.0.2", sent: 100, echoes: 0, closed: refused},
		{name: "another client", from: "127.0.0.3", sent: 100, echoes: 5, closed: refused},
	}
	for _, socket := range sockets {
		echoes, closed := echoesOf(t, newClient(t, socket.from, addr).openSocket(), socket.sent)
		equal(t, socket.name+": echoes", echoes, socket.echoes)
		equal(t, socket.name+": closed", closed, socket.closed)
	}
}

func TestWebSocketRecipeTellsADenialFromAnError(t *testing.T) {
	for policies, want := range map[string]websocket.StatusCode{
		"messages = deny":   websocket.StatusTryAgainLater,
		"misnamed = 5/hour": websocket.StatusInternalError,
	} {
		addr := serveOnLoopback(t, echoMessages(newLimiter(t, policies, ratelimit.NewMemoryStore())))
		echoes, closed := echoesOf(t, newClient(t, "127.0.0.2", addr).openSocket(), 1)
		equal(t, policies+": echoes", echoes, 0)
		equal(t, policies+": status", closed.Code, want)
	}
}

func TestMaxInFlightCountsOpenSockets(t *testing.T) {
	limiter := newLimiter(t, "messages = 5/hour", ratelimit.NewMemoryStore())
	client := newClient(t, "127.0.0.2", serveOnLoopback(t, ratelimit.MaxInFlight(1)(echoMessages(limiter))))
	conn := client.openSocket()
	equal(t, "while it is open", client.do("GET /").status, http.StatusTooManyRequests)

	noError(t, conn.Close(websocket.StatusNormalClosure, ""))
	testserver.Eventually(t, 10*time.Second, "the slot is free", func() bool {
		return client.do("GET /").status == http.StatusUpgradeRequired
	})
}

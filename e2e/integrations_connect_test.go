package e2e

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"connectrpc.com/connect"
	connectv2 "connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/ratelimit/ratelimit"
)

func refuseRPC(w http.ResponseWriter, r *http.Request, d ratelimit.Decision) {
	if !rpcErrors.IsSupported(r) {
		ratelimit.Refuse(w, r, d)
		return
	}
	refusal := connect.NewError(connect.CodeResourceExhausted, errors.New("rate limit exceeded: "+d.Policy))
	_ = rpcErrors.Write(w, r, refusal) // This fails only if the client has gone.
}

// Without the option, every GET and every POST of JSON would count as an RPC.
var rpcErrors = connect.NewErrorWriter(connect.WithRequireConnectProtocolHeader())

// refuseRPCWithV2 has the changes that the page lists for connect-go v2.
func refuseRPCWithV2(w http.ResponseWriter, r *http.Request, d ratelimit.Decision) {
	writer := connecthttp.NewErrorWriter(connecthttp.WithRequireConnectProtocolHeader())
	if writer.IsSupported(r) {
		_ = writer.Write(w, r, connectv2.NewError(connectv2.CodeResourceExhausted, "rate limit exceeded: "+d.Policy))
		return
	}
	ratelimit.Refuse(w, r, d)
}

type (
	emptyRequest = connect.Request[emptypb.Empty]
	emptyClient  = connect.Client[emptypb.Empty, emptypb.Empty]
)

// withoutSideEffects lets a procedure be called with GET.
var withoutSideEffects = connect.WithIdempotency(connect.IdempotencyNoSideEffects)

// serveRPCs serves a unary and a streaming procedure over HTTP/2, for one call an hour.
func serveRPCs(t *testing.T, opts ...ratelimit.Option) *httptest.Server {
	unary := func(context.Context, *emptyRequest) (*connect.Response[emptypb.Empty], error) {
		return connect.NewResponse(&emptypb.Empty{}), nil
	}
	streaming := func(_ context.Context, _ *emptyRequest, stream *connect.ServerStream[emptypb.Empty]) error {
		return stream.Send(&emptypb.Empty{})
	}
	mux := http.NewServeMux()
	mux.Handle("/test.Service/Unary", connect.NewUnaryHandler("/test.Service/Unary", unary, withoutSideEffects))
	mux.Handle("/test.Service/Stream", connect.NewServerStreamHandler("/test.Service/Stream", streaming))

	server := httptest.NewUnstartedServer(ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(1)), opts...)(mux))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func callUnary(ctx context.Context, client *emptyClient) error {
	_, err := client.CallUnary(ctx, connect.NewRequest(&emptypb.Empty{}))
	return err
}

func callStream(ctx context.Context, client *emptyClient) error {
	stream, err := client.CallServerStream(ctx, connect.NewRequest(&emptypb.Empty{}))
	if err != nil {
		return err
	}
	stream.Receive()
	return errors.Join(stream.Err(), stream.Close())
}

// An rpc is one way to call serveRPCs.
type rpc struct {
	procedure string
	call      func(context.Context, *emptyClient) error
	protocol  connect.ClientOption
}

// refusal makes the call twice, and returns the second one's error.
func (c rpc) refusal(t *testing.T, opts ...ratelimit.Option) *connect.Error {
	t.Helper()
	server := serveRPCs(t, opts...)
	url := server.URL + "/test.Service/" + c.procedure
	client := connect.NewClient[emptypb.Empty, emptypb.Empty](server.Client(), url, c.protocol)
	noError(t, c.call(t.Context(), client))

	err := c.call(t.Context(), client)
	refusal, ok := errors.AsType[*connect.Error](err)
	if !ok {
		t.Fatalf("the second call: got %v, want a *connect.Error", err)
	}
	return refusal
}

func TestConnectRecipe(t *testing.T) {
	byGET := connect.WithClientOptions(connect.WithHTTPGet(), withoutSideEffects)
	rpcs := map[string]rpc{
		"Connect":          {procedure: "Unary", call: callUnary, protocol: connect.WithProtoJSON()},
		"Connect, by GET":  {procedure: "Unary", call: callUnary, protocol: byGET},
		"Connect, stream":  {procedure: "Stream", call: callStream, protocol: connect.WithProtoJSON()},
		"gRPC":             {procedure: "Unary", call: callUnary, protocol: connect.WithGRPC()},
		"gRPC, stream":     {procedure: "Stream", call: callStream, protocol: connect.WithGRPC()},
		"gRPC-Web":         {procedure: "Unary", call: callUnary, protocol: connect.WithGRPCWeb()},
		"gRPC-Web, stream": {procedure: "Stream", call: callStream, protocol: connect.WithGRPCWeb()},
	}
	recipes := map[string]ratelimit.Option{
		"v1": ratelimit.WithRefusalHandler(refuseRPC),
		"v2": ratelimit.WithRefusalHandler(refuseRPCWithV2),
	}
	for name, rpc := range rpcs {
		t.Run(name, func(t *testing.T) {
			equal(t, "without the recipe", rpc.refusal(t).Code(), connect.CodeUnavailable)

			for version, recipe := range recipes {
				refusal := rpc.refusal(t, recipe)
				equal(t, version+": error", refusal.Error(), "resource_exhausted: rate limit exceeded: default")
				equal(t, version+": limit", refusal.Meta().Get("X-RateLimit-Limit"), "1")
				checkRetryAfter(t, refusal.Meta(), 3600)
			}
		})
	}
}

func TestConnectRecipeGivesOtherRequestsTheUsualRefusal(t *testing.T) {
	limit := ratelimit.Middleware(ratelimit.InMemory(ratelimit.Deny()), ratelimit.WithRefusalHandler(refuseRPC))
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(method, "/orders", nil)
		r.Header.Set("Content-Type", "application/json")
		limit(http.NotFoundHandler()).ServeHTTP(w, r)
		equal(t, method+": status", w.Code, http.StatusTooManyRequests)
		equal(t, method+": type", w.Header().Get("Content-Type"), "application/problem+json")
	}
}

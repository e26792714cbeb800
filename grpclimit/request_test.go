package grpclimit_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/grpclimit"
)

// spy returns a middleware that sends each request to the channel.
func spy() (middleware, <-chan *http.Request) {
	requests := make(chan *http.Request, 1)
	return layer(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		requests <- r
		next.ServeHTTP(w, r)
	}), requests
}

func TestCallIsShownAsARequest(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		limit, requests := spy()
		s := &service{kind: k, handle: succeed, limits: []middleware{limit}}
		s.dialOptions = []grpc.DialOption{grpc.WithAuthority("orders.example.com")}
		s.start(t).expect(t, codes.OK, "x-api-key", "one", "x-api-key", "two", "id-bin", "\x00\xff")

		r := receive(t, requests)
		equal(t, "method", r.Method, http.MethodPost)
		equal(t, "path", r.URL.Path, k.method())
		equal(t, "RequestURI", r.RequestURI, k.method())
		equal(t, "host", r.Host, "orders.example.com")
		equal(t, ":authority", r.Header[":authority"], nil)
		equal(t, "repeated key", r.Header["X-Api-Key"], []string{"one", "two"})
		equal(t, "binary key", r.Header["Id-Bin"], []string{"\x00\xff"})
		equal(t, "TLS", r.TLS, nil)
		p, _ := peer.FromContext(r.Context())
		equal(t, "RemoteAddr", r.RemoteAddr, p.Addr.String())
		equal(t, "local address", r.Context().Value(http.LocalAddrContextKey).(net.Addr).String(), s.listener.Addr().String())
		body, err := io.ReadAll(r.Body)
		noError(t, err)
		equal(t, "body", string(body), "")
	})
}

func TestEveryKeyHasItsOwnName(t *testing.T) {
	// There are more keys than the names that are kept, and one is too long to keep.
	pairs := []string{"x-" + strings.Repeat("k", 100), "long"}
	for i := range 5000 {
		pairs = append(pairs, "x-key-"+strconv.Itoa(i), strconv.Itoa(i))
	}
	limit, requests := spy()
	serve(t, unary, succeed, limit).expect(t, codes.OK, pairs...)

	r := receive(t, requests)
	for i := 0; i < len(pairs); i += 2 {
		equal(t, pairs[i], r.Header.Get(pairs[i]), pairs[i+1])
	}
}

func TestRequestHasTheTLSState(t *testing.T) {
	certified := httptest.NewTLSServer(nil) // This is here for its certificate.
	defer certified.Close()
	client := certified.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	client.ServerName = "example.com"

	limit, requests := spy()
	s := &service{kind: unary, handle: succeed, limits: []middleware{limit}}
	s.serverOptions = []grpc.ServerOption{grpc.Creds(credentials.NewTLS(&tls.Config{Certificates: certified.TLS.Certificates}))}
	s.dialOptions = []grpc.DialOption{grpc.WithTransportCredentials(credentials.NewTLS(client))}
	s.start(t).expect(t, codes.OK)
	equal(t, "server name", receive(t, requests).TLS.ServerName, "example.com")
}

func TestPeerOfAnyFormIsKeyedAsOverHTTP(t *testing.T) {
	for want, p := range map[string]*peer.Peer{
		"203.0.113.7":   {Addr: &net.TCPAddr{IP: net.ParseIP("203.0.113.7"), Port: 1}},
		"2001:db8::/64": {Addr: &net.TCPAddr{IP: net.ParseIP("2001:db8::7"), Port: 1, Zone: "eth0"}},
		"203.0.113.8":   {Addr: &net.UDPAddr{IP: net.ParseIP("203.0.113.8"), Port: 1}},
		"unknown":       {Addr: &net.UnixAddr{Name: "203.0.113.7:80"}},
	} {
		equal(t, "key", keyOfCall(peer.NewContext(t.Context(), p), t), want)
	}
	equal(t, "key with no address", keyOfCall(peer.NewContext(t.Context(), new(peer.Peer)), t), "unknown")
	equal(t, "key with no peer", keyOfCall(t.Context(), t), "unknown")
}

func keyOfCall(ctx context.Context, t *testing.T) string {
	limit, requests := spy()
	_, err := grpclimit.UnaryServerInterceptor(limit)(ctx, nil, new(grpc.UnaryServerInfo),
		func(context.Context, any) (any, error) { return "response", nil })
	noError(t, err)
	return ratelimit.IPKeyFunc(receive(t, requests))
}

func TestMetadataForgesNoAddress(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		elsewhere := ratelimit.WithTrustedProxies(ratelimit.MustParsePrefixes("192.0.2.0/24")...)
		for _, limit := range []middleware{perHour(1), perHour(1, elsewhere)} {
			s := serve(t, k, succeed, limit)
			s.expect(t, codes.OK)
			for _, key := range []string{"x-forwarded-for", "x-real-ip", "cf-connecting-ip", "remoteaddr"} {
				s.expect(t, codes.ResourceExhausted, key, "203.0.113.7")
			}
			s.expect(t, codes.ResourceExhausted, "forwarded", "for=203.0.113.7")
		}
	})
}

func TestTrustedProxyNamesTheClientAndTheHandlerLearnsIt(t *testing.T) {
	type clientKey struct{}
	keepClient := layer(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), clientKey{}, ratelimit.GetClientIP(r))))
	})
	tellClient := func(ctx context.Context) error {
		return grpc.SetTrailer(ctx, metadata.Pairs("client", ctx.Value(clientKey{}).(string)))
	}

	eachKind(t, func(t *testing.T, k kind) {
		trust := ratelimit.WithTrustedProxies(ratelimit.MustParsePrefixes("127.0.0.1")...)
		s := serve(t, k, tellClient, stack(perHour(1, trust), keepClient))
		r := s.expect(t, codes.OK, "x-forwarded-for", "203.0.113.7")
		equal(t, "client", r.trailer["client"], []string{"203.0.113.7"})
		s.expect(t, codes.OK, "x-forwarded-for", "203.0.113.8")
		// The client wrote the first line, and the proxy the second.
		s.expect(t, codes.ResourceExhausted, "x-forwarded-for", "203.0.113.9", "x-forwarded-for", "203.0.113.7")
	})
}

func TestPeerOnAUnixSocketIsTrustedOnlyAsOne(t *testing.T) {
	byAddress := ratelimit.WithTrustedProxies(ratelimit.MustParsePrefixes("192.0.2.1")...)
	for _, test := range []struct {
		name   string
		trust  ratelimit.Option
		second codes.Code
	}{
		{name: "by its name", trust: byAddress, second: codes.ResourceExhausted},
		{name: "as a socket", trust: ratelimit.WithTrustedUnixSocket(), second: codes.OK},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			const path = "server"
			listener, err := net.Listen("unix", path)
			noError(t, err)
			// The client's end of the socket is a file with the name of a trusted address.
			dial := func(context.Context, string) (net.Conn, error) {
				return net.DialUnix("unix", &net.UnixAddr{Name: "192.0.2.1:80"}, &net.UnixAddr{Name: path})
			}

			s := &service{kind: unary, handle: succeed, limits: []middleware{perHour(1, test.trust)}, listener: listener}
			s.dialOptions = []grpc.DialOption{grpc.WithContextDialer(dial)}
			s.start(t).expect(t, codes.OK, "x-forwarded-for", "203.0.113.7")
			s.expect(t, test.second, "x-forwarded-for", "203.0.113.8")
		})
	}
}

func TestKeyFuncsReadMetadataAndTheMethod(t *testing.T) {
	key := ratelimit.CompositeKeyFunc(ratelimit.HeaderKeyFunc("x-api-key"), ratelimit.PathKeyFunc)
	s := serve(t, unary, succeed, perHour(1, ratelimit.WithKeyFunc(key)))
	s.expect(t, codes.OK, "x-api-key", "a")
	s.expect(t, codes.OK, "x-api-key", "b")
	s.expect(t, codes.ResourceExhausted, "x-api-key", "a")
	s.kind = stream
	s.expect(t, codes.OK, "x-api-key", "a")
}

func TestMuxGivesAMethodItsOwnLimit(t *testing.T) {
	byMethod := func(next http.Handler) http.Handler {
		mux := http.NewServeMux()
		mux.Handle(unary.method(), perHour(1)(next))
		mux.Handle("/", next)
		return mux
	}
	s := serve(t, unary, succeed, byMethod)
	s.expect(t, codes.OK)
	s.expect(t, codes.ResourceExhausted)
	s.kind = stream
	s.expect(t, codes.OK)
	s.expect(t, codes.OK)
}

func TestHandlerKeepsItsMetadata(t *testing.T) {
	edit := layer(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		r.Header.Set("X-Api-Key", "changed")
		next.ServeHTTP(w, r)
	})
	seen := make(chan []string, 1)
	s := serve(t, unary, func(ctx context.Context) error {
		seen <- metadata.ValueFromIncomingContext(ctx, "x-api-key")
		return nil
	}, edit)
	s.expect(t, codes.OK, "x-api-key", "sent")
	equal(t, "metadata", receive(t, seen), []string{"sent"})
}

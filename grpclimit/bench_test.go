package grpclimit_test

import (
	"context"
	"net"
	"strconv"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/grpclimit"
)

// A transportStream does what grpc's own does with metadata, so that this work is counted too.
type transportStream struct {
	grpc.ServerTransportStream
	header, trailer metadata.MD
}

func (s *transportStream) SetHeader(md metadata.MD) error {
	s.header = metadata.Join(nil, md)
	return nil
}

func (s *transportStream) SetTrailer(md metadata.MD) error {
	s.trailer = metadata.Join(nil, md)
	return nil
}

// typicalMetadata is what a grpc-go client sends, with a token and a trace.
func typicalMetadata() metadata.MD {
	return metadata.Pairs(
		":authority", "orders.example.com",
		"content-type", "application/grpc",
		"user-agent", "grpc-go/1.85.0",
		"grpc-accept-encoding", "gzip",
		"authorization", "Bearer 0123456789abcdef",
		"traceparent", "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01",
	)
}

func muchMetadata() metadata.MD {
	md := typicalMetadata()
	for len(md) < 30 {
		md.Set("x-baggage-"+strconv.Itoa(len(md)), "value")
	}
	return md
}

// serverContext returns a context with the layers that grpc gives a call that has a deadline.
func serverContext(tb testing.TB, md metadata.MD) context.Context {
	ctx := peer.NewContext(context.Background(), &peer.Peer{
		Addr:      &net.TCPAddr{IP: net.IPv4(203, 0, 113, 7), Port: 50312},
		LocalAddr: &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 443},
	})
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	tb.Cleanup(cancel)
	ctx = metadata.NewIncomingContext(ctx, md)
	return grpc.NewContextWithServerTransportStream(ctx, new(transportStream))
}

func BenchmarkUnary(b *testing.B) {
	info := &grpc.UnaryServerInfo{FullMethod: "/shop.Orders/Create"}
	var handler grpc.UnaryHandler = func(_ context.Context, req any) (any, error) { return req, nil }
	bare := func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		return handler(ctx, req)
	}
	run := func(name string, intercept grpc.UnaryServerInterceptor, md metadata.MD, allowed bool) {
		b.Run(name, func(b *testing.B) {
			ctx := serverContext(b, md)
			_, _ = intercept(ctx, "request", info, handler) // This spends a limit of one.
			b.ReportAllocs()
			for b.Loop() {
				if _, err := intercept(ctx, "request", info, handler); (err == nil) != allowed {
					b.Fatalf("the call returned %v", err)
				}
			}
		})
	}

	limited := grpclimit.UnaryServerInterceptor(ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerSecond(1e9))))
	spent := grpclimit.UnaryServerInterceptor(ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(1))))
	run("bare", bare, typicalMetadata(), true)
	run("typical", limited, typicalMetadata(), true)
	run("much", limited, muchMetadata(), true)
	run("refused", spent, typicalMetadata(), false)
}

func BenchmarkStream(b *testing.B) {
	info := &grpc.StreamServerInfo{FullMethod: "/shop.Orders/Watch"}
	var handler grpc.StreamHandler = func(any, grpc.ServerStream) error { return nil }
	bare := func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		return handler(server, stream)
	}
	run := func(name string, intercept grpc.StreamServerInterceptor, md metadata.MD) {
		b.Run(name, func(b *testing.B) {
			stream := &streamWithContext{ctx: serverContext(b, md)}
			b.ReportAllocs()
			for b.Loop() {
				if err := intercept(nil, stream, info, handler); err != nil {
					b.Fatal(err)
				}
			}
		})
	}

	limited := grpclimit.StreamServerInterceptor(ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerSecond(1e9))))
	run("bare", bare, typicalMetadata())
	run("typical", limited, typicalMetadata())
	run("much", limited, muchMetadata())
}

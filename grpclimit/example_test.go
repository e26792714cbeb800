package grpclimit_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/grpclimit"
)

// serveHealth runs grpc's health service on loopback, and returns its client.
func serveHealth(server *grpc.Server) (client grpc_health_v1.HealthClient, stop func()) {
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()

	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	return grpc_health_v1.NewHealthClient(conn), func() {
		_ = conn.Close()
		server.Stop()
	}
}

// Each address may make two calls an hour. The third learns how long to wait.
func Example() {
	limit := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(2)))
	client, stop := serveHealth(grpc.NewServer(
		grpc.ChainUnaryInterceptor(grpclimit.UnaryServerInterceptor(limit)),
		grpc.ChainStreamInterceptor(grpclimit.StreamServerInterceptor(limit)),
	))
	defer stop()

	for range 3 {
		var header, trailer metadata.MD
		_, err := client.Check(context.Background(), nil, grpc.Header(&header), grpc.Trailer(&trailer))
		fmt.Println(status.Code(err), metadata.Join(header, trailer).Get("x-ratelimit-remaining"))

		for _, detail := range status.Convert(err).Details() {
			if retry, ok := detail.(*errdetails.RetryInfo); ok {
				fmt.Println("retry in", retry.GetRetryDelay().AsDuration().Round(time.Minute))
			}
		}
	}
	// Output:
	// OK [1]
	// OK [0]
	// ResourceExhausted [0]
	// retry in 30m0s
}

// Metadata is read as headers, so each API key can have its own limit. Clients can invent
// keys, so authenticate them in an earlier interceptor.
func ExampleUnaryServerInterceptor() {
	limit := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(1)),
		ratelimit.WithKeyFunc(ratelimit.HeaderKeyFunc("x-api-key")))
	client, stop := serveHealth(grpc.NewServer(grpc.ChainUnaryInterceptor(grpclimit.UnaryServerInterceptor(limit))))
	defer stop()

	for _, key := range []string{"first", "second", "first"} {
		ctx := metadata.AppendToOutgoingContext(context.Background(), "x-api-key", key)
		_, err := client.Check(ctx, nil)
		fmt.Println(key, status.Code(err))
	}
	// Output:
	// first OK
	// second OK
	// first ResourceExhausted
}

// The method is the request's path, so a ServeMux can give one method a limit of its own.
func ExampleUnaryServerInterceptor_perMethod() {
	strict := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(1)))
	general := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(100)))
	limit := func(next http.Handler) http.Handler {
		mux := http.NewServeMux()
		mux.Handle("/grpc.health.v1.Health/List", strict(next))
		mux.Handle("/", general(next))
		return mux
	}
	client, stop := serveHealth(grpc.NewServer(grpc.ChainUnaryInterceptor(grpclimit.UnaryServerInterceptor(limit))))
	defer stop()

	for range 2 {
		_, listErr := client.List(context.Background(), nil)
		_, checkErr := client.Check(context.Background(), nil)
		fmt.Println("List:", status.Code(listErr), "Check:", status.Code(checkErr))
	}
	// Output:
	// List: OK Check: OK
	// List: ResourceExhausted Check: OK
}

// Each address may have one stream open.
func ExampleStreamServerInterceptor() {
	limit := ratelimit.MaxInFlight(1)
	client, stop := serveHealth(grpc.NewServer(grpc.ChainStreamInterceptor(grpclimit.StreamServerInterceptor(limit))))
	defer stop()

	for range 2 {
		watch, err := client.Watch(context.Background(), nil)
		if err != nil {
			log.Fatal(err)
		}
		_, err = watch.Recv() // A stream's refusal arrives in place of its first message.
		fmt.Println(status.Code(err))
	}
	// Output:
	// OK
	// ResourceExhausted
}

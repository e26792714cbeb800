// Package demo is the start-up code that the examples share.
package demo

import (
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"strings"
	"time"
)

// Addr is the -addr flag.
var Addr = flag.String("addr", "127.0.0.1:8080", "the `address` to listen on")

// Serve listens on -addr, prints what to try, with "URL" filled in, and serves.
func Serve(handler http.Handler, try string) {
	if !flag.Parsed() {
		flag.Parse()
	}
	ServeOn(*Addr, handler, "Try:\n\n"+try)
}

// ServeOn is Serve for another address.
func ServeOn(addr string, handler http.Handler, message string) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		log.Fatalf("%v; choose another address (see -help)", err)
	}
	fmt.Println(strings.ReplaceAll("Listening on URL. "+message, "URL", "http://"+listener.Addr().String()))
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.Serve(listener))
}

// Say returns a handler that answers with a line of text.
func Say(text string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { Reply(w, "%s", text) })
}

// Reply writes a line of plain text.
func Reply(w http.ResponseWriter, format string, args ...any) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = fmt.Fprintf(w, format+"\n", args...)
}

// RedisURL turns "host:port" into a URL, and leaves a URL as it is.
func RedisURL(addr string) string {
	if strings.Contains(addr, "://") {
		return addr
	}
	return "redis://" + addr
}
